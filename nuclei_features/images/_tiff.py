"""TIFF and OME-TIFF, decoded a tile or a strip at a time."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

MICRONS = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "micron": 1.0, "\\u00B5m": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
MICRONS_PER_RESOLUTION_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
SCANNER_FORMATS = {"svs", "philips", "bif", "scn", "ndpi"}
PLAIN_COLOURS = ("RGB", "MINISBLACK", "MINISWHITE", "PALETTE")
MAX_MPP = 10.0  # coarser than this, a resolution tag is a printing default such as 72 or 300 dpi


class TiffPixels:
    """The full-resolution level of a TIFF's first image; channels may be samples, planes or pages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with tifffile.TiffFile(path) as tiff:
            series = tiff.series[0]
            if len(series.shape) > 3:
                raise ValueError(f"it has axes {series.axes} of shape {series.shape}; save one 2-D image")
            page, pages = series.keyframe, [page for page in series.pages if page is not None]
            self.is_scanner_format = page.is_tiled and bool(tiff.flags & SCANNER_FORMATS)
            colours = tifffile.PHOTOMETRIC(page.photometric).name
            is_jpeg = page.compression in (6, 7)  # whose decoder gives RGB
            if colours not in PLAIN_COLOURS and not (is_jpeg and colours == "YCBCR") and not self.is_scanner_format:
                raise ValueError(f"its colours are stored as {colours}; save it as RGB")
            self.mpp = _pixel_size(tiff)
            self._decode, self._tables = page.decode, page.jpegtables
            self._offsets = np.array([page.dataoffsets for page in pages], np.int64)
            self._counts = np.array([page.databytecounts for page in pages], np.int64)
        if (self._offsets + self._counts).max() > path.stat().st_size:
            raise ValueError("it is truncated")
        self.nbytes = self._offsets.nbytes + self._counts.nbytes
        self._planes, _, height, width, self._samples = page.shaped
        self.tiled, self.dtype = page.is_tiled, series.dtype
        self.chunk = (page.tilelength, page.tilewidth) if self.tiled else (page.rowsperstrip, width)
        self.colormap = page.colormap
        self._channels = len(pages) * self._planes * self._samples
        self.shape: tuple[int, ...] = (height, width) + (self._channels,) * (self._channels > 1)

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        region = np.zeros((bottom - top, right - left, self._channels), self.dtype)
        height, width = self.chunk
        down, across = math.ceil(self.shape[0] / height), math.ceil(self.shape[1] / width)
        with self.path.open("rb") as file:
            for layer, channel in enumerate(range(0, self._channels, self._samples)):
                page, plane = divmod(layer, self._planes)
                for y in range(top - top % height, bottom, height):
                    for x in range(left - left % width, right, width):
                        index = (plane * down + y // height) * across + x // width
                        if not self._counts[page, index]:
                            continue
                        file.seek(self._offsets[page, index])
                        data = file.read(self._counts[page, index])
                        chunk: Any = self._decode(data, index, jpegtables=self._tables)[0]
                        part = chunk[0, max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                        target = region[max(y - top, 0) :, max(x - left, 0) :, channel:]
                        target[: part.shape[0], : part.shape[1], : self._samples] = part
        return region if self._channels > 1 else region[..., 0]


def _pixel_size(tiff: tifffile.TiffFile) -> float | None:
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        if pixels is not None and "PhysicalSizeX" in pixels.attrib:
            unit = MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
            return float(pixels.attrib["PhysicalSizeX"]) * unit or None
    page = tiff.pages.first
    unit = MICRONS_PER_RESOLUTION_UNIT.get(page.resolutionunit, 0)
    unit = MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""), unit)
    mpp = unit / page.resolution[0] if page.resolution[0] else 0
    return mpp if 0 < mpp <= MAX_MPP else None
