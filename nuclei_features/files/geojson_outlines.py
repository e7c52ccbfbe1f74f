"""From GeoJSON's objects to one outline for each nucleus."""

from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .geojson import Feature, polygons_of, read_features
from .outlines import Outline, Outlines, are_apart, batched
from .properties import Role


def read_outlines(path: Path) -> Outlines:
    return Outlines(batched(_outlines(read_features(path))), origin="bounds")


def _outlines(features: Iterator[Feature]) -> Iterator[Outline]:
    """A file that is nothing but one drawn MultiPolygon for each class, as CellViT's, has a nucleus in each part."""
    by_class: dict[Any, Feature] = {}
    for feature in features:
        is_a_class = feature.geometry.get("type") == "MultiPolygon" and feature.role == Role.DRAWN
        if not is_a_class or feature.label is None or feature.label in by_class:
            for own in chain(by_class.values(), [feature], features):
                yield from _nuclei(own, is_a_class=False)
            return
        by_class[feature.label] = feature
    for feature in by_class.values():
        yield from _nuclei(feature, is_a_class=True)


def _nuclei(feature: Feature, is_a_class: bool) -> list[Outline]:
    geometry, own_id, label, role, plane, _ = feature
    polygons = polygons_of(geometry)
    if len(polygons) == 1 and not is_a_class:
        return [Outline(list(map(flatten, polygons[0])), own_id, label, role, plane)]
    polygons = [list(map(flatten, polygon)) for polygon in polygons]
    if polygons and (is_a_class or are_apart(np.array([_box(rings[0]) for rings in polygons]), role)):
        return [Outline(rings, None, label, role, plane) for rings in polygons]  # the id is the whole object's
    return [Outline(list(chain.from_iterable(polygons)), own_id, label, role, plane)]


def _box(ring: Any) -> tuple[float, ...]:
    return min(ring[::2]), min(ring[1::2]), max(ring[::2]), max(ring[1::2])


def flatten(ring: Any) -> Any:
    """x, y, x, y, … without the lists, whose number would keep the garbage collector busy."""
    if isinstance(ring, np.ndarray):
        return ring[:, :2].ravel()
    flat = list(chain.from_iterable(ring))
    if len(flat) != 2 * len(ring):  # a third coordinate is an elevation
        flat = [value for x, y, *_ in ring for value in (x, y)]
    return array("d", flat)
