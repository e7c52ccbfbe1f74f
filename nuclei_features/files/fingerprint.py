"""Telling whether a file, with the data files that belong to it, is still the same."""

import hashlib
import re
import time
from functools import lru_cache
from html import unescape
from pathlib import Path

from .formats import TIFF_SUFFIXES

BLOCK = 2**20
N_BLOCKS = 64
N_BLOCKS_OF_A_PART = 8  # a slide may have dozens of data files
SETTLED = 3  # seconds; a file younger than this could change again without a new timestamp

Stamps = list[tuple[int, ...] | None]


def fingerprint(path: Path) -> str:
    """Hash a file and its parts. One over 64 MiB is known by its size, its time and 64 blocks spread over it."""
    own = _current_hash(path, N_BLOCKS)
    parts = [_current_hash(part, N_BLOCKS_OF_A_PART) for part in parts_of(path)[1:] if part.is_file()]
    return hashlib.sha256(" ".join([own, *parts]).encode()).hexdigest()[:32] if parts else own


def parts_of(path: Path) -> list[Path]:
    """A file, and then the others that hold its pixels."""
    suffix, others = path.suffix.lower(), []
    if suffix == ".mrxs":
        others = [part for part in path.with_suffix("").glob("[!.]*") if part.suffix.lower() in (".dat", ".ini")]
    elif suffix == ".dcm":  # OpenSlide looks for a slide's other levels in the whole folder
        others = [part for part in path.parent.glob("[!.]*") if part.suffix.lower() == ".dcm"]
    elif suffix in (".vms", ".vmu"):
        names = re.findall(r"^(?:Image|Map)File[^=]*=(.*)", path.read_text("utf-8", "replace"), re.M)
        others = [path.parent / name.strip() for name in names]
    elif suffix in TIFF_SUFFIXES:
        others = [path.parent / name for name in _ome_files(path.absolute(), _stamp(path))]
    return [path, *sorted(set(others) - {path})]


@lru_cache(2**12)
def _ome_files(path: Path, stamp: object) -> list[str]:
    """The files over which an OME-TIFF is spread; none if it is all in one, whatever that was once named."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            names = set(re.findall(r'FileName="([^"]+)"', tiff.ome_metadata or ""))
    except Exception:  # the image's reader will say what is wrong with it
        return []
    return [unescape(name) for name in names] if len(names) > 1 else []


def stamps(paths: list[Path]) -> Stamps:
    """What changes whenever one of these files is written, replaced or removed, and is cheap to ask for."""
    return [_stamp(path) for path in paths]


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _current_hash(path: Path, n_blocks: int) -> str:
    status = path.stat()
    if time.time() - max(status.st_ctime, status.st_mtime) < SETTLED:
        return _hash(path, n_blocks)
    return _remembered(path.absolute(), n_blocks, _stamp(path))


@lru_cache(2**16)
def _remembered(path: Path, n_blocks: int, stamp: object) -> str:
    return _hash(path, n_blocks)


def _hash(path: Path, n_blocks: int) -> str:
    status = path.stat()
    with path.open("rb") as file:
        if status.st_size <= BLOCK * n_blocks:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
        hasher = hashlib.sha256(f"{status.st_size} {int(status.st_mtime)}".encode())
        for block in range(n_blocks):
            file.seek((status.st_size - BLOCK) * block // (n_blocks - 1))
            hasher.update(file.read(BLOCK))
        return hasher.hexdigest()[:32]
