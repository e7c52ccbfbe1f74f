"""Cross-validation that keeps an image on one side."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_scalar

from ..table import as_nuclei


class ImageKFold(BaseCrossValidator):
    """K folds of whole images, of about equal size. Neighbouring nuclei share pixels, so shuffled folds leak.

    With fewer groups than folds, images take their place, or failing that, strips of the images. If `split` is given a
    `y` with missing values, the labelled rows are what gets balanced.

    Parameters
    ----------
    n_splits : int, default=5
    by : str, default="image"
        Or the name of a column or index level of `X`, such as "patient".
    """

    def __init__(self, n_splits: int = 5, by: str = "image") -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=2)
        self.by = by

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_masks(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[np.ndarray]:
        check_consistent_length(X, y)
        counted = np.ones(len(X), bool) if y is None else ~pd.isna(np.asarray(y, object)).reshape(len(X), -1)[:, 0]
        if counted.sum() < self.n_splits:
            raise ValueError(f"n_splits is {self.n_splits}, but there are only {counted.sum()} nuclei to split")
        units = self._groups(X, self.by) if groups is None else pd.factorize(np.asarray(groups))[0]
        if len(np.unique(units[counted])) < self.n_splits:
            units = self._groups(X, "image")
        if len(np.unique(units[counted])) < self.n_splits:
            units = self._strips(X, counted)
        sizes = np.bincount(units, counted)
        folds, loads = np.full(len(sizes), -1), np.zeros(self.n_splits)
        for unit in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
            folds[unit] = loads.argmin()
            loads[folds[unit]] += sizes[unit]
        for fold in range(self.n_splits):
            yield folds[units] == fold

    @staticmethod
    def _groups(X: Any, by: str) -> np.ndarray:
        is_frame = isinstance(X, pd.DataFrame)
        if by == "image" and not (is_frame and "image" in X.index.names and "nucleus" not in map(str, X.dtypes)):
            values = as_nuclei(X).image_names()
        elif is_frame and by in X.columns:
            values = X[by]
        elif is_frame and by in X.index.names:
            values = X.index.get_level_values(by)
        else:
            raise ValueError(f"by is {by!r}, but X has no column or index level of that name")
        codes = pd.factorize(values)[0]
        if (codes < 0).any():
            raise ValueError(f"{by!r} is missing in row {codes.argmin()}; fill it in, or drop those rows")
        return codes

    def _strips(self, X: Any, counted: np.ndarray) -> np.ndarray:
        """Strips across each image's longer side, with equal numbers of the counted rows."""
        nuclei, units = as_nuclei(X), np.zeros(len(X), np.int64)
        for i, (source, rows) in enumerate(nuclei.by_source()):
            points = source.masks.centroids[nuclei.positions[rows]]
            ranks = np.argsort(np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable"))
            own = np.sort(ranks[counted[rows]])
            cuts = own[np.arange(1, self.n_splits) * len(own) // self.n_splits] if len(own) else own
            units[rows] = i * self.n_splits + np.searchsorted(cuts, ranks, side="right")
        return units
