"""PNG, JPEG, BMP and WebP, which are decoded whole."""

import math
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from ..files.pixels import ArrayPixels
from ._pixels import Picture
from ._rgb import as_rgb

MAX_UNTILED_PIXELS = 13_000**2
TOO_LARGE = f"it has over {MAX_UNTILED_PIXELS:,} pixels, the limit for an untiled image; save it as a tiled TIFF"
# By the orientation tag of EXIF and TIFF: whether rows become columns, and then the step down and the step across.
TURNS = {2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1)}
TURNS |= {5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1)}


def open_plain(path: Path) -> Picture:
    with _open(path) as image:
        if Image.getmodebase(image.mode) == "L":
            values = np.asarray(image.getchannel(0))  # which is refused as greyscale
        elif image.format == "PNG" and ";16" in str(image.tile[0].args):  # of which Pillow keeps the high byte
            values = imagecodecs.png_decode(path.read_bytes())
        else:
            values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
        rgb, orientation = as_rgb(values, alpha="straight"), _orientation(image)
    return Picture([ArrayPixels(upright(rgb, orientation))])


def read_plain_labels(path: Path) -> np.ndarray:
    """The stored values: a palette's indices, not its colours."""
    with _open(path) as image:
        return upright(np.asarray(image), _orientation(image))


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """An image as viewers show it."""
    swapped, down, across = TURNS.get(orientation, (False, 1, 1))
    return np.ascontiguousarray((array.swapaxes(0, 1) if swapped else array)[::down, ::across])


def check_untiled(shape: tuple[int, ...]) -> None:
    if math.prod(shape[:2]) > MAX_UNTILED_PIXELS:
        raise ValueError(TOO_LARGE)


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _open(path: Path) -> ImageFile.ImageFile:
    """Our own limit is a little below the one at which Pillow refuses, and replaces its warning."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
    except Image.DecompressionBombError:
        raise ValueError(TOO_LARGE) from None
    check_untiled(image.size)
    return image
