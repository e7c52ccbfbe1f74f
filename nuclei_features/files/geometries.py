"""From an Arrow column of geometries to rings."""

from typing import Any

import numpy as np

from .._extras import require
from .outlines import Batch, are_apart

# How WKB starts a little-endian polygon of one ring in two dimensions. The number of vertices follows, then they.
PLAIN_START = np.array([1, 3, 0, 0, 0, 1, 0, 0, 0], np.uint8)
HEADER, VERTEX = 13, 16  # bytes


def as_batch(column: Any, encoding: str, ids: list[Any], types: list[Any], roles: np.ndarray) -> Batch:
    """A row is one object, or one for each of its parts if those lie apart."""
    shapely = require("shapely", "outlines")
    plain, lengths, vertices = _plain_polygons(column, encoding)
    others = np.setdiff1d(np.arange(len(column)), plain, assume_unique=True)
    parts, part_rows = shapely.get_parts(_shapes(column.take(others), encoding), return_index=True)
    part_rows = others[part_rows]

    counts, boxes = np.ones(len(column), np.int64), shapely.bounds(parts)
    part_starts = np.searchsorted(part_rows, np.arange(len(column) + 1))
    for row in np.flatnonzero(np.diff(part_starts) > 1):
        if are_apart(own := boxes[part_starts[row] : part_starts[row + 1]], roles[row]):
            counts[row], ids[row] = len(own), None
    if counts.max(initial=1) > 1:
        rows = np.repeat(np.arange(len(column)), counts)
        ids, types, roles = [ids[row] for row in rows], [types[row] for row in rows], roles[rows]
    firsts, places = np.cumsum(counts) - counts, np.arange(len(parts)) - part_starts[part_rows]
    part_owners = firsts[part_rows] + np.where(counts[part_rows] > 1, places, 0)

    rings, ring_parts = shapely.get_rings(parts, return_index=True)
    owners = np.concatenate([firsts[plain], part_owners[ring_parts]])
    if len(rings):
        lengths = np.concatenate([lengths, shapely.get_num_coordinates(rings)])
        vertices = np.concatenate([vertices, shapely.get_coordinates(rings)])
        vertices = vertices.take(np.argsort(owners.repeat(lengths), kind="stable"), axis=0)
        lengths = lengths[np.argsort(owners, kind="stable")]
    starts = np.r_[0, np.cumsum(np.bincount(owners, minlength=len(ids)))]
    return Batch(vertices, np.r_[0, np.cumsum(lengths)], starts, ids, types, roles, np.zeros(len(ids), np.int64))


def _plain_polygons(column: Any, encoding: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that are one ring in WKB, their numbers of vertices, and those.

    Nearly all nuclei are, and taking their bytes as they lie is several times faster than making a geometry of each.
    """
    if encoding != "WKB":
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 2))
    column = column.cast("large_binary")
    _, offsets, content = column.buffers()
    offsets, data = (
        np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1],
        np.frombuffer(content, np.uint8),
    )
    sizes = np.diff(offsets)
    rows = np.flatnonzero(sizes > HEADER)
    headers = data[offsets[rows, None] + np.arange(HEADER)]
    lengths = headers[:, len(PLAIN_START) :].copy().view("<u4")[:, 0].astype(np.int64)
    is_plain = (headers[:, : len(PLAIN_START)] == PLAIN_START).all(axis=1) & (sizes[rows] == HEADER + VERTEX * lengths)
    rows, lengths = rows[is_plain], lengths[is_plain]
    view = memoryview(content)
    spans = map(slice, (offsets[rows] + HEADER).tolist(), offsets[rows + 1].tolist())
    return rows, lengths, np.frombuffer(b"".join(map(view.__getitem__, spans)), "<f8").reshape(-1, 2)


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
