"""Pixels that can be read a region at a time."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np


class Pixels(Protocol):
    """An image in memory or in a file."""

    shape: tuple[int, ...]
    mpp: float | None
    nbytes: int

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """The stored values of a region that lies inside the image."""


def check_rgb_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[2] not in (3, 4) or 0 in shape:
        raise ValueError(f"the image has shape {shape}; pass a colour image of shape (height, width, 3 or 4)")


def as_rgb(image: Any) -> np.ndarray:
    """Bring RGB or RGBA of 8 bits, 16 bits or floats from 0 to 1 to 8-bit RGB."""
    image = np.asarray(image)
    check_rgb_shape(image.shape)
    image = image[..., :3]
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind not in "iuf":
        raise ValueError(f"the image has dtype {image.dtype}; pass integers or floats")
    white = 1 if image.dtype.kind == "f" else 65535 if image.dtype.str[1:] == "u2" else 255
    scaled = np.rint(image * np.float32(255 / white))
    if not 0 <= scaled.min() <= scaled.max() <= 255:
        raise ValueError(
            f"the image's values go from {image.min():g} to {image.max():g}, but as {image.dtype} they must "
            f"lie between 0 and {white}; rescale them, or convert values from 0 to 255 to uint8"
        )
    return scaled.astype(np.uint8)


def as_whole_rgb(image: Any) -> np.ndarray:
    """As `as_rgb` for a whole image, where 8-bit values in a 16-bit array can be told from dark ones."""
    image = np.asarray(image)
    if image.dtype.str[1:] == "u2" and image.max(initial=0) <= 255:
        image = image.astype(np.uint8)
    return as_rgb(image)


def read_mirrored(
    read: Callable[..., np.ndarray], shape: tuple[int, ...], top: int, left: int, bottom: int, right: int
) -> np.ndarray:
    """Read any region. Beyond the edge the image is mirrored, the edge pixel included."""
    if top >= 0 and left >= 0 and bottom <= shape[0] and right <= shape[1]:
        return np.require(read(int(top), int(left), int(bottom), int(right)), requirements=["C", "W"])
    rows, columns = mirror(top, bottom, shape[0]), mirror(left, right, shape[1])
    y, x = int(rows.min()), int(columns.min())
    region = read(y, x, int(rows.max()) + 1, int(columns.max()) + 1)
    if top < 0 or bottom > shape[0]:
        region = region.take(rows - y, axis=0)
    # Columns are slow to gather, so those inside the image are copied as one slice.
    result = np.empty((len(rows), len(columns), *region.shape[2:]), region.dtype)
    start, stop = max(left, 0), max(min(right, shape[1]), left, 0)
    result[:, start - left : stop - left] = region[:, start - x : stop - x]
    beyond = np.flatnonzero(columns != np.arange(left, right))
    result[:, beyond] = region[:, columns[beyond] - x]
    return result


def read_rgb(pixels: Pixels, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    """Read any region as 8-bit RGB."""
    return read_mirrored(lambda *region: as_rgb(pixels.read(*region)), pixels.shape, top, left, bottom, right)


def mirror(start: int, stop: int, length: int) -> np.ndarray:
    """The indices from `start` to `stop`, folded into an axis of this length."""
    indices = np.arange(start, stop) % (2 * length)
    return np.minimum(indices, 2 * length - 1 - indices)
