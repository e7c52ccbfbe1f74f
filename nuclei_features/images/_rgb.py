"""From stored values to 8-bit RGB. A whole image has one scale, however it is stored or cut."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

Alpha = Literal["straight", "premultiplied"] | None

NOT_BRIGHTFIELD = "only brightfield RGB is supported, not greyscale, fluorescence or multiplex images"
ENOUGH_PIXELS = 2**25  # from all over a slide, to tell its depth by


def check_rgb_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[2] not in (3, 4) or 0 in shape:
        raise ValueError(
            f"the image has shape {shape}; pass a colour image of shape (height, width, 3 or 4), "
            f"with its channels last: {NOT_BRIGHTFIELD}"
        )


def bits_in_use(parts: Iterable[np.ndarray]) -> int:
    """Of a 16-bit image that does not state them, from its parts: 8 or 12 if these hold all its colours, or else 16.

    Read at the next greater depth, such an image would be black, with no value over 16 of 255. So dim images stay dim.
    """
    brightest = n_pixels = 0
    for part in parts:
        brightest, n_pixels = max(brightest, int(part[..., :3].max())), n_pixels + math.prod(part.shape[:2])
        if brightest >= 2**12 or (brightest and n_pixels >= ENOUGH_PIXELS):
            break
    return next(bits for bits in (8, 12, 16) if brightest < 2**bits)


def is_16_bit(dtype: np.dtype) -> bool:
    return dtype.kind == "u" and dtype.itemsize == 2


def white_of(dtype: np.dtype, bits: int | None = None) -> int:
    """The value of full brightness, given how many of an integer's bits are in use."""
    if dtype.kind not in "iuf":
        raise ValueError(f"the image has dtype {dtype}; pass integers or floats")
    if dtype.kind == "f":
        return 1
    if bits is not None and bits < 8 * dtype.itemsize:
        return 2**bits - 1
    return 65535 if is_16_bit(dtype) else 255


def as_rgb(image: Any, bits: int | None = None, alpha: Alpha = None) -> np.ndarray:
    """Bring RGB or RGBA of integers, or of floats from 0 to 1, to 8-bit RGB on white.

    If nothing says that a fourth channel is `alpha`, it only marks transparent black, which is how slide readers
    return what was not scanned.
    """
    image = np.asarray(image)
    check_rgb_shape(image.shape)
    if bits is None and is_16_bit(image.dtype):
        bits = bits_in_use([image])
    white = white_of(image.dtype, bits)
    rgb = _to_bytes(image[..., :3], white)
    if image.shape[2] == 3 or (image[..., 3] >= white).all():
        return rgb
    if alpha is None:
        return np.where(image.any(axis=2, keepdims=True), rgb, np.uint8(255))
    opacity = np.minimum(image[..., 3:] / np.float32(white), 1)
    shown = rgb * opacity if alpha == "straight" else rgb
    return np.rint(shown + 255 * (1 - opacity)).clip(0, 255).astype(np.uint8)


def _to_bytes(values: np.ndarray, white: int) -> np.ndarray:
    if values.dtype == np.uint8 and white == 255:
        return values
    scaled = np.rint(values * np.float32(255 / white))
    if not 0 <= scaled.min() <= scaled.max() <= 255:
        raise ValueError(
            f"the image's values go from {values.min():g} to {values.max():g}, but as {values.dtype} they must "
            f"lie between 0 and {white}; rescale them, or convert values from 0 to 255 to uint8"
        )
    return scaled.astype(np.uint8)
