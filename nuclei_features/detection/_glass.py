"""What a detector is shown beyond an image's edge."""

import numpy as np

from ..images import Resampled


def read_on_glass(scaled: Resampled, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    """A region that is white beyond the image. A mirror would make a whole dark body of half a nucleus, and twins."""
    height, width = scaled.shape
    inner = max(top, 0), max(left, 0), min(bottom, height), min(right, width)
    if inner == (top, left, bottom, right):
        return scaled.read(*inner)
    pixels = np.full((bottom - top, right - left, 3), 255, np.uint8)
    pixels[inner[0] - top : inner[2] - top, inner[1] - left : inner[3] - left] = scaled.read(*inner)
    return pixels
