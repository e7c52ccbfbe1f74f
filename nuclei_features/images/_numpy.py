"""NumPy's files, and SciPy's sparse matrices in them. Nothing is unpickled."""

import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..files.pixels import ArrayPixels
from ._pixels import Pixels


def open_numpy(path: Path) -> Pixels:
    if path.name.endswith("_seg.npy"):
        raise ValueError("Cellpose's _seg.npy is a pickle, which could run code; pass its _masks image (PNG or TIFF)")
    if path.suffix.lower() == ".npy":
        return ArrayPixels(np.lib.format.open_memmap(path, mode="r"))
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive.files):
            return _SparsePixels(path)
        names = [name for name in archive.files if name in ("inst_map", "labels", "masks")] or archive.files
        if len(names) != 1:
            raise ValueError(f"it holds the arrays {archive.files}; name the label image 'labels'")
    with zipfile.ZipFile(path) as zipped, zipped.open(f"{names[0]}.npy") as member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    if dtype.hasobject:
        raise ValueError("Object arrays are pickles, which could run code; save the label image as integers")
    return _ZippedPixels(path, names[0], shape)


class _ZippedPixels:
    """Unpacked only when it is read, which is after its shape has been found to be the image's."""

    nbytes = 0

    def __init__(self, path: Path, name: str, shape: tuple[int, ...]) -> None:
        self._path, self._name, self.shape = path, name, shape

    @cached_property
    def _array(self) -> np.ndarray:
        with np.load(self._path, allow_pickle=False) as archive:
            return archive[self._name]

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return self._array[top:bottom, left:right]


class _SparsePixels:
    """Dense only a region at a time."""

    def __init__(self, path: Path) -> None:
        from scipy.sparse import load_npz

        self._matrix: Any = load_npz(path).tocsr()
        self._matrix.check_format(full_check=True)
        self.shape: tuple[int, ...] = self._matrix.shape
        self.nbytes: int = self._matrix.data.nbytes + self._matrix.indices.nbytes

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return self._matrix[top:bottom, left:right].toarray()
