"""A user's values, and the table's own, as the columns that are written."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..images import check_mpp
from ..table import NucleusDtype, as_nuclei, match_rows, names_and_ids


def aligned(nuclei: pd.DataFrame, values: Any, name: str) -> pd.DataFrame:
    """From the name of a column, a list or an array, a mapping of those, a Series or a DataFrame; see `match_rows`."""
    if isinstance(values, str):
        if values not in nuclei.columns:
            raise ValueError(f"{name} names {values!r}, but the table's columns are {list(nuclei.columns)}")
        values = nuclei[values]
    if isinstance(values, Mapping):
        matched = {key: match_rows(nuclei, column, name) for key, column in values.items()}
        values = {key: column.array if isinstance(column, pd.Series) else column for key, column in matched.items()}
    frame = pd.DataFrame(match_rows(nuclei, values, name), copy=False)
    if len(frame) != len(nuclei):
        raise ValueError(f"{name} has {len(frame)} rows, but the table has {len(nuclei)}")
    columns = [f"feature_{column}" if isinstance(column, int) else str(column) for column in frame.columns]
    frame = frame.copy(deep=False)
    frame.index, frame.columns = pd.RangeIndex(len(frame)), pd.Index(columns)
    return frame


def keyed(nuclei: pd.DataFrame, features_mpp: float | None = None) -> pd.DataFrame:
    """`image` and `id`, taken from the nuclei themselves; the table's other columns; and the known pixel sizes."""
    array = as_nuclei(nuclei)
    names, ids = names_and_ids(array)
    kept = [n for n, dtype in nuclei.dtypes.items() if not isinstance(dtype, NucleusDtype) and n not in ("image", "id")]
    columns = {"image": names, "id": ids} | {name: nuclei[name].array for name in kept}
    sizes = np.full(len(array), np.nan)
    for source, rows in array.by_source():
        sizes[rows] = source.mpp or np.nan
    if features_mpp is not None or not np.isnan(sizes).all():
        columns.setdefault("mpp", sizes)
    if features_mpp is not None:
        columns["features_mpp"] = np.full(len(array), check_mpp(features_mpp))
    return pd.DataFrame(columns)


def grouping(nuclei: pd.DataFrame, by: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    """Each row's class as a number, -1 where it is missing, and the classes. `by` may also be "image"."""
    if isinstance(by, str) and by == "image" and by not in nuclei.columns:
        by = as_nuclei(nuclei).image_names()
    elif isinstance(by, str) and by not in nuclei.columns and by in nuclei.index.names:
        by = nuclei.index.get_level_values(by).array
    column = aligned(nuclei, by, name).iloc[:, 0]
    codes, classes = (
        (column.cat.codes, column.cat.categories) if column.dtype == "category" else column.factorize(sort=True)
    )
    return np.asarray(codes, np.int64), list(classes)
