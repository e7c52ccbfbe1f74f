"""Giving nuclei the classes that were marked in QuPath."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .._extras import require
from .._jit import kernel
from .._labels import of_one_kind
from ..files.errors import reading
from ..files.formats import RECORDS, TABLE_SUFFIXES
from ..files.frame import check_origin, offset
from ..files.geojson import points_of, polygons_of, read_features
from ..files.names import first_few
from ..files.pairing import annotation_files
from ..files.points import find_points
from ..files.properties import Role
from ..images import Image
from ..masks import Masks
from ._input import as_nuclei
from ._source import Source

MAX_MISS = 4.0  # px between a point and the nucleus that it marks
CANDIDATES = 8
NONE, CONFLICT = -1, -2


def label_nuclei(nuclei: pd.DataFrame, annotations: str | Path, *, origin: str | None = None) -> pd.DataFrame:
    """A copy of the table with a `label` column, from classified objects in QuPath's GeoJSON, or from points.

    A point labels the nucleus that it lies in, or within 4 px of; a cell or detection, the nucleus at its
    centre; a region, each nucleus whose centroid it holds. Points and cells win over regions, and a region
    over one that encloses it. Where classes conflict otherwise, the label stays missing. Warnings name the
    conflicts, and the annotations that match no nucleus. A detection that `classify` predicted, and that comes back
    from QuPath with its class unchanged, is no label.

    Parameters
    ----------
    nuclei : DataFrame
    annotations : path
        A folder of files named after the images, or one file. Images without a file stay unlabelled.
        A table of points has `x`, `y`, `type` or `class`, and perhaps `image`.
    origin : {"bounds", "slide"}, optional
        Where the annotations count from; see `read_nuclei`.
    """
    check_origin(origin)
    array = as_nuclei(nuclei)
    files = annotation_files([source.name for source in array.sources], annotations)
    labels = np.full(len(array), None, object)
    for source, rows in array.by_source():
        if source.name in files:
            own, notes = labels_from(files[source.name], source, origin)
            labels[rows] = own[array.positions[rows]]
            for note in notes:
                warnings.warn(note, stacklevel=2)
    return nuclei.assign(label=of_one_kind(labels))


def labels_from(paths: list[Path], source: Source, origin: str | None = None) -> tuple[np.ndarray, list[str]]:
    """The label of each of an image's nuclei, or None; and notes on the annotations that gave none."""
    masks = source.masks
    clicked, drawn, unclassified = _read(paths, source.image, origin)
    points, regions = np.reshape([mark.place for mark in clicked], (-1, 2)), [mark.place for mark in drawn]
    codes, classes = pd.factorize(of_one_kind(np.array([mark.label for mark in clicked + drawn], object)))
    point_codes, region_codes = codes[: len(points)], codes[len(points) :]
    found, empty = _from_regions(regions, region_codes, masks)
    hits = _nuclei_at(points, masks)
    marked, marks = hits[hits >= 0], point_codes[hits >= 0]
    found[marked] = marks
    found[marked[found[marked] != marks]] = CONFLICT  # where another point's class has replaced this one's

    notes, missed = [], [*points[hits < 0], *(np.array(regions[i].bounds[:2]) for i in empty)]
    for what, places in (
        ("annotations match no nucleus", missed),
        ("nuclei have conflicting classes and stay unlabelled", masks.centroids[found == CONFLICT]),
    ):
        if len(places):
            where = first_few([f"({x:.0f}, {y:.0f})" for x, y in places[:100]])
            notes.append(f"{len(places)} {what}, at {where}")
    if unclassified and not len(codes):
        notes.append(f"none of its {unclassified} objects has a class (one that classify predicted does not count)")
    return np.array([*classes, None, None], object)[found], [f"{', '.join(map(str, paths))}: {note}" for note in notes]


class _Mark(NamedTuple):
    """A point's x and y, or a region, counted from the corner of the image's first pixel."""

    place: Any
    label: Any
    plane: int = 0


def _read(paths: list[Path], image: Image, origin: str | None) -> tuple[list[_Mark], list[_Mark], int]:
    """The classified points and regions of the first plane, and the number of objects without a class."""
    marks: list[_Mark] = []
    for path in paths:
        with reading(path):
            marks += (_table_marks if path.suffix.lower() in TABLE_SUFFIXES else _geojson_marks)(path, image, origin)
    classified = [mark for mark in marks if mark.label is not None]
    plane = min((mark.plane for mark in classified), default=0)
    kept = [mark for mark in classified if mark.plane == plane]
    points = [mark for mark in kept if isinstance(mark.place, np.ndarray)]
    return points, [mark for mark in kept if not isinstance(mark.place, np.ndarray)], len(marks) - len(classified)


def _table_marks(path: Path, image: Image, origin: str | None) -> Iterator[_Mark]:
    for points in find_points(path, [image.name]).values():
        table = image.locate(points, origin).reindex(columns=["x", "y", "type"])
        for place, label in zip(table[["x", "y"]].to_numpy() + 0.5, table["type"], strict=True):
            yield _Mark(place, None if pd.isna(label) else label)


def _geojson_marks(path: Path, image: Image, origin: str | None) -> Iterator[_Mark]:
    shapely, shift = require("shapely", "outlines"), np.array(offset(image.corner, origin, "bounds"), float)
    is_our_output = (path.parent / RECORDS).exists()  # whose predictions are what the caller asks for
    for geometry, _, label, role, plane, is_prediction in read_features(path):
        if label is None or (is_prediction and not is_our_output) or role == Role.SPOT:
            yield _Mark(None, None)
        elif (area := _area(geometry)).is_empty:
            yield from (_Mark(shift + point, label, plane) for point in points_of(geometry))
        elif role in (Role.NUCLEUS, Role.CELL):
            yield _Mark(shift + area.point_on_surface().coords[0][:2], label, plane)
        else:
            yield _Mark(shapely.transform(shapely.make_valid(area), lambda places: places + shift), label, plane)


def _area(geometry: dict[str, Any]) -> Any:
    shapely = require("shapely", "outlines")
    return shapely.MultiPolygon([(outer, holes) for outer, *holes in polygons_of(geometry) if len(outer) > 2])


def _from_regions(regions: list[Any], codes: np.ndarray, masks: Masks) -> tuple[np.ndarray, list[int]]:
    """Each nucleus's class, and the regions that hold no nucleus."""
    shapely = require("shapely", "outlines")
    found, owners, empty = np.full(len(masks), NONE), np.full(len(masks), -1), []
    centres = masks.centroids + 0.5  # QuPath's (0, 0) is the first pixel's corner
    order = np.argsort(centres[:, 0])
    xs = centres[order, 0]
    for i in np.argsort([region.area for region in regions], kind="stable"):
        left, top, right, bottom = regions[i].bounds
        near = order[slice(*np.searchsorted(xs, [left, right]))]
        near = near[(centres[near, 1] >= top) & (centres[near, 1] <= bottom)]
        inside = near[shapely.intersects_xy(regions[i], *centres[near].T)]
        if not len(inside):
            empty.append(i)
        for smaller in np.unique(owners[inside]):
            own = inside[owners[inside] == smaller]
            if smaller < 0:
                found[own], owners[own] = codes[i], i
            elif codes[smaller] != codes[i] and not _encloses(regions[i], regions[smaller]):
                found[own] = CONFLICT
    return found, empty


def _encloses(larger: Any, smaller: Any) -> bool:
    return larger.area > 1.1 * smaller.area and larger.intersection(smaller).area >= 0.99 * smaller.area


def _nuclei_at(points: np.ndarray, masks: Masks) -> np.ndarray:
    """The nucleus that each point marks, or -1. Of several that hold it, the one whose centroid is nearest."""
    tree = KDTree(masks.centroids, balanced_tree=False, compact_nodes=False)  # quick to build, for few queries
    candidates = tree.query(points - 0.5, np.arange(min(CANDIDATES, len(masks))) + 1)[1]
    gaps = _gaps(points, candidates, masks.boxes, masks.starts, masks.runs)
    return np.where(gaps.min(axis=1) <= MAX_MISS, candidates[np.arange(len(points)), gaps.argmin(axis=1)], -1)


@kernel
def _gaps(
    points: np.ndarray, candidates: np.ndarray, boxes: np.ndarray, starts: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    gaps = np.full(candidates.shape, np.inf)
    for i, j in np.ndindex(candidates.shape):
        nucleus = candidates[i, j]
        x, y = points[i, 0] - boxes[nucleus, 1], points[i, 1] - boxes[nucleus, 0]
        for row, first, end in runs[starts[nucleus] : starts[nucleus + 1]]:
            gaps[i, j] = min(gaps[i, j], np.hypot(max(first - x, x - end, 0), max(row - y, y - row - 1, 0)))
    return gaps
