"""Reading GeoParquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .geometries import as_batch
from .outlines import Batch, Outlines
from .properties import CLASS_FIELDS, ID_FIELDS, KIND_FIELDS, class_and_role, find_field, role_of

ROWS_AT_A_TIME = 8192
OWN_MARK = "nuclei_features"  # in the metadata of a file that we wrote, whose rows are nuclei whatever their shape


def read_outlines(path: Path) -> Outlines:
    return Outlines(_batches(path))


def _batches(path: Path) -> Iterator[Batch]:
    with require("pyarrow.parquet", "parquet").ParquetFile(path) as file:
        schema = file.schema_arrow
        if b"geo" not in (schema.metadata or {}):
            raise ValueError("it is Parquet but not GeoParquet: it has no 'geo' metadata")
        geo = json.loads(schema.metadata[b"geo"])
        geometry = geo["primary_column"]
        encoding, ids = geo["columns"][geometry]["encoding"], _id_source(schema)
        classes, kinds = find_field(schema.names, CLASS_FIELDS), find_field(schema.names, KIND_FIELDS)
        stored = [name for name in (geometry, ids, classes, kinds) if isinstance(name, str)]
        first, is_own = 0, OWN_MARK.encode() in schema.metadata
        for rows in file.iter_batches(ROWS_AT_A_TIME, columns=list(dict.fromkeys(stored))):
            own_ids = list(ids[first : first + len(rows)]) if isinstance(ids, range) else _values(rows, ids)
            own_kinds = ["detection"] * len(rows) if is_own else _values(rows, kinds)
            types, roles = _classes_and_roles(_values(rows, classes), own_kinds)
            yield as_batch(rows[geometry], encoding, own_ids, types, roles)
            first += len(rows)


def _id_source(schema: Any) -> str | range | None:
    """The column of ids, or else pandas' index, which is stored as a column or only as a range."""
    if OWN_MARK.encode() in schema.metadata and "object_id" in schema.names:
        return "object_id"
    if name := find_field(schema.names, ID_FIELDS):
        return name
    index = (schema.pandas_metadata or {}).get("index_columns") or [find_field(schema.names, ["__index_level_0__"])]
    last = index[-1]
    return range(last["start"], last["stop"], last["step"]) if isinstance(last, dict) else last


def _values(rows: Any, name: str | None) -> list[Any]:
    if name is None:
        return [None] * len(rows)
    column = rows[name]
    is_nested = column.type.num_fields > 0
    return column.to_pylist() if column.null_count or is_nested else column.to_numpy(zero_copy_only=False).tolist()


def _classes_and_roles(classes: list[Any], kinds: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Each distinct pair is looked at once. A nested class has no hash, so its text stands for it."""
    is_nested = not {dict, list}.isdisjoint(map(type, classes))
    keys = list(zip(map(repr, classes) if is_nested else classes, kinds, strict=True))
    known = {
        key: class_and_role(value, role_of(key[1])) for key, value in dict(zip(keys, classes, strict=True)).items()
    }
    names, roles = zip(*map(known.__getitem__, keys), strict=True)
    return list(names), np.frombuffer(bytes(roles), np.int8)
