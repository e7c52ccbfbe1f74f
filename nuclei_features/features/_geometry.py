"""The family "shape": size and form in µm, as scikit-image's `regionprops` defines them."""

import numpy as np

from .._jit import inline_kernel, kernel
from .._records import record
from ._canvas import at
from ._distance import painted
from ._family import Specimen
from ._shape import principal_variances

NAMES = (
    *("area_um2", "perimeter_um", "major_axis_um", "minor_axis_um", "max_feret_um", "min_feret_um"),
    *("solidity", "eccentricity", "circularity"),
)


@record("shape_family")
class Shape:
    margin_um = 0.0

    @property
    def names(self) -> list[str]:
        return list(NAMES)

    def measure(self, specimen: Specimen) -> np.ndarray:
        masks = specimen.tile.masks
        return _measure(masks.boxes, masks.starts, masks.runs, specimen.mpp)


@kernel
def _measure(boxes: np.ndarray, starts: np.ndarray, all_runs: np.ndarray, mpp: float) -> np.ndarray:
    features = np.empty((len(boxes), len(NAMES)), np.float32)
    for i in range(len(boxes)):
        runs, row = all_runs[starts[i] : starts[i + 1]], features[i]
        height, width = boxes[i, 2] - boxes[i, 0], boxes[i, 3] - boxes[i, 1]
        area, perimeter = _area_and_perimeter(painted(runs, height, width, 1, 1, 0), width + 2)
        major, minor = principal_variances(runs)
        firsts, lasts = _row_ends(runs, height, width)
        convex_area = _fill_hull(_hull(firsts, lasts), firsts, lasts)
        longest, narrowest = _ferets(_hull(firsts, lasts))
        row[0], row[1] = area * mpp * mpp, perimeter * mpp
        row[2], row[3] = 4 * np.sqrt(major) * mpp, 4 * np.sqrt(minor) * mpp
        row[4], row[5] = longest * mpp, narrowest * mpp
        row[6] = area / convex_area
        row[7] = np.sqrt(1 - minor / major) if major else 0.0
        row[8] = min(4 * np.pi * area / (perimeter * perimeter), 1.0)
    return features


@kernel
def _area_and_perimeter(mask: np.ndarray, stride: int) -> tuple[int, float]:
    """By Crofton's formula: from how often lines in four directions leave the mask. Diagonal lines lie closer."""
    area = upright = diagonal = 0
    for i in range(len(mask) - stride - 1):
        inside, below = mask[i], i + stride
        area += inside
        upright += inside * (2 - mask[at(i + 1)] - mask[at(below)])
        diagonal += inside * (2 - mask[at(below - 1)] - mask[at(below + 1)])
    return area, np.pi / 4 * (upright + diagonal / np.sqrt(2.0))


@kernel
def _row_ends(runs: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and last column of each row. In an empty row the first comes after the last."""
    firsts, lasts = np.full(height, width, np.int64), np.full(height, -1, np.int64)
    for k in range(len(runs)):
        y = runs[k, 0]
        firsts[y], lasts[y] = min(firsts[y], runs[k, 1]), max(lasts[y], runs[k, 2] - 1)
    return firsts, lasts


@kernel
def _hull(firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """The convex hull of the midpoints of the pixels' sides, as y and x in half pixels, which keeps it exact.

    It runs down the left side and up the right, and ends on its first corner.
    """
    height = len(firsts)
    corners, n = np.empty((6 * height + 1, 2), np.int64), 0
    for down in (1, -1):
        start = n
        for k in range(height):
            y = k if down == 1 else height - 1 - k
            if firsts[y] <= lasts[y]:
                x = firsts[y] if down == 1 else lasts[y]
                n = _extend(corners, start, n, 2 * y - down, 2 * x, down)
                n = _extend(corners, start, n, 2 * y, 2 * x - down, down)
                n = _extend(corners, start, n, 2 * y + down, 2 * x, down)
    corners[n, 0], corners[n, 1] = corners[0, 0], corners[0, 1]
    return corners[: n + 1]


@inline_kernel
def _extend(corners: np.ndarray, start: int, n: int, y: int, x: int, down: int) -> int:
    """Add a point to the side that begins at `start`, and drop the corners that it leaves inside."""
    if n > start and corners[n - 1, 0] == y:  # two rows meet here, and only the outer point counts
        if down * x >= down * corners[n - 1, 1]:
            return n
        n -= 1
    while n > start + 1 and _turn(corners, n - 2, y, x) <= 0:
        n -= 1
    corners[n, 0], corners[n, 1] = y, x
    return n + 1


@inline_kernel
def _turn(corners: np.ndarray, edge: int, y: int, x: int) -> int:
    """How far a point lies inside of an edge, times the edge's length."""
    from_y, from_x = corners[edge, 0], corners[edge, 1]
    return (corners[edge + 1, 0] - from_y) * (x - from_x) - (corners[edge + 1, 1] - from_x) * (y - from_y)


@kernel
def _fill_hull(corners: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> int:
    """Widen each row to the pixels whose centres lie in or on the hull, and count them."""
    for edge in range(len(corners) - 1):
        from_y, from_x, to_y, to_x = corners[edge, 0], corners[edge, 1], corners[edge + 1, 0], corners[edge + 1, 1]
        for y in range((min(from_y, to_y) + 1) // 2, max(from_y, to_y) // 2 + 1):
            x = (from_x * (to_y - 2 * y) + to_x * (2 * y - from_y)) / (2 * (to_y - from_y))
            if to_y > from_y:
                firsts[y] = np.ceil(x)
            else:
                lasts[y] = np.floor(x)
    return lasts.sum() - firsts.sum() + len(firsts)


@kernel
def _ferets(corners: np.ndarray) -> tuple[float, float]:
    """In pixels: the greatest distance between corners, and the least width, which lies across one of the edges."""
    longest, narrowest = 0, np.inf
    for edge in range(len(corners) - 1):
        widest = 0
        for other in range(len(corners) - 1):
            longest = max(longest, _squared_distance(corners, edge, other))
            widest = max(widest, _turn(corners, edge, corners[other, 0], corners[other, 1]))
        if widest:  # where the two sides meet in one corner, the edge between them has no length
            narrowest = min(narrowest, widest / np.sqrt(_squared_distance(corners, edge, edge + 1)))
    return np.sqrt(longest) / 2, narrowest / 2


@inline_kernel
def _squared_distance(corners: np.ndarray, first: int, second: int) -> int:
    down, across = corners[first, 0] - corners[second, 0], corners[first, 1] - corners[second, 1]
    return down * down + across * across
