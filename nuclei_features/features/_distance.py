"""Exact Euclidean distances in a small crop, which is stored flat with its rows `stride` apart."""

import numpy as np

from .._jit import kernel
from ._canvas import at, whole_vectors

FAR = np.int32(2**30)


@kernel
def painted(runs: np.ndarray, height: int, width: int, margin: int, inside: int, outside: int) -> np.ndarray:
    """A nucleus's box with a margin on every side, so that the stride is `width + 2 * margin`."""
    stride = width + 2 * margin
    crop = np.full((height + 2 * margin) * stride, outside, np.int32)
    for k in range(len(runs)):
        line = (runs[k, 0] + margin) * stride + margin
        for i in range(line + runs[k, 1], line + runs[k, 2]):
            crop[at(i)] = inside
    return crop


@kernel
def squared_distances(crop: np.ndarray, stride: int, reach: int) -> np.ndarray:
    """From each pixel to the nearest 0 in a crop of 0 and `FAR`. Those beyond `reach` may come out too large.

    The least dx² + dy² is found along the rows and then along the columns. A step off a row's end lands in the next
    row, which does no harm if the margin is as wide as the reach, or is all 0.
    """
    return _spread(_spread(crop, 1, reach)[: len(crop)], stride, reach)


@kernel
def _spread(crop: np.ndarray, step: int, reach: int) -> np.ndarray:
    """The least of k² plus the value k steps away, for k up to `reach`."""
    first, length = reach * step, whole_vectors(len(crop))
    padded, least = np.full(length + 2 * first, FAR, np.int32), np.full(length, FAR, np.int32)
    for i in range(len(crop)):
        padded[at(first + i)] = crop[i]
    for k in range(reach + 1):  # with offsets in place of these slices, the inner loop would not vectorise
        before, after, cost = padded[first - k * step :], padded[first + k * step :], np.int32(k * k)
        for i in range(length):
            least[i] = min(least[i], np.int32(min(before[i], after[i]) + cost))
    return least
