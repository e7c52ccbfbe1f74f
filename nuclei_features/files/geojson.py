"""Reading the GeoJSON of QuPath and StarDist."""

from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from .json_stream import open_json
from .outlines import Outline

OLD_TYPES = {
    "PathAnnotationObject": "annotation",
    "PathCellObject": "cell",
    "PathDetectionObject": "detection",
    "PathRootObject": "root",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
}
REGION_TYPES = ("annotation", "root", "tile", "tmaCore", "tma_core")


class Feature(NamedTuple):
    geometry: dict[str, Any]  # the nucleus's, for a cell that has one
    id: Any
    label: Any
    object_type: str | None


def read_features(path: Path) -> Iterator[Feature]:
    """The objects of a FeatureCollection, a list of features, or features one after another."""
    with open_json(path) as stream:
        if not stream.peek():
            raise ValueError("it is empty")
        while start := stream.peek():
            if start == "[":
                for _ in stream.items():
                    yield from _unpack(stream.value())
                continue
            others, is_collection = {}, False
            for key in stream.members():
                if key != "features":
                    others[key] = stream.value()
                    continue
                is_collection = True
                for _ in stream.items():
                    yield from _unpack(stream.value())
            if not is_collection:
                yield from _unpack(others)


def _unpack(feature: Any) -> Iterator[Feature]:
    if not isinstance(feature, dict) or not ("geometry" in feature or "coordinates" in feature):
        raise ValueError(f"it is neither GeoJSON nor HoVer-Net's JSON: {str(feature)[:60]} is not a feature")
    properties = feature.get("properties") or {}
    own_id = feature.get("id", properties.get("id"))
    object_type = properties.get("objectType") or properties.get("object_type")
    if old_type := OLD_TYPES.get(str(own_id)):
        own_id, object_type = None, object_type or old_type
    label = properties.get("classification")
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names", ())) or None
    geometry = feature.get("nucleusGeometry") or feature.get("geometry", feature) or {}
    yield Feature(geometry, own_id, label, OLD_TYPES.get(object_type or "", object_type))
    for child in properties.get("childObjects") or ():
        yield from _unpack(child)


def read_outlines(path: Path) -> Iterator[Outline]:
    for feature in read_features(path):
        yield Outline(_rings(feature.geometry), feature.id, feature.label, feature.object_type in REGION_TYPES)


def _rings(geometry: dict[str, Any]) -> list[Any]:
    match geometry.get("type"):
        case "Polygon":
            return [flatten(ring) for ring in geometry["coordinates"]]
        case "MultiPolygon":
            return [flatten(ring) for polygon in geometry["coordinates"] for ring in polygon]
        case "GeometryCollection":
            return [ring for part in geometry["geometries"] for ring in _rings(part)]
    return []


def flatten(ring: list[list[float]]) -> Any:
    """x, y, x, y, … without the lists, whose number would keep the garbage collector busy."""
    flat = list(chain.from_iterable(ring))
    if len(flat) != 2 * len(ring):  # a third coordinate is an elevation
        flat = [value for x, y, *_ in ring for value in (x, y)]
    return array("d", flat)
