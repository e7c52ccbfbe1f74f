"""PanNuke (Gamper et al., 2019 and 2020)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._cache import PIXELS
from ..files.errors import reading
from ..images import Image, StoredFile
from ..masks import Masks, Segmentation, masks_from_labels
from ..table import Source, concat_tables, make_table

CLASSES = np.array(["neoplastic", "inflammatory", "connective", "dead", "epithelial"], object)


def load_pannuke(path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read PanNuke from a folder with each fold's `images.npy`, `masks.npy` and `types.npy` somewhere below it.

    The arrays are memory-mapped, and pixels are read only when an encoder needs them.

    Returns
    -------
    train, test : DataFrame
        Folds 1 and 2, and fold 3, with the class in `type` and the organ in `tissue`.
    """
    folds = [[_find(Path(path), fold, name) for name in ("images", "masks", "types")] for fold in (1, 2, 3)]
    first, second, third = (_read_fold(fold, *files) for fold, files in enumerate(folds, 1))
    return concat_tables(first + second), concat_tables(third)


def _find(folder: Path, fold: int, name: str) -> Path:
    for path in sorted(folder.glob(f"*/**/{name}.npy")):
        if re.search(rf"fold[ _-]?{fold}\b", str(path.relative_to(folder)), re.I):
            return path
    raise FileNotFoundError(f"{folder} has no {name}.npy in a folder named like 'Fold {fold}' or 'fold{fold}'")


def _read_fold(fold: int, images: Path, masks: Path, types: Path) -> list[pd.DataFrame]:
    with reading(types):
        tissues = np.load(types)
    stored, tables = StoredFile(images), []
    for i, tissue in enumerate(tissues):
        with reading(masks):
            found = _segment(_patch(masks, i))
            shape = _patch(masks, i).shape
        source = _Patch(f"fold{fold}_{i}", stored, i, shape, found.masks)
        tables.append(make_table(source, found).assign(tissue=str(tissue)))
    return tables


def _patch(path: Path, i: int) -> np.ndarray:
    """Mapped anew each time, so that the pages of earlier patches do not pile up in memory."""
    return np.lib.format.open_memmap(path, mode="r")[i]


def _segment(channels: np.ndarray) -> Segmentation:
    parts = [masks_from_labels([channels[..., c]], "instances", trust_ids=True)[0] for c in range(len(CLASSES))]
    masks, types = Masks.concatenate(parts), CLASSES.repeat([len(part) for part in parts])
    unique, order = np.unique(masks.ids, return_index=True)
    if len(unique) == len(masks):
        return Segmentation(masks.take(order), {"type": types[order]})
    return Segmentation(replace(masks, ids=np.arange(len(masks))), {"type": types, "object_id": masks.ids})


class _Patch(Source):
    def __init__(self, name: str, images: StoredFile, index: int, shape: tuple[int, ...], masks: Masks) -> None:
        self._images, self._index, self._masks = images, index, masks
        super().__init__(name, shape, 0.25, images.fingerprint, masks.key)

    @property
    def masks(self) -> Masks:
        return self._masks

    @property
    def image(self) -> Image:
        def check_once() -> np.ndarray:
            self._images.unchanged_path()
            return np.empty(0)

        with reading(self._images.path):
            PIXELS.get((self._images.path, self._images.fingerprint), check_once)
            pixels = _patch(self._images.path, self._index).astype(np.uint8)  # stored as floats from 0 to 255
            return Image(pixels, self.name, self.mpp)

    @property
    def paths(self) -> list[Path]:
        return [self._images.path]
