"""Keeping a slide's nuclei on disk, so that they are neither made twice nor held in memory.

The file is NumPy's archive, which has checksums. Nothing in it is unpickled.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from .._cache import MASKS
from ..files.atomic import atomic_write
from ..images import Image
from ..masks import Masks, Segmentation
from ..table import Source, as_nuclei, make_table

FILE = "nuclei.npz"
MASK_PARTS = [field.name for field in fields(Masks)]


class _KeptSource(Source):
    """Equal to the source that it stands for. Its masks come from a file, through the bounded cache."""

    def __init__(self, image: Image, key: str, paths: list[Path], file: Path) -> None:
        super().__init__(image.name, image.shape, image.known_mpp)
        self.key, self._image, self._paths, self._file = key, image, paths, file

    @property
    def masks(self) -> Masks:
        return MASKS.get(self.key, self._load)

    def _load(self) -> Masks:
        with np.load(self._file) as archive:
            return Masks(*(archive[name] for name in MASK_PARTS))

    @property
    def image(self) -> Image:
        return self._image

    @property
    def paths(self) -> list[Path]:
        return self._paths


def keep(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Store the table of one image, and return an equal one that refers to the file."""
    folder.mkdir(parents=True, exist_ok=True)
    nuclei = as_nuclei(table)
    arrays: dict[str, Any] = {"positions": nuclei.positions}
    header: dict[str, Any] = {"columns": {}}
    for i, (name, column) in enumerate(table.drop(columns="nucleus").items()):
        arrays[f"column {i}"], header["columns"][name] = _packed(column)
    for source in nuclei.sources:  # none if the table is empty
        arrays |= {name: getattr(source.masks, name) for name in MASK_PARTS}
        header |= {"key": source.key, "shape": source.shape}
        kept = _KeptSource(source.image, source.key, source.paths, folder / FILE)
        table = table.assign(nucleus=type(nuclei).of(kept, nuclei.positions))
    with atomic_write(folder / FILE, durable=False) as temporary, temporary.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return table


def restore(folder: Path, name: str, image: Path, mpp: float | None, others: list[Path]) -> pd.DataFrame | None:
    """The table that `keep` stored of this image, which came from it and the `others`. None if it is not whole."""
    try:
        with np.load(folder / FILE) as archive:
            header, positions = json.loads(archive["header"].tobytes()), archive["positions"]
            columns = {
                column: _unpacked(archive[f"column {i}"], *kind)
                for i, (column, kind) in enumerate(header["columns"].items())
            }
        if not len(positions):
            index = pd.MultiIndex.from_arrays([np.empty(0, object), np.empty(0, np.int64)], names=["image", "id"])
            return pd.DataFrame({"nucleus": as_nuclei([]), **columns}, index)
        opened = Image(image, name, mpp, tuple(header["shape"]))
        source = _KeptSource(opened, header["key"], [*opened.paths, *others], folder / FILE)
        return make_table(source, Segmentation(source.masks)).iloc[positions].assign(**columns)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None


def _packed(column: pd.Series) -> tuple[np.ndarray, tuple[str, list[Any] | None]]:
    """Numbers as they are. Anything else as codes, with its dtype and its distinct values."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(), (str(column.dtype), None)
    codes, values = (column.cat.codes, column.cat.categories) if column.dtype == "category" else column.factorize()
    plain = [value.item() if isinstance(value, np.generic) else value for value in values.tolist()]
    return np.asarray(codes, np.int32), (str(column.dtype), plain)


def _unpacked(array: np.ndarray, dtype: str, values: list[Any] | None) -> Any:
    if values is None:
        return array
    if dtype == "category":
        return pd.Categorical.from_codes(array, values)
    objects = np.array([*values, None], object)[array]
    return objects if dtype == "object" else pd.array(objects, dtype)
