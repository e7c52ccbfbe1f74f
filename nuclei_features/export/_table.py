"""Parquet and CSV."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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


def _chunks(table: pd.DataFrame, values: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for start in range(0, max(len(table), 1), ROWS_AT_A_TIME):
        yield pd.concat([part.iloc[start : start + ROWS_AT_A_TIME] for part in (table, values)], axis=1)


def _write_parquet(table: pd.DataFrame, values: pd.DataFrame, path: Path) -> None:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    fields = [field for part in (table, values) for field in arrow.Schema.from_pandas(part, preserve_index=False)]
    # A column without values is text, so that an image without nuclei reads together with the others.
    schema = arrow.schema(f.with_type(arrow.string()) if f.type == arrow.null() else f for f in fields)
    text = [field.name for field in schema if not arrow.types.is_floating(field.type)]
    with parquet.ParquetWriter(path, schema, use_dictionary=text) as writer:
        for chunk in _chunks(table, values):
            writer.write_table(arrow.Table.from_pandas(chunk, schema, preserve_index=False))


def _write_csv(table: pd.DataFrame, values: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for i, chunk in enumerate(_chunks(table, values)):
            for name in chunk.select_dtypes(["object", "string", "category"]):
                chunk[name] = chunk[name].astype(object).map(inert)
            chunk.rename(columns=inert).to_csv(file, header=i == 0, index=False, quoting=csv.QUOTE_NONNUMERIC)


def inert(value: Any) -> Any:
    """Text that a spreadsheet will not run."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
