"""Telling a box or a loop that was drawn around nuclei from a nucleus."""

import numpy as np

from .._jit import kernel
from ._masks import Masks

BAND = 64  # px; masks are sorted by their band of rows, and then from left to right
LARGER = 2  # an enclosure's area, at the least, over that of what it holds
MUCH_LARGER = 16
SPECK = 0.25  # of the median area; a smaller outline is a slip of the pen, and makes no region of its nucleus


def are_enclosures(masks: Masks, may_be: np.ndarray) -> np.ndarray:
    """Whether each mask holds two much smaller ones; or one, if it is a rectangle or dwarfs it."""
    if not may_be.any():
        return may_be
    areas, boxes = masks.areas, masks.boxes.astype(np.int64)
    median = np.quantile(areas, 0.5, method="lower")
    candidates = np.flatnonzero(may_be & (areas >= LARGER * median))
    found = np.zeros(len(masks), bool)
    if len(candidates):
        keys = (boxes[:, 0] // BAND << 32) + boxes[:, 1]
        order = np.argsort(keys)
        order = order[areas[order] >= SPECK * median]
        found[candidates] = _enclose(candidates, keys[order], order, areas, boxes, masks.starts, masks.runs)
    return found


@kernel
def _enclose(
    candidates: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
    areas: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    runs: np.ndarray,
) -> np.ndarray:
    found = np.zeros(len(candidates), np.bool_)
    for k, i in enumerate(candidates):
        top, left, bottom, right = boxes[i]
        is_rectangle, held = areas[i] == (bottom - top) * (right - left), 0
        for band in range(top // BAND, bottom // BAND + 1):
            first, end = np.searchsorted(keys, (band << 32) + left), np.searchsorted(keys, (band << 32) + right)
            for j in order[first:end]:
                is_within = boxes[j, 0] >= top and boxes[j, 2] <= bottom and boxes[j, 3] <= right
                y, x = (boxes[j, 0] + boxes[j, 2]) // 2 - top, (boxes[j, 1] + boxes[j, 3]) // 2 - left
                if is_within and LARGER * areas[j] <= areas[i] and _holds(runs[starts[i] : starts[i + 1]], y, x):
                    held += 2 if is_rectangle or MUCH_LARGER * areas[j] <= areas[i] else 1
        found[k] = held >= 2
    return found


@kernel
def _holds(runs: np.ndarray, y: int, x: int) -> bool:
    return bool(((runs[:, 0] == y) & (runs[:, 1] <= x) & (x < runs[:, 2])).any())
