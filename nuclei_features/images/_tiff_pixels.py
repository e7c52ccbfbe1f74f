"""The stored values of one level of a TIFF, decoded a tile or a strip at a time."""

import math
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._cache import CHUNKS, LARGE_CHUNKS
from ._pixels import paste_chunks

LARGE = 1024**2  # pixels in a tile


class TiffPixels:
    """Channels may be samples, planes or pages, and pages may lie in other files. Missing chunks hold `fill`."""

    def __init__(self, series: Any, fill: int = 0) -> None:
        page, pages = series.keyframe, list(series.pages)
        if len(series.shape) > 3 or page.imagedepth > 1:
            raise ValueError(
                f"it has axes {series.axes} of shape {series.shape}; 3-D stacks are not supported: save one 2-D image"
            )
        if any(own is None for own in pages):
            raise ValueError("a file that holds one of its channels is missing; keep all its files in one folder")
        self._paths = [Path(own.parent.filehandle.path) for own in pages]
        self._decoders = [partial(own.keyframe.decode, jpegtables=own.jpegtables) for own in pages]
        self._offsets = np.array([own.dataoffsets for own in pages], np.int64)
        self._counts = np.array([own.databytecounts for own in pages], np.int64)
        for path, end in zip(self._paths, (self._offsets + self._counts).max(axis=1), strict=True):
            if end > path.stat().st_size:
                raise ValueError(f"{path.name} is truncated")
        self._planes, _, height, width, self._samples = page.shaped
        self._fill, self._key = fill, object()
        self.nbytes = self._offsets.nbytes + self._counts.nbytes
        self.tiled, self.dtype, self.has_gaps = page.is_tiled, series.dtype, not self._counts.all()
        self.chunk = (page.tilelength, page.tilewidth) if self.tiled else (page.rowsperstrip, width)
        self.channels = len(pages) * self._planes * self._samples
        self.shape: tuple[int, ...] = (height, width, self.channels) if self.channels > 1 else (height, width)
        self._down, self._across = math.ceil(height / self.chunk[0]), math.ceil(width / self.chunk[1])

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        region = np.empty((bottom - top, right - left, self.channels), self.dtype)
        if self.has_gaps:
            region.fill(self._fill)
        for layer, channel in enumerate(range(0, self.channels, self._samples)):
            page, plane = divmod(layer, self._planes)
            with self._paths[page].open("rb") as file:
                target = region[..., channel : channel + self._samples]
                paste_chunks(partial(self._chunk_at, file, page, plane), self.chunk, target, top, left)
        return region if self.channels > 1 else region[..., 0]

    def is_stored(self, x: int, y: int) -> bool:
        return bool(self._counts[0, self._index(0, y, x)])

    def _index(self, plane: int, y: int, x: int) -> int:
        return (plane * self._down + y // self.chunk[0]) * self._across + x // self.chunk[1]

    def _chunk_at(self, file: BinaryIO, page: int, plane: int, y: int, x: int) -> np.ndarray | None:
        index = self._index(plane, y, x)
        if not self._counts[page, index]:
            return None

        def decode() -> np.ndarray:
            file.seek(self._offsets[page, index])
            return self._decoders[page](file.read(self._counts[page, index]), index)[0][0]

        if not self.tiled:
            return decode()
        cache = LARGE_CHUNKS if math.prod(self.chunk) > LARGE else CHUNKS
        return cache.get((self._key, page, index), decode)
