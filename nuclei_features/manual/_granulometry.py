"""How much grey successive openings remove."""

import numpy as np

from .._jit import kernel
from ._canvas import PAD, at, layout

FAR = np.int32(2**30)  # outside the crop, so that it never is the minimum

# A disk of radius r reaches CHORDS[r, dy] pixels to either side, dy rows from its centre.
CHORDS = np.array([[int(np.sqrt(max(r * r - dy * dy, 0))) for dy in range(PAD + 1)] for r in range(PAD + 1)])


@kernel
def granulometry(grey: np.ndarray, inside: np.ndarray, height: int, width: int, out: np.ndarray) -> None:
    stride, first, length, size = layout(height, width)
    outside = np.full(size, FAR, np.int32)
    for y in range(height):
        for x in range(width):
            outside[at(first + y * stride + x)] = -FAR
    # Row k holds the minimum over k pixels to either side; row 0 is the image itself.
    minima = np.full((PAD + 1, size), FAR, np.int32)
    image, eroded = minima[0], np.empty(length, np.int32)
    for i in range(size):
        image[i] = max(np.int32(grey[i]), outside[i])
    whole = before = _sum(image, inside)
    for radius in range(1, PAD + 1):
        for _ in range(2):  # a dilation is the erosion of the negative
            _erode(minima.reshape(-1), size, first, stride, radius, eroded)
            for i in range(length):
                image[at(first + i)] = max(np.int32(-eroded[i]), outside[at(first + i)])
        after = _sum(image, inside)
        out[radius - 1] = (before - after) / whole if whole else 0.0
        before = after


@kernel
def _sum(image: np.ndarray, inside: np.ndarray) -> int:
    total = 0
    for i in inside:
        total += image[i]
    return total


@kernel
def _erode(minima: np.ndarray, size: int, first: int, stride: int, radius: int, eroded: np.ndarray) -> None:
    """A disk is a stack of row chords, so its minimum is the least of their running minima."""
    length = len(eroded)
    for k in range(1, radius + 1):
        narrow = (k - 1) * size + first - PAD
        wide = narrow + size
        for i in range(length + 2 * PAD):
            sides = min(minima[at(narrow - 1 + i)], minima[at(narrow + 1 + i)])
            minima[at(wide + i)] = min(sides, minima[at(narrow + i)])
    middle = radius * size + first
    for i in range(length):
        eroded[i] = minima[at(middle + i)]
    for dy in range(1, radius + 1):
        up = CHORDS[radius, dy] * size + first - dy * stride
        down = up + 2 * dy * stride
        for i in range(length):
            eroded[i] = min(eroded[i], min(minima[at(up + i)], minima[at(down + i)]))
