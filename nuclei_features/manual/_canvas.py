"""The layout that the kernels share.

A crop is stored flat, its rows `PAD` apart and with `PAD + 1` empty rows above and below. A neighbour is then at
a fixed offset from any pixel, so that a filter is one long loop, which vectorises. Indices are unsigned, which
spares numba the test for negative ones.
"""

import numpy as np

from .._jit import inline_kernel

PAD = 5


@inline_kernel
def layout(height: int, width: int) -> tuple[int, int, int, int]:
    """The offset between rows, the first pixel's index, the length from there to the last, and the total size."""
    stride = width + PAD
    first = (PAD + 1) * stride + PAD
    return stride, first, height * stride - PAD, 2 * first + height * stride


@inline_kernel
def at(index: int) -> np.uint64:
    return np.uint64(index)
