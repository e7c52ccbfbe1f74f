"""Detections on their way to MIDOG, to QuPath and into a count."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ..export import classification, write_features
from ..files.atomic import atomic_write
from ..images import check_mpp
from ._hotspot import Hotspot
from .points import mitoses_of, threshold_of

NAMES = {True: "mitotic figure", False: "non-mitotic figure"}


def write_submission(
    detections: pd.DataFrame, path: str | Path, *, mpp: float | None = None, threshold: float | None = None
) -> None:
    """Write one image's detections as the MIDOG challenge takes them, in mm.

    Points below `threshold` are named "non-mitotic figure". It and `mpp` are by default what `predict` noted.
    """
    mm = _noted(detections, "mpp", check_mpp(mpp)) / 1000
    points = [
        {"point": [x * mm, y * mm, 0], "probability": probability, "name": name}
        for x, y, probability, name in _rows(detections, threshold)
    ]
    content = {"type": "Multiple points", "version": {"major": 1, "minor": 0}, "points": points}
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(content, allow_nan=False))


def write_qupath_points(detections: pd.DataFrame, path: str | Path, *, threshold: float | None = None) -> None:
    """Write one image's detections as classified points in GeoJSON, each with its probability.

    On a slide that states bounds they count from those, as QuPath does, by the `corner` that `predict` noted.
    """
    left, top = detections.attrs.get("corner", (0, 0))
    features = (
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [x - left + 0.5, y - top + 0.5]},  # from a pixel's corner
            "properties": {
                "objectType": "annotation",
                "classification": classification(name),
                "measurements": {"probability": probability},
            },
        }
        for x, y, probability, name in _rows(detections, threshold)
    )
    write_features(Path(path), features)


def write_qupath_hotspot(hotspot: Hotspot, path: str | Path) -> None:
    """Write what `find_hotspot` gave as a rectangular annotation in GeoJSON, with its count and area."""
    x, y = hotspot.corner
    left, top, right, bottom = hotspot.left - x, hotspot.top - y, hotspot.right - x, hotspot.bottom - y
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    properties = {
        "objectType": "annotation",
        "name": f"Hotspot: {hotspot.mitoses} in {hotspot.tissue_mm2:.3g} mm²",
        "classification": classification("hotspot"),
        "measurements": {"mitoses": hotspot.mitoses, "tissue_mm2": hotspot.tissue_mm2},
    }
    geometry = {"type": "Polygon", "coordinates": [ring]}
    write_features(Path(path), [{"type": "Feature", "geometry": geometry, "properties": properties}])


def mitoses_per_2mm2(
    detections: pd.DataFrame, *, tissue_mm2: float | None = None, threshold: float | None = None
) -> float:
    """The mean count in 2 mm² of one image's tissue, glass left out; NaN if it has no tissue.

    Grading counts in a slide's most active region instead, which `find_hotspot` gives.
    """
    area = _noted(detections, "tissue_mm2", tissue_mm2)
    return 2 * len(mitoses_of(detections, threshold)) / area if area > 0 else float("nan")


def _rows(detections: pd.DataFrame, threshold: float | None) -> list[tuple[float, float, float, str]]:
    cut = threshold_of(detections, threshold)
    return [(x, y, p, NAMES[p >= cut]) for x, y, p in detections[["x", "y", "probability"]].to_numpy(float).tolist()]


def _noted(detections: pd.DataFrame, name: str, given: Any) -> float:
    if given is None and name not in detections.attrs:
        raise ValueError(f"the table does not come from predict, so its {name} is unknown; pass {name}=")
    return float(detections.attrs[name] if given is None else given)
