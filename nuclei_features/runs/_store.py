"""What `classify` and `cluster` keep in their folder for the next round: nuclei, features and tissue areas.

All of it can be made again. A file's name says what made it, and one that is missing or damaged is simply redone.
"""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._digest import digest
from .._identity import identity
from .._saving import load
from ..cohort import tissue_or_nan
from ..files.atomic import atomic_write
from ..files.fingerprint import stamps
from ..files.formats import RECORDS
from ..images import Image
from ..table import as_nuclei
from ._job import Model
from ._slides import Slide
from ._tables import ROWS_IN_A_PART, in_parts, run_here

ROW = "stored_row"  # the column in which a sample's rows say where they are in their slide's table


def store_of(out: Path) -> Path:
    return out.absolute() / RECORDS / "kept"


def kept_in(out: Path, slide: Slide) -> Slide:
    """The slide, to be read from what a run on the folder `out` has kept of it, if one has."""
    stored = replace(slide, scratch=store_of(out))
    with suppress(OSError, ValueError):  # a bad slide is reported when its turn comes
        if stored.kept_folder().is_dir():
            return stored
    return slide


@dataclass(frozen=True)
class Features:
    """An encoder whose features are kept beside each slide's nuclei, under its identity."""

    encoder: Any
    key: str

    @classmethod
    def of(cls, encoder: Any) -> "Features":
        return cls(encoder, Model.of("", encoder).key)

    def file(self, slide: Slide, table: pd.DataFrame) -> Path:
        """A `.npy` file with the features of the slide's whole table. It replaces those of any other encoder."""
        folder = slide.kept_folder()
        for path in folder.glob(f"{self.key}.*.npy"):
            if path.suffixes[0] == f".{_checksum(path)}":
                return path
        unchecked = folder / f"{self.key}.new"
        with atomic_write(unchecked, durable=False) as temporary, temporary.open("wb") as file:
            for part in in_parts(table):
                values = np.ascontiguousarray(self.encoder.transform(part), np.float32)
                if not file.tell():
                    header = {"descr": values.dtype.str, "fortran_order": False, "shape": (len(table), values.shape[1])}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(values.data)
        for path in folder.glob("*.npy"):
            path.unlink(missing_ok=True)
        return unchecked.replace(folder / f"{self.key}.{_checksum(unchecked)}.npy")

    def parts(self, slide: Slide, table: pd.DataFrame) -> Iterator[np.ndarray]:
        """The features of runs of rows. Each is mapped anew, so that the pages of the last are let go."""
        file = self.file(slide, table)
        for start in range(0, len(table), ROWS_IN_A_PART):
            yield np.asarray(np.load(file, "r")[start : start + ROWS_IN_A_PART])


@dataclass(frozen=True)
class StoredEncoder:
    """Stands in for a fitted encoder, for rows that have the column `ROW`. `files` are by image."""

    files: dict[str, Path]
    has_seen_labels: bool

    def transform(self, nuclei: pd.DataFrame) -> np.ndarray:
        places, features = nuclei[ROW].to_numpy(), np.empty((0, 0), np.float32)
        for source, rows in as_nuclei(nuclei).by_source():
            stored = np.load(self.files[source.name], "r")
            if not features.size:
                features = np.empty((len(nuclei), stored.shape[1]), np.float32)
            features[rows] = stored[places[rows]]
        return features


def _checksum(path: Path) -> str:
    return _checksum_as_of(path, *stamps([path]))


@lru_cache(maxsize=4096)
def _checksum_as_of(path: Path, state: object) -> str:
    """A run asks twice, so a file is read again only if its `state` has changed."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"


def tissue_of(slide: Slide, table: pd.DataFrame) -> float:
    """In mm². Without a pyramid that takes a pass over all the pixels, so it is kept too."""
    path = None if slide.scratch is None else slide.kept_folder() / "tissue.json"
    with suppress(OSError, ValueError):
        if path is not None:
            return float(json.loads(path.read_bytes()))
    sources = as_nuclei(table).sources
    area = tissue_or_nan(sources[0].image if sources else Image(slide.image, slide.name, slide.mpp))
    if path is not None:
        with atomic_write(path, durable=False) as temporary:
            temporary.write_text(json.dumps(area))
    return area


def fitted_once(encoder: Any, pool: pd.DataFrame, folder: Path) -> Any:
    """The encoder, fitted on these rows by this run or by an earlier one."""
    nuclei = as_nuclei(pool)
    key = digest(identity(encoder), [source.key for source in nuclei.sources], nuclei.positions)
    path = folder / f"{key}.safetensors"
    with suppress(OSError, ValueError):
        return run_here(load(path), verbose=getattr(encoder, "verbose", False))
    encoder.fit(pool)
    for old in folder.glob("*.safetensors"):
        old.unlink(missing_ok=True)
    encoder.save(path)
    return encoder


def forget_older(slide: Slide) -> None:
    """Remove what was kept of this slide when it had other files or settings."""
    current = slide.kept_folder()
    for folder in current.parent.glob("*"):
        if folder != current:
            shutil.rmtree(folder, ignore_errors=True)
