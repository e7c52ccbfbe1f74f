"""From masks to polygons that follow the pixels' edges."""

from typing import Any

import numpy as np

from .._extras import require
from .._jit import kernel
from ._masks import Masks


def trace(masks: Masks, position: int) -> list[list[list[list[int]]]]:
    """One mask as the coordinates of a valid GeoJSON MultiPolygon, whose area is its number of pixels."""
    runs = masks.runs[masks.starts[position] : masks.starts[position + 1]]
    if len(ring := _only_ring(runs, masks.boxes[position])):
        return [[ring.tolist()]]
    shapely: Any = require("shapely", "outlines")
    top, left = masks.boxes[position, :2].tolist()
    y, first, end = (runs + np.array([top, left, left])).T
    union = shapely.union_all(shapely.box(first, y, end, y + 1)).simplify(0)
    return [
        [shapely.get_coordinates(ring).astype(int).tolist() for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(shapely.orient_polygons(union))
    ]


@kernel
def _only_ring(runs: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The outline of a mask that is one piece without holes, by a walk along it. For any other mask it is empty."""
    top, left, bottom, right = box
    inside = np.zeros((bottom - top + 2, right - left + 2), np.bool_)  # the corner (x, y) is between [y] and [y + 1]
    for row, first, end in runs:
        inside[row + 1, first + 1 : end + 1] = True
    ring, count, runs_passed = np.empty((4 * len(runs) + 1, 2), np.int64), 0, 0
    start_x, start_y = np.int64(runs[0, 2]), np.int64(runs[0, 0])
    x, y, dx, dy = start_x, start_y, 1, 0  # clockwise, having come along the top of the first run
    while True:
        ahead_right = inside[y + (1 + dy + dx) // 2, x + (1 + dx - dy) // 2]
        ahead_left = inside[y + (1 + dy - dx) // 2, x + (1 + dx + dy) // 2]
        if ahead_left and not ahead_right:  # two pixels that touch at a corner only
            return ring[:0]
        if ahead_left or not ahead_right:
            dx, dy = (dy, -dx) if ahead_left else (-dy, dx)
            ring[count, 0], ring[count, 1] = left + x, top + y
            count += 1
        runs_passed += dy == 1
        x, y = x + dx, y + dy
        if x == start_x and y == start_y:
            ring[count] = ring[0]
            # Each step down passes the end of a run. A hole or a second piece has ends that this ring does not pass.
            return ring[: count + 1] if runs_passed == len(runs) else ring[:0]
