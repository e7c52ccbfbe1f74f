"""Parquet, GeoParquet and CSV."""

import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from ..files.atomic import atomic_write
from ..files.geoparquet import OWN_MARK
from ..masks import trace
from ..table import NucleiArray, as_nuclei
from ._columns import aligned, keyed
from ._inputs import spare_inputs

ROWS_AT_A_TIME = 2**16

Part = tuple[pd.DataFrame, pd.DataFrame]  # some rows' own columns, and the values that go beside them


def write_table(
    nuclei: pd.DataFrame, path: str | Path, *, features: Any = None, features_mpp: float | None = None
) -> None:
    """Write `image`, `id`, the table's other columns and any features to a `.parquet` or `.csv` file.

    Where an image's pixel size is known, the column `mpp` gives it. In a CSV, text is quoted, and text that a
    spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    nuclei : DataFrame
    path : path
    features : array or DataFrame of shape (n_nuclei, n_features), optional
        A DataFrame is matched to the nuclei by its index.
    features_mpp : float, optional
        The pixel size at which the features were measured, which is the encoder's `mpp_`. It becomes a column.
    """
    write_parts([(nuclei, features)], path, features_mpp=features_mpp)


def write_parts(
    parts: Iterable[tuple[pd.DataFrame, Any]], path: str | Path, *, features_mpp: float | None = None
) -> None:
    """As `write_table`, from at least one pair of nuclei and their features. One pair is held at a time."""
    path = Path(path).expanduser()
    writers = {".parquet": _write_parquet, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise ValueError(f"path is {path}, but must end in .parquet or .csv")
    with atomic_write(path) as temporary:
        writers[path.suffix.lower()]((_part(*part, path, features_mpp) for part in parts), temporary)


def write_geoparquet(nuclei: pd.DataFrame, path: str | Path) -> None:
    """As `write_table`, with the outlines of one image's nuclei, counted from the corner of the whole image."""
    path, array = Path(path).expanduser(), as_nuclei(nuclei)
    if len(array.sources) > 1:
        raise ValueError(f"the table has {len(array.sources)} images, but {path} can hold one")
    table, _ = _part(nuclei, None, path, None)
    geometry: dict[str, Any] = {"encoding": "WKB", "geometry_types": [], "crs": None}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": geometry}}
    arrow = require("pyarrow", "parquet")
    outlines = pd.arrays.ArrowExtensionArray(arrow.chunked_array(list(_as_wkb(array)), arrow.binary()))
    with atomic_write(path) as temporary:
        _write_parquet(
            [(table, pd.DataFrame({"geometry": outlines}))], temporary, {"geo": json.dumps(geo), OWN_MARK: "nuclei"}
        )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Any table, with its text kept as text."""
    with atomic_write(path) as temporary:
        _write_csv([(table, table[[]])], temporary)


def _part(nuclei: pd.DataFrame, features: Any, path: Path, features_mpp: float | None) -> Part:
    spare_inputs(as_nuclei(nuclei), [path])
    table = keyed(nuclei, features_mpp)
    values = table[[]] if features is None else aligned(nuclei, features, "features")
    if repeated := sorted({*table.columns} & {*values.columns}):
        raise ValueError(f"features and the table both have the columns {repeated}; rename or drop them")
    return table, values


def _as_wkb(nuclei: NucleiArray) -> Iterator[Any]:
    arrow, shapely = require("pyarrow", "parquet"), require("shapely", "outlines")
    for source in nuclei.sources:
        masks = source.masks
        for start in range(0, len(nuclei), ROWS_AT_A_TIME):
            traced = (trace(masks, position) for position in nuclei.positions[start : start + ROWS_AT_A_TIME].tolist())
            polygons = ([shapely.Polygon(np.array(outer, float), holes) for outer, *holes in parts] for parts in traced)
            shapes = [own[0] if len(own) == 1 else shapely.MultiPolygon(own) for own in polygons]
            yield arrow.array(shapely.to_wkb(shapes), arrow.binary())


def _write_parquet(parts: Iterable[Part], path: Path, metadata: dict[str, str] | None = None) -> None:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    groups = (group for part in parts for group in _row_groups(*part))
    first = next(groups)
    schema = first.schema.with_metadata(metadata or {})
    repetitive = [
        field.name for field in schema if not arrow.types.is_floating(field.type) and field.name != "geometry"
    ]
    with parquet.ParquetWriter(path, schema, use_dictionary=repetitive) as writer:
        writer.write_table(first)
        del first
        for group in groups:
            writer.write_table(group if group.schema.equals(schema) else group.cast(schema))


def _row_groups(table: pd.DataFrame, values: pd.DataFrame) -> Iterator[Any]:
    arrow = require("pyarrow", "parquet")

    def whole(column: pd.Series) -> Any:
        # A column without values is text, so that an image without nuclei reads together with the others.
        array = arrow.array(column, from_pandas=True)
        return array.cast(arrow.string()) if array.type == arrow.null() else array

    # Features stay views of their array until their rows are written; pandas' own conversion is slow by the column.
    is_matrix = set(values.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")})
    columns = [whole(column) for _, column in table.items()]
    columns += list(values.to_numpy().T) if is_matrix else [whole(column) for _, column in values.items()]
    names = [str(name) for name in [*table.columns, *values.columns]]
    for start in range(0, max(len(table), 1), ROWS_AT_A_TIME):
        pieces = [column[start : start + ROWS_AT_A_TIME] for column in columns]
        yield arrow.table([arrow.array(p, from_pandas=True) if isinstance(p, np.ndarray) else p for p in pieces], names)


def _write_csv(parts: Iterable[Part], path: Path) -> None:
    needs_header = True
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for part in parts:
            for start in range(0, max(len(part[0]), 1), ROWS_AT_A_TIME):
                chunk = pd.concat([half.iloc[start : start + ROWS_AT_A_TIME] for half in part], axis=1)
                for name in chunk.select_dtypes(["object", "string", "category"]):
                    chunk[name] = chunk[name].astype(object).map(inert)
                chunk.rename(columns=inert).to_csv(file, header=needs_header, index=False, quoting=csv.QUOTE_NONNUMERIC)
                needs_header = False


def inert(value: Any) -> Any:
    """Text that a spreadsheet will not run."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
