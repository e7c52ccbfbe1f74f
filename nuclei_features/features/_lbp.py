"""Deciles of the rotation-invariant local binary pattern."""

from functools import cache

import numpy as np

from .._jit import kernel
from ._canvas import at, whole_vectors

Pattern = tuple[np.ndarray, np.ndarray, np.ndarray]

BUCKET = 64


@cache
def pattern(radius: int) -> Pattern:
    """The y and x of the 6·radius points; each code's rank among the invariant codes; and those, in order.

    An invariant code is the least of its own rotations. The points are rounded as scikit-image rounds them.
    """
    bits = 6 * radius
    angles, codes = 2 * np.pi * np.arange(bits) / bits, np.arange(1 << bits, dtype=np.uint32)
    least = codes.copy()
    for turn in range(1, bits):
        np.minimum(least, (codes >> turn | codes << (bits - turn)) & codes[-1], out=least)
    ranks = (np.cumsum(least == codes) - 1).astype(np.uint16)[least]
    return np.round(radius * np.column_stack([-np.sin(angles), np.cos(angles)]), 5), ranks, codes[least == codes]


@kernel
def lbp_deciles(
    grey: np.ndarray, inside: np.ndarray, stride: int, pattern: Pattern, counts: np.ndarray, out: np.ndarray
) -> None:
    """`grey` is 0 outside the crop, and `inside` lists the region's pixels in order.

    `counts` has a 0 for each invariant code, before and after. Counting by rank, and by bucket of ranks, finds
    the deciles without a sort.
    """
    points, ranks, values = pattern
    first = np.int64(inside[0])
    codes = np.zeros(whole_vectors(inside[-1] - first + 1), np.uint32)
    for bit in range(len(points)):
        _compare(grey, first, stride, points[bit, 0], points[bit, 1], np.uint32(1 << bit), codes)
    own, buckets = np.empty(len(inside), np.uint16), np.zeros(len(values) // BUCKET + 1, np.uint32)
    for k in range(len(inside)):
        own[k] = ranks[codes[at(inside[k] - first)]]
    for value in own:
        counts[value] += 1
        buckets[at(value // BUCKET)] += 1
    rank = passed = 0
    for decile in range(9):
        below, tenths = divmod((len(own) - 1) * (decile + 1), 10)
        rank, passed = _advance(counts, buckets, rank, passed, below)
        above, _ = _advance(counts, buckets, rank, passed, min(below + 1, len(own) - 1))
        out[decile] = values[rank] + float(values[above] - values[rank]) * tenths / 10
    for value in own:
        counts[value] = 0


@kernel
def _advance(counts: np.ndarray, buckets: np.ndarray, rank: int, passed: int, place: int) -> tuple[int, int]:
    """Go on to the rank that holds this place in the sorted order; `passed` pixels have lower ranks."""
    while passed + counts[at(rank)] <= place:
        passed += counts[at(rank)]
        rank += 1
        while rank % BUCKET == 0 and passed + buckets[at(rank // BUCKET)] <= place:
            passed += buckets[at(rank // BUCKET)]
            rank += BUCKET
    return rank, passed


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
