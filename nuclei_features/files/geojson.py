"""Reading the objects of GeoJSON, as QuPath, StarDist, InstanSeg, CellViT and HoVer-NeXt write it."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import json_stream
from .errors import TooLarge
from .json_stream import JsonStream, json_streams
from .properties import CLASS_FIELDS, ID_FIELDS, Role, class_and_role, find_field, is_our_prediction, role_of

OTHER_FORMATS = {"annotations": "COCO", "images": "COCO", "shapes": "LabelMe"}
PLANES_A_TIME = 2**20
SEQUENCES = (list, np.ndarray)


class Feature(NamedTuple):
    geometry: dict[str, Any]  # the nucleus's, for a cell that has one
    id: Any
    label: Any
    role: Role
    plane: int
    is_prediction: bool


def read_features(path: Path) -> Iterator[Feature]:
    """The objects of a FeatureCollection, a list of features, or features one after another."""
    is_empty = True
    for stream in json_streams(path):
        while start := stream.peek():
            is_empty = False
            for feature in _each(stream) if start == "[" else _top_level(stream):
                yield from _unpack(feature)
    if is_empty:
        raise ValueError("it is empty, or holds no GeoJSON")


def _each(stream: JsonStream) -> Iterator[Any]:
    for _ in stream.items():
        yield _object(stream)


def _top_level(stream: JsonStream) -> Iterator[Any]:
    others: dict[str, Any] = {}
    is_collection = False
    for key in stream.members():
        if key == "features":
            is_collection = True
            yield from _each(stream)
        elif key in OTHER_FORMATS and not is_collection and "type" not in others:
            raise ValueError(f"it is {OTHER_FORMATS[key]}'s JSON, a format that is not supported; export GeoJSON")
        else:
            others[key] = _member(stream, key)
    if not is_collection and others:
        yield others


def _object(stream: JsonStream) -> Any:
    """Whole if it is small. One that holds all the nuclei of a class is read a part at a time, into arrays."""
    try:
        return stream.value(json_stream.CHUNK)
    except TooLarge:
        return {key: _member(stream, key) for key in stream.members()}


def _member(stream: JsonStream, key: str) -> Any:
    if key == "coordinates":
        return _coordinates(stream)
    if key in ("childObjects", "geometries"):
        return list(_each(stream))
    return _object(stream) if key in ("geometry", "nucleusGeometry", "properties") else stream.value()


def _coordinates(stream: JsonStream) -> Any:
    try:
        return _packed(stream.value(json_stream.CHUNK))
    except TooLarge:
        return _packed([_coordinates(stream) for _ in stream.items()])


def _packed(nested: Any) -> Any:
    """With each list of vertices as an array."""
    if not isinstance(nested, list) or (levels := depth(nested)) < 2:
        return nested
    return np.array(nested, float) if levels == 2 else [_packed(part) for part in nested]


def depth(nested: Any) -> int:
    """How many brackets open before the first number: 1 for a vertex, 2 for a ring, 3 for a polygon. 0 if empty."""
    levels = 0
    while isinstance(nested, SEQUENCES):
        if not len(nested):
            return 0
        nested, levels = nested[0], levels + 1
    return levels


def _unpack(feature: Any, is_in_a_cell: bool = False) -> Iterator[Feature]:
    if not isinstance(feature, dict) or not ("geometry" in feature or "coordinates" in feature):
        raise ValueError(f"it is not GeoJSON, nor HoVer-Net's or CellViT's JSON: {str(feature)[:60]} is not a feature")
    properties = feature.get("properties") or {}
    own_id, role = feature.get("id"), role_of(properties.get("objectType") or properties.get("object_type"))
    if isinstance(own_id, str) and own_id.endswith("Object") and role_of(own_id) != Role.UNSTATED:
        own_id, role = None, role_of(own_id)  # before 0.3, QuPath wrote the kind as the id
    if own_id is None:
        own_id = _property(properties, ID_FIELDS)
    if nucleus := feature.get("nucleusGeometry"):
        role = Role.NUCLEUS
    stated = properties.get("classification") or _property(properties, CLASS_FIELDS)
    label, role = class_and_role(stated, Role.SPOT if is_in_a_cell else role)
    geometry = nucleus or feature.get("geometry", feature) or {}
    plane = geometry.get("plane")
    plane = plane.get("t", 0) * PLANES_A_TIME + plane.get("z", 0) if plane else 0
    yield Feature(geometry, own_id, label, role, plane, is_our_prediction(label, properties.get("measurements")))
    for child in properties.get("childObjects") or ():
        yield from _unpack(child, is_in_a_cell or bool(nucleus))


def _property(properties: dict[str, Any], wanted: tuple[str, ...]) -> Any:
    return properties.get(_find_field(tuple(properties), wanted))


_find_field = lru_cache(64)(find_field)  # the objects of a file mostly have the same properties


def polygons_of(geometry: dict[str, Any]) -> list[Any]:
    """Each polygon as a list of rings. The brackets are counted, since some converters write a pair too few."""
    if (kind := geometry.get("type")) == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in polygons_of(part)]
    if kind not in ("Polygon", "MultiPolygon"):
        return []
    coordinates = list(filter(len, geometry["coordinates"]))
    match depth(coordinates):
        case 2:
            return [[coordinates]]
        case 3:
            return [coordinates] if kind == "Polygon" else [[ring] for ring in coordinates]
        case 0 | 4:
            return coordinates
    raise ValueError(f"a {kind} has the coordinates {str(coordinates)[:60]}, which are no rings of x and y")


def points_of(geometry: dict[str, Any]) -> list[Any]:
    """The x and y of a Point or of each point of a MultiPoint."""
    if geometry.get("type") not in ("Point", "MultiPoint"):
        return []
    coordinates = geometry["coordinates"]
    return [point[:2] for point in ([coordinates] if depth(coordinates) == 1 else coordinates) if len(point)]
