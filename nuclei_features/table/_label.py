"""Giving nuclei the classes that were marked in QuPath."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .._extras import require
from .._jit import kernel
from ..files.errors import reading
from ..files.formats import TABLE_SUFFIXES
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
    conflicts, and the annotations that match no nucleus.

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
            labels[rows] = labels_from(files[source.name], source, origin)[array.positions[rows]]
    return nuclei.assign(label=labels)


def labels_from(paths: list[Path], source: Source, origin: str | None = None) -> np.ndarray:
    """The label of each of an image's nuclei, or None."""
    masks = source.masks
    points, point_labels, regions, region_labels, unclassified = _read(paths, source.image, origin)
    codes, classes = pd.factorize(np.array(point_labels + region_labels, object))
    point_codes, region_codes = codes[: len(points)], codes[len(points) :]
    found, empty = _from_regions(regions, region_codes, masks)
    hits = _nuclei_at(points, masks)
    marked = pd.Series(point_codes[hits >= 0]).groupby(hits[hits >= 0]).agg(["min", "max"])
    found[marked.index.to_numpy()] = np.where(marked["min"] == marked["max"], marked["min"], CONFLICT)

    missed = [*points[hits < 0], *(np.array(regions[i].bounds[:2]) for i in empty)]
    for what, places in (
        ("annotations match no nucleus", missed),
        ("nuclei have conflicting classes and stay unlabelled", masks.centroids[found == CONFLICT]),
    ):
        if len(places):
            where = first_few([f"({x:.0f}, {y:.0f})" for x, y in places[:100]])
            warnings.warn(f"{', '.join(map(str, paths))}: {len(places)} {what}, at {where}", stacklevel=3)
    if unclassified and not len(codes):
        warnings.warn(f"{', '.join(map(str, paths))}: none of its {unclassified} objects has a class", stacklevel=3)
    return np.array([*classes, None, None], object)[found]


def _read(
    paths: list[Path], image: Image, origin: str | None
) -> tuple[np.ndarray, list[Any], list[Any], list[Any], int]:
    """Points and regions with their classes, counted from a pixel's corner; and the number that have no class."""
    shapely = require("shapely", "outlines")
    points, point_labels, regions, region_labels, unclassified = [], [], [], [], 0
    shift = np.array(offset(image.corner, origin, "bounds"))
    for path in paths:
        if path.suffix.lower() in TABLE_SUFFIXES:
            table = image.locate(find_points(path, [image.name])[image.name], origin).reindex(
                columns=["x", "y", "type"]
            )
            marked = table.dropna()
            points.extend(marked[["x", "y"]].to_numpy() + 0.5)
            point_labels.extend(marked["type"])
            unclassified += len(table) - len(marked)
            continue
        with reading(path):
            features = list(read_features(path))
            marks = [feature for feature in features if feature.label is not None and feature.role != Role.SPOT]
            unclassified += len(features) - len(marks)
            plane = min((feature.plane for feature in marks), default=0)
            for feature in (mark for mark in marks if mark.plane == plane):
                own, area = points_of(feature.geometry), _area(feature.geometry)
                if not area.is_empty and feature.role in (Role.NUCLEUS, Role.CELL):
                    own = [area.point_on_surface().coords[0][:2]]
                elif not area.is_empty:
                    regions.append(shapely.transform(shapely.make_valid(area), lambda places: places + shift))
                    region_labels.append(feature.label)
                points.extend(shift + point for point in own)
                point_labels.extend([feature.label] * len(own))
    return np.reshape(points, (-1, 2)), point_labels, regions, region_labels, unclassified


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
    candidates = KDTree(masks.centroids).query(points - 0.5, np.arange(min(CANDIDATES, len(masks))) + 1)[1]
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
