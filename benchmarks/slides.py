"""From a tiled slide and its outlines to Parquet, through the command line. Slides are mosaics of CoNSeP."""

import io
import json
import math
import os
import subprocess
import sys
import time
import uuid
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
import tifffile
from common import RESULTS, parser, report
from PIL import Image

import nuclei_features as nf

TILE, CELL = 256, 1024
FOLDER = RESULTS / "slides"
FIT = "import sys, nuclei_features as nf; nf.BTEncoder(verbose=False).fit(nf.read_nuclei(*sys.argv[1:]))"


def jpeg_tiles(source):
    pixels, tiles = source.read(0, 0, CELL, CELL), {}
    for y, x in np.ndindex(CELL // TILE, CELL // TILE):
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


def build(name, n, sources):
    """Write `name`.tif, and its first `n` nuclei as GeoJSON and as GeoParquet."""
    tiles, rings = list(map(jpeg_tiles, sources)), list(map(outlines, sources))
    side, per = math.ceil(math.sqrt(1.01 * n / np.mean(list(map(len, rings))))), CELL // TILE
    stream = (
        tiles[(y // per * side + x // per) % len(tiles)][y % per, x % per]
        for y, x in np.ndindex(side * per, side * per)
    )
    layout = {"shape": (side * CELL, side * CELL, 3), "dtype": "uint8", "tile": (TILE, TILE), "bigtiff": True}
    tifffile.imwrite(
        FOLDER / f"{name}.tif", stream, compression="jpeg", resolution=(4e4, 4e4), resolutionunit=3, **layout
    )

    def placed():
        cells = (rings[i % len(rings)] + np.array([i % side, i // side]) * CELL for i in range(side * side))
        return islice((ring for cell in cells for ring in cell.round(2)), n)

    with (FOLDER / f"{name}.geojson").open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for i, ring in enumerate(placed()):
            geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
            properties = {"objectType": "detection", "measurements": {"Detection probability": 0.9}}
            feature = {"type": "Feature", "id": str(uuid.UUID(int=i)), "geometry": geometry, "properties": properties}
            file.write("," * (i > 0) + json.dumps(feature))
        file.write("]}")
    geo = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"}}})
    schema, remaining = pa.schema({"geometry": pa.binary()}, {"geo": geo}), placed()
    with pq.ParquetWriter(FOLDER / f"{name}.parquet", schema) as writer:
        while batch := list(islice(remaining, 50_000)):
            writer.write_table(pa.table([shapely.to_wkb(shapely.polygons(np.array(batch)))], schema=schema))


def measure(*command):
    """Seconds and peak GiB of a new process."""
    started, process = time.perf_counter(), subprocess.Popen(list(map(str, command)))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def encode(n, encoder, target):
    out = FOLDER / f"out-{uuid.uuid4().hex}"
    command = Path(sys.executable).with_name("nuclei-features")
    seconds, gib = measure(
        command, "encode", FOLDER / f"{n}.tif", FOLDER / f"{n}.geojson", "--encoder", encoder, "--out", out, "--quiet"
    )
    report(f"{n:,} nuclei, nuclei/s", pq.read_metadata(out / f"{n}.parquet").num_rows / seconds, at_least=target)
    report("  peak GiB", gib, at_most=2)
    (out / f"{n}.parquet").unlink()


options = parser(__doc__)
options.add_argument("parts", nargs="+", choices=("build", "manual", "bt", "fit"))
args = options.parse_args()
if "build" in args.parts:
    FOLDER.mkdir(parents=True, exist_ok=True)
    _, test = nf.datasets.load_consep(args.data)
    for n in (100_000, 1_000_000):
        build(n, n, test["nucleus"].array.sources)
    nf.BTEncoder(max_epochs=1, max_samples=2000).fit(test).save(FOLDER / "bt.safetensors")  # as fast as a full fit's
if "manual" in args.parts:
    for n in (100_000, 1_000_000):
        encode(n, "manual", 5000)
if "bt" in args.parts:
    for n in (100_000, 1_000_000):
        encode(n, FOLDER / "bt.safetensors", 1500)
if "fit" in args.parts:  # 20 links to the large slide, which are read and cached as 20 different ones
    (many := FOLDER / "twenty").mkdir(exist_ok=True)
    for i, suffix in ((i, suffix) for i in range(20) for suffix in ("tif", "parquet")):
        (many / f"{i}.{suffix}").unlink(missing_ok=True)
        (many / f"{i}.{suffix}").hardlink_to(FOLDER / f"1000000.{suffix}")
    seconds, gib = measure(sys.executable, "-c", FIT, many, many)
    report(f"BTEncoder().fit on a table of 20 million nuclei, in {seconds:.0f} s, peak GiB", gib, at_most=4)
