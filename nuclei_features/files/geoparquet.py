"""Reading GeoParquet with WKB geometries."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._extras import require
from .outlines import BATCH_SIZE, Outline

ID_COLUMNS = ("id", "object_id", "cell_id", "__index_level_0__")
TYPE_COLUMNS = ("type", "classification", "class", "class_name")


def read_outlines(path: Path) -> Iterator[Outline]:
    parquet, shapely = require("pyarrow.parquet", "parquet"), require("shapely", "outlines")
    with parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        if b"geo" not in (schema.metadata or {}):
            raise ValueError("it is Parquet but not GeoParquet: it has no 'geo' metadata")
        geo = json.loads(schema.metadata[b"geo"])
        geometry = geo["primary_column"]
        if (encoding := geo["columns"][geometry]["encoding"]) != "WKB":
            raise ValueError(f"its geometry is encoded as {encoding!r}; save it with geometry_encoding='WKB'")
        extra = [next((name for name in names if name in schema.names), None) for names in (ID_COLUMNS, TYPE_COLUMNS)]
        for batch in file.iter_batches(BATCH_SIZE, columns=[geometry, *filter(None, extra)]):
            ids, types = (batch[name].to_pylist() if name else [None] * len(batch) for name in extra)
            shapes = shapely.from_wkb(batch[geometry].to_numpy(zero_copy_only=False), on_invalid="fix")
            parts, part_owners = shapely.get_parts(shapes, return_index=True)
            rings, ring_owners = shapely.get_rings(parts, return_index=True)
            vertices, ends = (shapely.get_coordinates(rings), np.cumsum(shapely.get_num_coordinates(rings)).tolist())
            outlines = [
                Outline([], i, t.get("name") if isinstance(t, dict) else t) for i, t in zip(ids, types, strict=True)
            ]
            for owner, start, end in zip(part_owners[ring_owners].tolist(), [0, *ends], ends, strict=False):
                outlines[owner].rings.append(vertices[start:end])
            yield from outlines
