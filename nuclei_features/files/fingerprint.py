"""Telling whether a file is still the same."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

BLOCK = 2**20
N_BLOCKS = 64
SETTLED = 3  # seconds; a file younger than this could change again without a new timestamp


def fingerprint(path: Path) -> str:
    """Hash a file. One over 64 MiB is known by its size, its time and 64 blocks spread over it."""
    status = path.stat()
    if time.time() - max(status.st_ctime, status.st_mtime) < SETTLED:
        return _hash(path)
    return _remembered(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(2**16)
def _remembered(path: Path, *status: int) -> str:
    return _hash(path)


def _hash(path: Path) -> str:
    status = path.stat()
    with path.open("rb") as file:
        if status.st_size <= BLOCK * N_BLOCKS:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
        hasher = hashlib.sha256(f"{status.st_size} {int(status.st_mtime)}".encode())
        for block in range(N_BLOCKS):
            file.seek((status.st_size - BLOCK) * block // (N_BLOCKS - 1))
            hasher.update(file.read(BLOCK))
        return hasher.hexdigest()[:32]
