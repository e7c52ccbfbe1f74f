"""Keeping a slide's nuclei on disk for the length of a run, so that they are neither made twice nor held in memory."""

import pickle
from pathlib import Path
from typing import Any

import pandas as pd

from .._cache import MASKS
from ..images import Image
from ..masks import Masks
from ..table import NucleiArray, Source, as_nuclei


class _KeptSource(Source):
    """Equal to the source that it stands for. Its masks come from a file, through the bounded cache."""

    def __init__(self, original: Source, path: Path) -> None:
        super().__init__(original.name, original.shape, original.mpp)
        self.key, self._image, self._paths, self._path = original.key, original.image, original.paths, path

    @property
    def masks(self) -> Masks:
        return MASKS.get(self.key, lambda: _load(self._path))

    @property
    def image(self) -> Image:
        return self._image

    @property
    def paths(self) -> list[Path]:
        return self._paths


def keep(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Store the table of one image in a new folder, and return an equal one that refers to it."""
    folder.mkdir(exist_ok=True)
    nuclei = as_nuclei(table)
    for source in nuclei.sources:  # none if the table is empty
        _dump(source.masks, folder / "masks")
        table = table.assign(nucleus=NucleiArray.of(_KeptSource(source, folder / "masks"), nuclei.positions))
    _dump(table, folder / "table")
    return table


def restore(folder: Path) -> pd.DataFrame | None:
    return _load(folder / "table") if (folder / "table").exists() else None


def _dump(value: Any, path: Path) -> None:
    """Whole or not at all, should the disk fill up. It need not survive a crash, so it is not flushed."""
    with path.with_suffix(".partial").open("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    path.with_suffix(".partial").replace(path)


def _load(path: Path) -> Any:
    """Only what this run wrote, in a folder that it made."""
    with path.open("rb") as file:
        return pickle.load(file)
