"""How every numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with exact arithmetic, without the GIL, and cached on disk."""
    return _compiled(function)


def fast_kernel(function: Callable[..., Any]) -> Any:
    """As `kernel`, but free to fuse and reorder sums so that they vectorise. NaN still propagates."""
    flags = {"contract", "reassoc", "nsz", "arcp"}
    return _compiled(function, fastmath=flags)


def parallel_kernel(function: Callable[..., Any]) -> Any:
    """As `kernel`, with its `prange` loops spread over numba's threads."""
    return _compiled(function, parallel=True)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A small helper of other kernels, pasted into each of them."""
    return numba.njit(function, inline="always")
