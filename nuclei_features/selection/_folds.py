"""Cross-validation that keeps an image on one side."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from ..table import NucleiArray, as_nuclei, match_rows


class ImageKFold(BaseCrossValidator):
    """K folds of whole images, of about equal size. Neighbouring nuclei share pixels, so shuffled folds leak.

    With fewer images than folds, strips of the images take their place. Groups that you name, with `by` or as the
    `groups` of `split`, are never divided: too few of them is an error. If `split` is given a `y` with missing values,
    the labelled rows are what gets balanced.

    Parameters
    ----------
    n_splits : int, default=5
    by : str, default="image"
        Or the name of a column or index level of `X`, such as "patient".
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, by: str = "image") -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=2)
        self.by = by

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of each fold's training and test rows. A `y` or `groups` with an index is matched by it."""
        return super().split(X, match_rows(X, y, "y"), match_rows(X, groups, "groups"))

    def _iter_test_masks(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[np.ndarray]:
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        counted = np.ones(n_rows, bool) if y is None else ~pd.isna(np.asarray(y, object)).reshape(n_rows, -1)[:, 0]
        if counted.sum() < self.n_splits:
            raise ValueError(f"n_splits is {self.n_splits}, but there are only {counted.sum()} nuclei to split")
        units = self._units(X, groups, counted)
        sizes = np.bincount(units, counted)
        folds, loads = np.full(len(sizes), -1), np.zeros(self.n_splits)
        for unit in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
            folds[unit] = loads.argmin()
            loads[folds[unit]] += sizes[unit]
        for fold in range(self.n_splits):
            yield folds[units] == fold

    def _units(self, X: Any, groups: Any, counted: np.ndarray) -> np.ndarray:
        """For each row, the number of the group, image or strip that it stays with."""
        nuclei = _nuclei_in(X) if groups is None and self.by == "image" else None
        name = repr(self.by) if groups is None else "groups"
        if groups is None:
            groups = _column(X, self.by) if nuclei is None else nuclei.image_names()
        units = group_codes(groups, name)
        if (n_units := len(np.unique(units[counted]))) >= self.n_splits:
            return units
        if nuclei is None:
            raise ValueError(
                f"n_splits is {self.n_splits}, but {name} has {n_units} value(s) among the labelled rows, so one would "
                "be on both sides of a split; use no more folds than that"
            )
        return _strips(nuclei, counted, self.n_splits)


def group_codes(groups: Any, name: str) -> np.ndarray:
    """Each row's group as a number."""
    codes = pd.factorize(np.asarray(groups, object).ravel())[0]
    if (codes < 0).any():
        raise ValueError(f"{name} is missing in row {codes.argmin()}; fill it in, or drop those rows")
    return codes


def _nuclei_in(X: Any) -> NucleiArray | None:
    """None for plain features."""
    if isinstance(X, pd.DataFrame) and "nucleus" in map(str, X.dtypes):
        return as_nuclei(X)
    try:
        return as_nuclei(X)
    except (ValueError, TypeError):
        return None


def _column(X: Any, name: str) -> Any:
    if isinstance(X, pd.DataFrame) and name in X.columns:
        return X[name]
    if isinstance(X, pd.DataFrame | pd.Series) and name in X.index.names:
        return X.index.get_level_values(name)
    raise ValueError(f"by is {name!r}, but X has no column or index level of that name; pass each row's as groups=")


def _strips(nuclei: NucleiArray, counted: np.ndarray, n: int) -> np.ndarray:
    """`n` strips across each image's longer side, with equal numbers of the counted rows."""
    units = np.zeros(len(nuclei), np.int64)
    for i, (source, rows) in enumerate(nuclei.by_source()):
        points = source.masks.centroids[nuclei.positions[rows]]
        ranks = np.argsort(np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable"))
        own = np.sort(ranks[counted[rows]])
        cuts = own[np.arange(1, n) * len(own) // n] if len(own) else own
        units[rows] = i * n + np.searchsorted(cuts, ranks, side="right")
    return units
