"""Back to QuPath."""

import colorsys
import gzip
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._labels import class_name
from ..files.atomic import atomic_write
from ..files.formats import JSON_SUFFIXES
from ..files.frame import check_origin, offset
from ..masks import Masks, trace
from ..table import as_nuclei
from ._columns import aligned
from ._inputs import spare_inputs


def write_geojson(
    nuclei: pd.DataFrame, path: str | Path, *, classes: Any = None, measurements: Any = None, origin: str | None = None
) -> None:
    """Write nuclei as QuPath detections, whose outlines follow the edges of their pixels.

    Each has the id that its segmentation gave it: its `object_id`, such as QuPath's UUID, or else its `id`.

    Parameters
    ----------
    nuclei : DataFrame
    path : path
        A `.geojson`, `.json` or `.geojson.gz` file for the nuclei of one image. Any other path is a folder,
        which gets `<image>.geojson` for each image.
    classes : str or array of shape (n_nuclei,), optional
        A column's name, or the values. Missing ones leave a nucleus unclassified.
    measurements : list of str, DataFrame or array, optional
        Names of columns, or numbers for each nucleus. Those that are not finite are left out.
    origin : {"bounds", "slide"}, optional
        Where to count from on a slide that states bounds; see `read_nuclei`. By default from those, as QuPath does.
    """
    check_origin(origin)
    path, array = Path(path).expanduser(), as_nuclei(nuclei)
    if isinstance(measurements, list) and all(isinstance(name, str) for name in measurements):
        measurements = {name: aligned(nuclei, name, "measurements")[name] for name in measurements} or None
    labels = (
        np.full(len(array), None)
        if classes is None
        else aligned(nuclei, classes, "classes").iloc[:, 0].to_numpy(object)
    )
    values = (
        pd.DataFrame(index=range(len(array))) if measurements is None else aligned(nuclei, measurements, "measurements")
    )
    if text := list(values.select_dtypes(exclude=["number", "bool"])):
        raise ValueError(f"measurements must be numbers, but {text} are not")
    names = [source.name for source in array.sources]
    is_file = path.suffix.lower() in JSON_SUFFIXES
    if is_file and len(names) > 1:
        raise ValueError(f"the table has {len(names)} images, but {path} can hold one; pass a folder instead")
    if not is_file and (len(set(names)) < len(names) or any(Path(name).name != name for name in names)):
        raise ValueError("the images' names are not distinct file names; write each image to a file that you name")
    targets = {name: path if is_file else path / f"{name}.geojson" for name in names}
    spare_inputs(array, targets.values())
    if not is_file:
        path.mkdir(parents=True, exist_ok=True)
    elif not names:
        write_features(path, [])
    stated = (
        nuclei["object_id"].to_numpy(object)
        if "object_id" in getattr(nuclei, "columns", ())
        else np.full(len(array), None)
    )
    for source, rows in array.by_source():
        x, y = offset(source.image.corner, origin, "bounds")
        masks = source.masks.shifted(-x, -y)
        write_features(
            targets[source.name], _features(masks, array.positions[rows], stated[rows], labels[rows], values.iloc[rows])
        )


def write_features(path: Path, features: Iterable[dict[str, Any]]) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, allow_nan=False).encode
    with atomic_write(path) as temporary, opener(temporary, "wt", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        file.writelines(("," if i else "") + "\n" + encode(feature) for i, feature in enumerate(features))
        file.write("\n]}\n")


def _features(
    masks: Masks, positions: np.ndarray, stated_ids: np.ndarray, labels: np.ndarray, values: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    codes, classes = pd.factorize(labels)
    classifications, names = [classification(label) for label in classes], list(values.columns)
    ids = np.where(pd.isna(stated_ids), masks.ids[positions].astype(object), stated_ids)
    for position, own_id, code, numbers in zip(
        positions.tolist(), ids, codes.tolist(), values.to_numpy(float, na_value=np.nan), strict=True
    ):
        properties: dict[str, Any] = {"objectType": "detection"}
        if code >= 0:
            properties["classification"] = classifications[code]
        if names:
            pairs = zip(names, numbers.tolist(), strict=True)
            properties["measurements"] = {name: number for name, number in pairs if math.isfinite(number)}
        parts = trace(masks, position)
        kind, coordinates = ("Polygon", parts[0]) if len(parts) == 1 else ("MultiPolygon", parts)
        geometry = {"type": kind, "coordinates": coordinates}
        yield {
            "type": "Feature",
            "id": own_id if isinstance(own_id, int) else str(own_id),
            "geometry": geometry,
            "properties": properties,
        }


def classification(label: Any) -> dict[str, Any]:
    """The colour comes from the name, so that a class looks the same on every slide. Numbers in turn differ well."""
    name = class_name(label)
    hue = (int(name) if name.isdecimal() and len(name) < 9 else zlib.crc32(name.encode())) * 0.618034 % 1
    return {"name": name, "color": [round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.85, 0.9)]}
