"""From masks to polygons that follow the pixels' edges."""

from typing import Any

import numpy as np

from .._extras import require
from .._jit import kernel
from ._masks import Masks


def trace(masks: Masks, position: int) -> list[list[list[list[int]]]]:
    """One mask as the coordinates of a valid GeoJSON MultiPolygon, whose area is its number of pixels."""
    runs = masks.runs[masks.starts[position] : masks.starts[position + 1]]
    top, left = masks.boxes[position, :2].tolist()
    if len(ring := _staircase(runs, top, left)):
        return [[ring.tolist()]]
    shapely: Any = require("shapely", "outlines")
    y, first, end = (runs + np.array([top, left, left])).T
    union = shapely.union_all(shapely.box(first, y, end, y + 1)).simplify(0)
    return [
        [shapely.get_coordinates(ring).astype(int).tolist() for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(shapely.orient_polygons(union))
    ]


@kernel
def _staircase(runs: np.ndarray, top: int, left: int) -> np.ndarray:
    """The usual case, one run a row, each touching the last: down the right side and up the left. Else empty."""
    n = len(runs)
    for k in range(1, n):
        if runs[k, 0] != runs[k - 1, 0] + 1 or runs[k, 1] >= runs[k - 1, 2] or runs[k, 2] <= runs[k - 1, 1]:
            return np.empty((0, 2), np.int64)
    ring, count = np.empty((4 * n + 1, 2), np.int64), 0
    for step in range(2 * n):
        x = left + (runs[step, 2] if step < n else runs[2 * n - 1 - step, 1])
        y, next_y = (step, step + 1) if step < n else (2 * n - step, 2 * n - step - 1)
        if count == 0 or ring[count - 1, 0] != x:
            ring[count, 0], ring[count, 1] = x, top + y
            count += 2
        ring[count - 1, 0], ring[count - 1, 1] = x, top + next_y
    ring[count, 0], ring[count, 1] = ring[0, 0], ring[0, 1]
    return ring[: count + 1]
