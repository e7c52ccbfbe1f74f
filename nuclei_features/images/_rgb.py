"""From stored values to 8-bit RGB. The scale follows the type and the header, and never the content."""

import warnings
from typing import Any, Literal

import numpy as np

Alpha = Literal["straight", "premultiplied"] | None

NOT_BRIGHTFIELD = "only brightfield RGB is supported, not greyscale, fluorescence or multiplex images"


def check_rgb_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[2] not in (3, 4) or 0 in shape:
        raise ValueError(
            f"the image has shape {shape}; pass a colour image of shape (height, width, 3 or 4), "
            f"with its channels last: {NOT_BRIGHTFIELD}"
        )


def white_of(dtype: np.dtype, bits: int | None = None) -> int:
    """The value of full brightness, given how many of an integer's bits a header says are in use."""
    if dtype.kind not in "iuf":
        raise ValueError(f"the image has dtype {dtype}; pass integers or floats")
    if dtype.kind == "f":
        return 1
    if bits is not None and bits < 8 * dtype.itemsize:
        return 2**bits - 1
    return 65535 if dtype.str[1:] == "u2" else 255


def as_rgb(image: Any, bits: int | None = None, alpha: Alpha = None) -> np.ndarray:
    """Bring RGB or RGBA of integers, or of floats from 0 to 1, to 8-bit RGB on white.

    If nothing says that a fourth channel is `alpha`, it only marks transparent black, which is how slide readers
    return what was not scanned.
    """
    image = np.asarray(image)
    check_rgb_shape(image.shape)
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
    brightest = scaled.max()
    if not 0 <= scaled.min() <= brightest <= 255:
        raise ValueError(
            f"the image's values go from {values.min():g} to {values.max():g}, but as {values.dtype} they must "
            f"lie between 0 and {white}; rescale them, or convert values from 0 to 255 to uint8"
        )
    if white == 65535 and brightest <= 16 and values.any():
        warnings.warn(
            "a 16-bit image is nearly black, since white is 65535. If it holds 8 or 12 bits, convert it to uint8, "
            "or state SignificantBits in its OME header",
            stacklevel=1,
        )
    return scaled.astype(np.uint8)
