"""Parquet and CSV."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from ..files.atomic import atomic_write
from ._columns import aligned, keyed

ROWS_AT_A_TIME = 2**16


def write_table(nuclei: pd.DataFrame, path: str | Path, *, features: Any = None) -> None:
    """Write `image`, `id`, the table's other columns and any features to a `.parquet` or `.csv` file.

    In a CSV, text is quoted, and text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    nuclei : DataFrame
    path : path
    features : array or DataFrame of shape (n_nuclei, n_features), optional
    """
    path = Path(path)
    writers = {".parquet": _write_parquet, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise ValueError(f"path is {path}, but must end in .parquet or .csv")
    table = keyed(nuclei)
    values = table[[]] if features is None else aligned(nuclei, features, "features")
    if repeated := sorted({*table.columns} & {*values.columns}):
        raise ValueError(f"features and the table both have the columns {repeated}; rename or drop them")
    with atomic_write(path) as temporary:
        writers[path.suffix.lower()](table, values, temporary)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Any table, with its text kept as text."""
    with atomic_write(path) as temporary:
        _write_csv(table, table[[]], temporary)


def _write_parquet(table: pd.DataFrame, values: pd.DataFrame, path: Path) -> None:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")

    def whole(column: pd.Series) -> Any:
        # A column without values is text, so that an image without nuclei reads together with the others.
        array = arrow.array(column, from_pandas=True)
        return array.cast(arrow.string()) if array.type == arrow.null() else array

    # Features stay views of their array until their rows are written; pandas' own conversion is slow by the column.
    is_matrix = set(values.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")})
    columns = [whole(column) for _, column in table.items()]
    columns += list(values.to_numpy().T) if is_matrix else [whole(column) for _, column in values.items()]
    kinds = [c.type if hasattr(c, "type") else arrow.from_numpy_dtype(c.dtype) for c in columns]
    schema = arrow.schema(zip(map(str, [*table.columns, *values.columns]), kinds, strict=True))
    text = [field.name for field in schema if not arrow.types.is_floating(field.type)]
    with parquet.ParquetWriter(path, schema, use_dictionary=text) as writer:
        for start in range(0, max(len(table), 1), ROWS_AT_A_TIME):
            parts = [column[start : start + ROWS_AT_A_TIME] for column in columns]
            arrays = [arrow.array(p, from_pandas=True) if isinstance(p, np.ndarray) else p for p in parts]
            writer.write_table(arrow.table(arrays, schema=schema))


def _write_csv(table: pd.DataFrame, values: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for start in range(0, max(len(table), 1), ROWS_AT_A_TIME):
            chunk = pd.concat([part.iloc[start : start + ROWS_AT_A_TIME] for part in (table, values)], axis=1)
            for name in chunk.select_dtypes(["object", "string", "category"]):
                chunk[name] = chunk[name].astype(object).map(inert)
            chunk.rename(columns=inert).to_csv(file, header=start == 0, index=False, quoting=csv.QUOTE_NONNUMERIC)


def inert(value: Any) -> Any:
    """Text that a spreadsheet will not run."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
