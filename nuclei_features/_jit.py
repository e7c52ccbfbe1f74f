"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with exact arithmetic, without the GIL, and cached on disk."""
    return numba.njit(function, nogil=True, cache=True, error_model="numpy")


def fast_kernel(function: Callable[..., Any]) -> Any:
    """As `kernel`, but free to fuse and reorder sums so that they vectorise. NaN still propagates."""
    flags = {"contract", "reassoc", "nsz", "arcp"}
    return numba.njit(function, nogil=True, cache=True, error_model="numpy", fastmath=flags)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A small helper of other kernels, pasted into each of them."""
    return numba.njit(function, inline="always")
