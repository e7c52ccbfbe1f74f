"""Slides of any size, as mosaics of small segmented images."""

import io
import json
import math
import uuid
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
import tifffile
from PIL import Image

TILE = 256


def jpeg_tiles(source, cell):
    pixels, tiles = source.read(0, 0, cell, cell), {}
    for y, x in np.ndindex(cell // TILE, cell // TILE):
        buffer = io.BytesIO()
        Image.fromarray(pixels[y * TILE :, x * TILE :][:TILE, :TILE]).save(buffer, "JPEG", quality=80)
        tiles[y, x] = buffer.getvalue()
    return tiles


def outlines(source):
    """32 vertices each, as StarDist gives."""
    rings = []
    for i, box in enumerate(source.masks.boxes):
        hull = shapely.MultiPoint(np.argwhere(source.masks.dense(i))[:, ::-1] + box[1::-1] + 0.5).convex_hull
        points = shapely.line_interpolate_point(hull.buffer(0.5).exterior, np.arange(33) % 32 / 32, normalized=True)
        rings.append(shapely.get_coordinates(points))
    return np.array(rings)


def cell_of(sources):
    return TILE * math.ceil(max(sources[0].shape) / TILE)


def write_slide(path, side, sources):
    """A tiled TIFF at 40×, of `side` × `side` images of one size."""
    cell = cell_of(sources)
    tiles, per = [jpeg_tiles(source, cell) for source in sources], cell // TILE
    stream = (
        tiles[(y // per * side + x // per) % len(tiles)][y % per, x % per]
        for y, x in np.ndindex(side * per, side * per)
    )
    layout = {"shape": (side * cell, side * cell, 3), "dtype": "uint8", "tile": (TILE, TILE), "bigtiff": True}
    tifffile.imwrite(path, stream, compression="jpeg", resolution=(4e4, 4e4), resolutionunit=3, **layout)


def write_mosaic(stem, n, sources):
    """Write `stem`.tif from images of one size, and its first `n` nuclei as GeoJSON and as GeoParquet."""
    cell, rings = cell_of(sources), list(map(outlines, sources))
    side = math.ceil(math.sqrt(1.01 * n / np.mean(list(map(len, rings)))))
    write_slide(stem.with_suffix(".tif"), side, sources)

    def placed():
        cells = (rings[i % len(rings)] + np.array([i % side, i // side]) * cell for i in range(side * side))
        return islice((ring for own in cells for ring in own.round(2)), n)

    with stem.with_suffix(".geojson").open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for i, ring in enumerate(placed()):
            geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
            properties = {"objectType": "detection", "measurements": {"Detection probability": 0.9}}
            feature = {"type": "Feature", "id": str(uuid.UUID(int=i)), "geometry": geometry, "properties": properties}
            file.write("," * (i > 0) + json.dumps(feature))
        file.write("]}")
    geo = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"}}})
    schema, remaining = pa.schema({"geometry": pa.binary()}, {"geo": geo}), placed()
    with pq.ParquetWriter(stem.with_suffix(".parquet"), schema) as writer:
        while batch := list(islice(remaining, 50_000)):
            writer.write_table(pa.table([shapely.to_wkb(shapely.polygons(np.array(batch)))], schema=schema))
