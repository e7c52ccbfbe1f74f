"""Lining up a user's values with the rows of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ._array import NucleiArray, NucleusDtype

KEYS = ["image", "id"]


def match_rows(X: Any, values: Any, name: str) -> Any:
    """`values` in the order of the rows of `X`. Whatever has an index is matched by it, if `X` has one too.

    An index of `image` and `id` also finds the nuclei of a table whose own index was reset. Rising row numbers, such
    as a fold keeps, say nothing and are ignored, unless the rows of `X` are numbered too.
    """
    if not isinstance(X, pd.DataFrame | pd.Series) or not isinstance(values, pd.DataFrame | pd.Series):
        return values
    index = values.index
    if index.equals(X.index):
        return values
    if _could_be_numbers(index) and index.is_monotonic_increasing and not _could_be_numbers(X.index):
        return values
    if index.is_unique:
        for labels in _labels_like(index, X):
            if (rows := index.get_indexer(labels)).min(initial=0) >= 0:
                return values.iloc[rows].set_axis(X.index)
    raise ValueError(
        f"the index of {name} does not hold each row of the table once; give both the same index, "
        f"or pass {name} as an array (.to_numpy()) if its rows are already in the table's order"
    )


def _could_be_numbers(index: pd.Index) -> bool:
    return index.nlevels == 1 and index.name is None and pd.api.types.is_integer_dtype(index)


def _labels_like(index: pd.Index, X: pd.DataFrame | pd.Series) -> Iterator[pd.Index]:
    """The labels that the rows of `X` may have in this index, the likeliest first."""
    names, table = list(index.names), X.to_frame() if isinstance(X, pd.Series) else X
    if None not in names:
        if all(name in table.index.names or name in table.columns for name in names):
            keys = [table.index.get_level_values(n) if n in table.index.names else table[n] for n in names]
            yield pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else pd.Index(keys[0])
            return
        columns = [column.array for _, column in table.items() if isinstance(column.dtype, NucleusDtype)]
        if set(names) == set(KEYS) and len(columns) == 1:
            keys_by_name = dict(zip(KEYS, names_and_ids(columns[0]), strict=True))
            yield pd.MultiIndex.from_arrays([keys_by_name[name] for name in names])
            return
    if index.nlevels == X.index.nlevels:
        yield X.index


def names_and_ids(nuclei: NucleiArray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's image and id, whatever the table's index has become."""
    names, ids = np.empty(len(nuclei), object), np.empty(len(nuclei), np.int64)
    for source, rows in nuclei.by_source():
        names[rows], ids[rows] = source.name, source.masks.ids[nuclei.positions[rows]]
    return names, ids
