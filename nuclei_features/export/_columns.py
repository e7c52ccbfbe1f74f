"""Lining up a user's values with the rows of a nuclei table."""

from typing import Any

import numpy as np
import pandas as pd

from ..table import NucleusDtype, as_nuclei


def aligned(nuclei: pd.DataFrame, values: Any, name: str) -> pd.DataFrame:
    """From the name of a column, a list or an array, a mapping of arrays, a Series or a DataFrame.

    Pandas objects are matched on the index, unless theirs is just the row numbers.
    """
    if isinstance(values, str):
        if values not in nuclei.columns:
            raise ValueError(f"{name} names {values!r}, but the table's columns are {list(nuclei.columns)}")
        values = nuclei[values]
    frame = pd.DataFrame(values, copy=False)
    is_numbered = frame.index.nlevels == 1 and frame.index.equals(pd.RangeIndex(len(frame)))
    if not is_numbered and frame.index.names == nuclei.index.names and not frame.index.equals(nuclei.index):
        if not (frame.index.is_unique and nuclei.index.isin(frame.index).all()):
            raise ValueError(f"the index of {name} does not hold each row of the nuclei table once")
        frame = frame.reindex(nuclei.index)
    if len(frame) != len(nuclei):
        raise ValueError(f"{name} has {len(frame)} rows, but the table has {len(nuclei)}")
    columns = [f"feature_{column}" if isinstance(column, int) else str(column) for column in frame.columns]
    frame = frame.copy(deep=False)
    frame.index, frame.columns = pd.RangeIndex(len(frame)), pd.Index(columns)
    return frame


def keyed(nuclei: pd.DataFrame) -> pd.DataFrame:
    """`image` and `id`, taken from the nuclei themselves, then the table's other columns."""
    array = as_nuclei(nuclei)
    names, ids = np.empty(len(array), object), np.empty(len(array), np.int64)
    for source, rows in array.by_source():
        names[rows], ids[rows] = source.name, source.masks.ids[array.positions[rows]]
    kept = [n for n, dtype in nuclei.dtypes.items() if not isinstance(dtype, NucleusDtype) and n not in ("image", "id")]
    return pd.DataFrame({"image": names, "id": ids} | {name: nuclei[name].array for name in kept})
