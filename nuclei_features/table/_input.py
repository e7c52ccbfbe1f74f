"""Everything that an encoder accepts as `X`."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar

from .._digest import digest
from ..images import as_rgb
from ..masks import Masks, masks_from_labels
from ._array import NucleiArray, Nucleus, NucleusDtype
from ._source import ArraySource

ACCEPTED = "pass a table from read_nuclei or extract_nuclei, its nucleus column, or a list of RGB crops"


def as_nuclei(X: Any) -> NucleiArray:
    """Find the nuclei in a table, a column, an object array of elements, or crops."""
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    nuclei = _find(X)
    if (missing := np.flatnonzero(nuclei.isna())).size:
        label = "" if index is None else f" (index {index[missing[:1]].tolist()[0]!r})"
        raise ValueError(
            f"row {missing[0]}{label} has no nucleus, as after a reindex or an outer join "
            f"({len(missing)} such rows); drop them with .dropna(subset='nucleus')"
        )
    return nuclei


def _find(X: Any) -> NucleiArray:
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2 and not _holds_arrays(X):
        X = pd.DataFrame(X)
    if isinstance(X, pd.DataFrame):
        found = [column for _, column in X.items() if _holds_nuclei(column)]
        if len(found) != 1:
            raise ValueError(f"X has {len(found)} columns of nuclei, but needs exactly one; {ACCEPTED}")
        X = found[0]
    if isinstance(X, pd.Series):
        X = X.array
    if isinstance(X, NucleiArray):
        return X
    if not is_list_like(X) or not hasattr(X, "__len__"):
        raise TypeError(f"X is a {type(X).__name__}; {ACCEPTED}")
    if isinstance(X, np.ndarray) and X.dtype != object and X.ndim != 4 and len(X):
        raise ValueError(f"X is an array of shape {X.shape}; {ACCEPTED}, or an array of shape (n, h, w, 3)")
    return NucleiArray._from_sequence([_element(item, row) for row, item in enumerate(X)])


def _holds_arrays(X: np.ndarray) -> bool:
    return X.size > 0 and isinstance(X.flat[0], np.ndarray)


def _holds_nuclei(column: pd.Series) -> bool:
    if column.dtype != object:
        return isinstance(column.dtype, NucleusDtype)
    return isinstance(next((item for item in column if not (is_scalar(item) and pd.isna(item))), None), Nucleus)


def _element(item: Any, row: int) -> Any:
    if isinstance(item, Nucleus) or (is_scalar(item) and pd.isna(item)):
        return item
    is_pair = is_list_like(item) and len(item) == 2 and np.ndim(item[0]) == 3
    try:
        return _crop_as_nucleus(*(item if is_pair else (item, None)))
    except ValueError as error:
        raise ValueError(f"crop {row}: {error}") from None


@lru_cache(64)
def _whole(height: int, width: int) -> Masks:
    runs = np.column_stack([np.arange(height), np.zeros(height), np.full(height, width)])
    return Masks.from_runs(np.ones(height, np.int64), runs.astype(np.int32))


def _crop_as_nucleus(crop: Any, mask: Any) -> Nucleus:
    crop = as_rgb(crop)
    height, width = crop.shape[:2]
    if mask is None:
        masks = _whole(height, width)
    elif np.shape(mask) != (height, width):
        raise ValueError(f"its mask has shape {np.shape(mask)} but the crop has {(height, width)}")
    elif not np.any(mask):
        raise ValueError("its mask is empty")
    else:
        masks, _ = masks_from_labels([np.asarray(mask) != 0], "instances", trust_ids=True)
    return Nucleus(ArraySource(f"crop-{digest(crop)[:10]}", crop, masks, None), 0)
