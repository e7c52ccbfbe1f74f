"""Scanner formats, through OpenSlide."""

from pathlib import Path

import numpy as np
from PIL import Image

from .._extras import require


class SlidePixels:
    """The full-resolution level of a slide. Where nothing was scanned it is white."""

    nbytes = 32 * 2**20  # OpenSlide's own cache of decoded tiles

    def __init__(self, path: Path) -> None:
        self._slide = require("openslide", "slides").OpenSlide(path)
        self.shape: tuple[int, ...] = (*self._slide.dimensions[::-1], 3)
        self.mpp = float(self._slide.properties.get("openslide.mpp-x", 0)) or None

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        region = self._slide.read_region((left, top), 0, (right - left, bottom - top))
        white = Image.new("RGB", region.size, "white")
        white.paste(region, mask=region)
        return np.asarray(white)
