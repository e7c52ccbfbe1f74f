"""The rows that a model learns from.

They depend on each image's own nuclei, and not on the order of the rows. Drawing again from a draw with larger quotas
gives the same rows, so a caller that cannot hold all its slides may draw from each, and still get the same model.
"""

import math
import zlib
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..table import NucleiArray, Source

POOL = 30_000  # rows that show what nuclei there are
LABELLED = 30_000  # rows of each class
PATCH_UM, USUAL_MPP = 128, 0.5


class Quotas(NamedTuple):
    """The most rows that one image gives to the pool, and to each class."""

    pool: int
    labelled: int

    @classmethod
    def shared_by(cls, n_images: int, n_labelled_images: int = 1) -> Self:
        return cls(math.ceil(POOL / n_images), math.ceil(LABELLED / max(n_labelled_images, 1)))


class Sample(NamedTuple):
    """Row numbers, by image and then by id. The `pool` is drawn without regard to labels, so the two may overlap."""

    pool: np.ndarray
    labelled: np.ndarray


def draw_rows(nuclei: NucleiArray, codes: np.ndarray | None = None, quotas: Quotas | None = None) -> Sample:
    """`codes` has each row's class as a number, or -1. Rows come in patches of tissue, which are quick to encode."""
    codes = np.full(len(nuclei), -1) if codes is None else codes
    sources = sorted(nuclei.by_source(), key=lambda pair: pair[0].name)
    quotas = quotas or Quotas.shared_by(max(len(sources), 1), len(np.unique(nuclei.codes[codes >= 0])))
    pool, labelled = [np.empty(0, int)], [np.empty(0, int)]
    for source, rows in sources:
        rows = rows[np.argsort(nuclei.positions[rows], kind="stable")]
        positions, own = nuclei.positions[rows], codes[rows]
        pool.append(rows[_first_patches(source, positions, quotas.pool)])
        is_drawn = np.zeros(len(rows), bool)
        for code in np.unique(own[own >= 0]):
            is_drawn[own == code] = _first_patches(source, positions[own == code], quotas.labelled)
        labelled.append(rows[is_drawn])
    return Sample(np.concatenate(pool), np.concatenate(labelled))


def _first_patches(source: Source, positions: np.ndarray, n: int) -> np.ndarray:
    """Whether each nucleus is among the first `n`, when the image's patches are taken in a fixed random order."""
    if len(positions) <= n:
        return np.ones(len(positions), bool)
    column, row = (source.masks.centroids[positions] * (source.mpp or USUAL_MPP) // PATCH_UM).astype(np.int64).T
    turns = _mixed(source.name, (row << 16) + column)
    last = np.partition(turns, n - 1)[n - 1]
    is_first = turns < last
    is_first[np.flatnonzero(turns == last)[: n - is_first.sum()]] = True
    return is_first


def row_keys(nuclei: NucleiArray) -> np.ndarray:
    """A number for each row that stands for its image's name and its id."""
    keys = np.empty(len(nuclei), np.int64)
    for source, rows in nuclei.by_source():
        keys[rows] = _mixed(source.name, source.masks.ids[nuclei.positions[rows]])
    return keys


def _mixed(name: str, numbers: np.ndarray) -> np.ndarray:
    salt = np.uint64(zlib.crc32(name.encode(errors="replace")))
    return pd.util.hash_array(pd.util.hash_array(numbers) ^ salt).view(np.int64)
