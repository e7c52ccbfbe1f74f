"""Small images and slides whose nuclei are known."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile

CORNER = (128, 192)  # x and y of the scanned part of `write_slide_with_bounds`


def write_slide_with_bounds(path, image):
    """A Leica slide of 512 px at 0.25 µm, of which only this image was scanned."""
    height, width = image.shape[:2]
    view = {"sizeX": width, "sizeY": height, "offsetX": CORNER[0], "offsetY": CORNER[1]}
    in_nm = " ".join(f'{name}="{250 * pixels}"' for name, pixels in view.items())
    header = f"""<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection sizeX="128000" sizeY="128000">
    <barcode>AA==</barcode><image>
      <pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels><view {in_nm}/>
      <scanSettings><objectiveSettings><objective>40</objective></objectiveSettings><illuminationSettings>
        <numericalAperture>0.75</numericalAperture>
        <illuminationSource>brightfield</illuminationSource>
      </illuminationSettings></scanSettings>
    </image></collection></scn>"""
    tifffile.imwrite(path, image, tile=(64, 64), metadata=None, description=header, **resolution(0.25))
    return path


def resolution(mpp):
    return {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"}


def write_pyramid(path, levels, mpp=0.25):
    """As an SVS or as an OME-TIFF, by the suffix."""
    is_svs = path.suffix == ".svs"
    with tifffile.TiffWriter(path, ome=not is_svs) as tiff:
        for i, level in enumerate(levels):
            if is_svs:
                options = {"metadata": None, "description": f"Aperio Image Library\n|AppMag = 40|MPP = {mpp}"}
            else:
                options = {"subfiletype": 1} if i else {"subifds": len(levels) - 1, "metadata": {"PhysicalSizeX": mpp}}
            tiff.write(level, tile=(64, 64), photometric="rgb", **options)
    return path


def write_geoparquet(path, table, encoding="WKB"):
    """From a DataFrame or an Arrow table that has a `geometry` column."""
    table = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table)
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": {"encoding": encoding}}}
    pq.write_table(table.replace_schema_metadata({**(table.schema.metadata or {}), b"geo": json.dumps(geo)}), path)
    return path


def ring(left, top, side=10):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side], [left, top]]


def contour(left, top, side=10):
    """The outermost pixels of the same square."""
    return ring(left, top, side - 1)[:4]


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(1, 256, (height, width, 3), np.uint8)
