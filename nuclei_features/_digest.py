"""Content keys."""

import hashlib

import numpy as np


def digest(*parts: object) -> str:
    """Hash arrays by their shape and bytes, and anything else by its `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(repr(part).encode())
    return hasher.hexdigest()[:32]
