"""Deciles of the rotation-invariant local binary pattern."""

import numpy as np

from .._jit import kernel
from ._canvas import at

DIGIT = 9


def circle(radius: int) -> np.ndarray:
    """The y and x of the 6·radius points, rounded as scikit-image rounds them."""
    angles = 2 * np.pi * np.arange(6 * radius) / (6 * radius)
    return np.round(radius * np.column_stack([-np.sin(angles), np.cos(angles)]), 5)


@kernel
def lbp_deciles(grey: np.ndarray, inside: np.ndarray, stride: int, points: np.ndarray, out: np.ndarray) -> None:
    """`grey` is 0 outside the crop, and `inside` lists the region's pixels in order."""
    first = np.int64(inside[0])
    codes = np.zeros(inside[-1] - first + 1, np.uint32)
    for bit in range(len(points)):
        _compare(grey, first, stride, points[bit, 0], points[bit, 1], np.uint32(1 << bit), codes)
    own = np.empty(len(inside), np.uint32)
    for k in range(len(inside)):
        own[k] = codes[at(inside[k] - first)]
    own = _sort(_least_rotations(own, len(points)), len(points))
    for decile in range(9):
        below, tenths = divmod((len(own) - 1) * (decile + 1), 10)
        low, high = float(own[below]), float(own[min(below + 1, len(own) - 1)])
        out[decile] = low + (high - low) * tenths / 10


@kernel
def _compare(grey: np.ndarray, first: int, stride: int, y: float, x: float, bit: int, codes: np.ndarray) -> None:
    """Set `bit` where the bilinear value at offset (y, x) is at least the centre's.

    Grey levels are whole numbers below 2²⁴, so their differences are exact in float32, and so are ties.
    """
    top, left = np.floor(y), np.floor(x)
    down, across = y - top, x - left
    wa, wb = np.float32((1 - down) * (1 - across)), np.float32((1 - down) * across)
    wc, wd = np.float32(down * (1 - across)), np.float32(down * across)
    a = first + int(top) * stride + int(left)
    c = a + stride
    for i in range(len(codes)):
        centre = grey[at(first + i)]
        above = wa * (grey[at(a + i)] - centre) + wb * (grey[at(a + 1 + i)] - centre)
        below = wc * (grey[at(c + i)] - centre) + wd * (grey[at(c + 1 + i)] - centre)
        codes[i] |= bit if above + below >= np.float32(0) else np.uint32(0)


@kernel
def _least_rotations(codes: np.ndarray, bits: int) -> np.ndarray:
    least, full = codes.copy(), np.uint32((1 << bits) - 1)
    for turn in range(1, bits):
        right, left = np.uint32(turn & 31), np.uint32((bits - turn) & 31)
        for i in range(len(codes)):
            least[i] = min(least[i], np.uint32((np.uint32(codes[i] >> right) | np.uint32(codes[i] << left)) & full))
    return least


@kernel
def _sort(codes: np.ndarray, bits: int) -> np.ndarray:
    """A radix sort, `DIGIT` bits a pass."""
    spare = np.empty_like(codes)
    for shift in range(0, bits, DIGIT):
        places = np.zeros(1 << min(bits, DIGIT), np.uint32)
        mask = len(places) - 1
        for code in codes:
            places[at((code >> shift) & mask)] += 1
        total = 0
        for digit in range(len(places)):
            places[digit], total = total, total + places[digit]
        for code in codes:
            digit = at((code >> shift) & mask)
            spare[places[digit]] = code
            places[digit] += 1
        codes, spare = spare, codes
    return codes
