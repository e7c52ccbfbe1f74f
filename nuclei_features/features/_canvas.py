"""The layout that the kernels share.

A crop is stored flat, its rows `PAD` apart and with `PAD + 1` empty rows above and below. A neighbour is then at
a fixed offset from any pixel, so that a filter is one long loop, which vectorises. Indices are unsigned, which
spares numba the test for negative ones.
"""

import numpy as np

from .._jit import inline_kernel

PAD = 5
VECTOR = 32  # a loop whose length is a multiple of this has no slow remainder


@inline_kernel
def whole_vectors(length: int) -> int:
    return (length + VECTOR - 1) // VECTOR * VECTOR


@inline_kernel
def layout(height: int, width: int) -> tuple[int, int, int, int]:
    """The offset between rows, the first pixel's index, a length that covers the rest, and the total size."""
    stride = width + PAD
    first = (PAD + 1) * stride + PAD
    return stride, first, whole_vectors(height * stride), 2 * first + height * stride + VECTOR


@inline_kernel
def at(index: int) -> np.uint64:
    return np.uint64(index)
