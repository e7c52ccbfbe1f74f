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
from ..files.geojson import read_features
from ..files.pairing import annotation_files
from ..masks import Masks
from ._input import as_nuclei
from ._read import first_few

MAX_MISS = 4.0  # px between a point and the nucleus that it marks
CANDIDATES = 8
NONE, CONFLICT = -1, -2


def label_nuclei(nuclei: pd.DataFrame, annotations: str | Path) -> pd.DataFrame:
    """A copy of the table with a `label` column, from classified objects in QuPath's GeoJSON.

    A point labels the nucleus that it lies in, or within 4 px of; a cell or detection, the nucleus at its
    centre; a region, each nucleus whose centroid it holds. Points and cells win over regions, and a region
    over one that encloses it. Where classes conflict otherwise, the label stays missing. Warnings name the
    conflicts, and the annotations that match no nucleus.

    Parameters
    ----------
    nuclei : DataFrame
    annotations : path
        A folder of files named after the images, or one file. Images without a file stay unlabelled.
    """
    array = as_nuclei(nuclei)
    files = annotation_files([source.name for source in array.sources], annotations)
    labels = np.full(len(array), None, object)
    for source, rows in array.by_source():
        if source.name in files:
            labels[rows] = labels_from(files[source.name], source.masks)[array.positions[rows]]
    return nuclei.assign(label=labels)


def labels_from(paths: list[Path], masks: Masks) -> np.ndarray:
    """The label of each of an image's nuclei, or None."""
    points, point_labels, regions, region_labels, unclassified = _read(paths)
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


def _read(paths: list[Path]) -> tuple[np.ndarray, list[Any], list[Any], list[Any], int]:
    shapely = require("shapely", "outlines")
    points, point_labels, regions, region_labels, unclassified = [], [], [], [], 0
    for path in paths:
        with reading(path):
            for feature in read_features(path):
                if feature.label is None or not feature.geometry:
                    unclassified += 1
                    continue
                shape = shapely.geometry.shape(feature.geometry)
                if feature.object_type in ("cell", "detection") and not shape.geom_type.endswith("Point"):
                    shape = shape.point_on_surface()
                if shape.geom_type.endswith("Point"):
                    own = shapely.get_coordinates(shape).tolist()
                    points.extend(own)
                    point_labels.extend([feature.label] * len(own))
                elif not shape.is_empty:
                    regions.append(shapely.make_valid(shape))
                    region_labels.append(feature.label)
    return np.reshape(points, (-1, 2)), point_labels, regions, region_labels, unclassified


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
