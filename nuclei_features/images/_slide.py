"""Scanner formats, through OpenSlide."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .._cache import CHUNKS
from .._extras import require
from ._pixels import Picture, Pixels, Region, paste_chunks
from ._rgb import NOT_BRIGHTFIELD

BLOCK = 512
OWN_CACHE = 32 * 2**20  # OpenSlide's, of decoded tiles


def open_slide(path: Path) -> Picture:
    """Where nothing was scanned, a slide is white."""
    openslide = require("openslide", "slides")
    try:
        slide = openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        needs = "; CZI needs OpenSlide 4.0.1 or later" if path.suffix.lower() == ".czi" else ""
        raise ValueError(
            f"OpenSlide {openslide.__library_version__} does not recognise it: it is damaged, lacks its data files, "
            f"or is of a kind that OpenSlide does not read, such as fluorescence{needs}"
        ) from None
    properties = dict(slide.properties)
    if "FLUORESCENCE" in properties.get("mirax.GENERAL.SLIDE_TYPE", ""):
        raise ValueError(f"it has fluorescence channels; {NOT_BRIGHTFIELD}")
    levels: list[Pixels] = [_Level(slide, level) for level in range(slide.level_count)]
    return Picture(
        levels,
        stated_mpp=float(properties.get("openslide.mpp-x", 0)) or None,
        magnification=float(properties.get("openslide.objective-power", 0)) or None,
        bounds=_bounds(properties),
        is_scanned=partial(_is_scanned, slide),
        is_decoded=False,
    )


def _bounds(properties: dict[str, str]) -> Region | None:
    names = [f"openslide.bounds-{name}" for name in ("x", "y", "width", "height")]
    if not all(name in properties for name in names):
        return None
    x, y, width, height = (int(properties[name]) for name in names)
    return y, x, y + height, x + width


def _is_scanned(slide: Any, x: int, y: int) -> bool:
    return slide.read_region((x, y), 0, (1, 1)).getpixel((0, 0))[3] > 0


class _Level:
    def __init__(self, slide: Any, level: int) -> None:
        self._slide, self._level, self._key = slide, level, object()
        self.shape: tuple[int, ...] = (*slide.level_dimensions[level][::-1], 3)
        self.nbytes = 0 if level else OWN_CACHE

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        if not self._level:
            return self._decode(top, left, bottom - top, right - left)
        # OpenSlide places a region by level 0's pixels, and interpolates where that falls between a level's own.
        # Fixed blocks keep a pixel the same in every region that holds it.
        region = np.empty((bottom - top, right - left, 3), np.uint8)
        paste_chunks(self._block, (BLOCK, BLOCK), region, top, left)
        return region

    def _block(self, top: int, left: int) -> np.ndarray:
        return CHUNKS.get((self._key, top, left), lambda: self._decode(top, left, BLOCK, BLOCK))

    def _decode(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        factor = self._slide.level_downsamples[self._level]
        region = self._slide.read_region((round(left * factor), round(top * factor)), self._level, (width, height))
        white = Image.new("RGB", region.size, "white")
        white.paste(region, mask=region)
        return np.asarray(white)
