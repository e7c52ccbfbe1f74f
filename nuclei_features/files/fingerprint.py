"""Telling whether a file is still the same."""

import hashlib
from pathlib import Path

BLOCK = 2**20
N_BLOCKS = 64


def fingerprint(path: Path) -> str:
    """Hash a file. One over 64 MiB is known by its size, its time and 64 blocks spread over it."""
    status = path.stat()
    with path.open("rb") as file:
        if status.st_size <= BLOCK * N_BLOCKS:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
        hasher = hashlib.sha256(f"{status.st_size} {int(status.st_mtime)}".encode())
        for block in range(N_BLOCKS):
            file.seek((status.st_size - BLOCK) * block // (N_BLOCKS - 1))
            hasher.update(file.read(BLOCK))
        return hasher.hexdigest()[:32]
