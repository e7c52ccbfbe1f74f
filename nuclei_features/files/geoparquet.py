"""Reading GeoParquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .outlines import Batch, Outlines, are_apart
from .properties import CLASS_FIELDS, ID_FIELDS, KIND_FIELDS, Role, class_and_role, find_field, role_of

ROWS_AT_A_TIME = 8192
POLYGON = 3  # shapely's number for the type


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
        first = 0
        for rows in file.iter_batches(ROWS_AT_A_TIME, columns=list(dict.fromkeys(stored))):
            own_ids = list(ids[first : first + len(rows)]) if isinstance(ids, range) else _values(rows, ids)
            types, roles = _classes_and_roles(_values(rows, classes), _values(rows, kinds))
            yield _batch(_shapes(rows[geometry], encoding), own_ids, types, roles)
            first += len(rows)


def _id_source(schema: Any) -> str | range | None:
    """The column of ids, or else pandas' index, which is stored as a column or only as a range."""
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
    known: dict[Any, tuple[Any, Role]] = {}
    found = []
    for value, kind in zip(classes, kinds, strict=True):
        key = repr(value) if isinstance(value, dict | list) else value, kind
        if key not in known:
            known[key] = class_and_role(value, role_of(kind))
        found.append(known[key])
    return [name for name, _ in found], np.fromiter((role for _, role in found), np.int8, len(found))


def _shapes(column: Any, encoding: str) -> np.ndarray:
    shapely = require("shapely", "outlines")
    if encoding == "WKB":
        return shapely.from_wkb(column.to_numpy(zero_copy_only=False), on_invalid="fix")
    if encoding not in ("polygon", "multipolygon"):
        raise ValueError(f"its geometry is encoded as {encoding!r}, but outlines are WKB, polygon or multipolygon")
    offsets: list[np.ndarray] = []
    while hasattr(column, "offsets"):
        offsets.insert(0, column.offsets.to_numpy())
        column = column.values
    vertices = np.column_stack([column.field(axis).to_numpy() for axis in "xy"])
    return shapely.from_ragged_array(shapely.GeometryType[encoding.upper()], vertices, offsets)


def _batch(shapes: np.ndarray, ids: list[Any], types: list[Any], roles: np.ndarray) -> Batch:
    """A polygon without holes is its own ring, so only the others are taken apart, which is slow."""
    shapely = require("shapely", "outlines")
    is_plain = (shapely.get_type_id(shapes) == POLYGON) & (shapely.get_num_interior_rings(shapes) == 0)
    plain, others = np.flatnonzero(is_plain & ~shapely.is_empty(shapes)), np.flatnonzero(~is_plain)
    parts, part_rows = shapely.get_parts(shapes[others], return_index=True)
    part_rows = others[part_rows]

    # A row is one object, or one for each part if those lie apart.
    counts, boxes = np.ones(len(shapes), np.int64), shapely.bounds(parts)
    part_starts = np.searchsorted(part_rows, np.arange(len(shapes) + 1))
    for row in np.flatnonzero(np.diff(part_starts) > 1):
        if are_apart(own := boxes[part_starts[row] : part_starts[row + 1]], roles[row]):
            counts[row], ids[row] = len(own), None
    firsts = np.cumsum(counts) - counts
    part_owners = firsts[part_rows] + np.where(counts[part_rows] > 1, np.arange(len(parts)) - part_starts[part_rows], 0)

    rings, ring_parts = shapely.get_rings(parts, return_index=True)
    owners = np.concatenate([firsts[plain], part_owners[ring_parts]])
    rings = np.concatenate([shapes[plain], rings])[np.argsort(owners, kind="stable")]
    if counts.max(initial=1) > 1:
        rows = np.repeat(np.arange(len(shapes)), counts)
        ids, types, roles = [ids[row] for row in rows], [types[row] for row in rows], roles[rows]
    return Batch(
        shapely.get_coordinates(rings),
        np.r_[0, np.cumsum(shapely.get_num_coordinates(rings), dtype=np.int64)],
        np.r_[0, np.cumsum(np.bincount(owners, minlength=len(ids)))],
        ids,
        types,
        roles,
        np.zeros(len(ids), np.int64),
    )
