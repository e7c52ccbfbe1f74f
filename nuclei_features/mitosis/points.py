"""The points that the detector is given, and gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..images import one_each, sizes_for


def noted_sizes(mpp: Any, detections: Sequence[pd.DataFrame]) -> list[Any]:
    """As `sizes_for`, with what `predict` noted in each table where none is given."""
    return [size or own.attrs.get("mpp") for size, own in zip(sizes_for(mpp, len(detections)), detections, strict=True)]


def as_points(points: Any, name: str) -> np.ndarray:
    """x, y of shape (n, 2), from such an array or from a table with those columns."""
    array = np.asarray(points[["x", "y"]] if isinstance(points, pd.DataFrame) else points, float)
    if array.size and (array.ndim != 2 or array.shape[1] != 2):
        raise ValueError(f"{name} has shape {array.shape}, but must be (n, 2): x, y of each point")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has a missing or infinite coordinate")
    return array.reshape(-1, 2)


def threshold_of(detections: pd.DataFrame, threshold: float | None) -> float:
    """The one that is given, or else the one that `predict` noted."""
    return detections.attrs.get("threshold", 0) if threshold is None else threshold


def mitoses_of(detections: pd.DataFrame, threshold: float | None) -> np.ndarray:
    """x, y of the rows that count. In a table without probabilities, such as a pathologist's own, all do."""
    points = as_points(detections, "detections")
    if "probability" not in detections:
        return points
    return points[detections["probability"].to_numpy(float) >= threshold_of(detections, threshold)]


def points_for(points: Sequence[Any] | None, n_images: int, name: str) -> list[np.ndarray | None]:
    """Each image's points, or None where it has no annotation."""
    entries = [None] * n_images if points is None else one_each(points, n_images, name)
    return [None if entry is None else as_points(entry, f"{name}[{i}]") for i, entry in enumerate(entries)]
