"""The most active region of a slide, in which grading counts the mitoses."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.utils import check_scalar

from ..images import Image, block_side, pixel_sizes, tissue_blocks
from .points import mitoses_of

CELL = 2  # tissue is counted in squares of so many blocks
FIRST_STEP = 4  # cells between the centres that are tried first
MOST_CENTRES = 2048  # that are refined further
HALVINGS = 26


class Hotspot(NamedTuple):
    """A rectangle in the image's own pixels, counted from the corner of the first.

    Attributes
    ----------
    mitoses : int
    tissue_mm2 : float
        Less than was asked for only if the image has no more.
    left, top, right, bottom : float
    corner : (int, int)
        Where the slide's bounds start, from which QuPath counts.
    """

    mitoses: int
    tissue_mm2: float
    left: float
    top: float
    right: float
    bottom: float
    corner: tuple[int, int] = (0, 0)


def find_hotspot(
    image: Any,
    detections: pd.DataFrame,
    *,
    mm2: float = 2.0,
    threshold: float | None = None,
    mpp: float | None = None,
    override_mpp: bool = False,
) -> Hotspot:
    """Of the upright squares that are centred on tissue and hold `mm2` of it, the one with most mitoses.

    Glass does not count, so a square grows where it meets some, or the image's edge, to which it is then cut.
    An image with no more tissue than that is its own hotspot.

    Parameters
    ----------
    image : array or path
    detections : DataFrame
        That image's, with `x` and `y`. If it has a `probability`, only rows of at least `threshold` count.
    mm2 : float, default=2
    threshold : float, optional
        By default the fitted one, which `predict` noted in the table.
    mpp : float, optional
        µm per pixel, if the image states none. By default the size that `predict` worked with.
    override_mpp : bool, default=False
        Use `mpp` in place of what the image states.
    """
    check_scalar(mm2, "mm2", Real, min_val=0, include_boundaries="neither")
    if mpp is None and "mpp" in detections.attrs:
        mpp, override_mpp = detections.attrs["mpp"], True
    opened = Image(image, mpp=pixel_sizes([image], mpp, override_mpp)[0])
    points = opened.check_inside(mitoses_of(detections, threshold), "detections") + 0.5
    tissue = _Tissue(opened)
    if tissue.mm2 <= mm2:
        width, height = tissue.end.tolist()
        return Hotspot(len(points), tissue.mm2, 0.0, 0.0, width, height, opened.corner)
    centre, reach, count = _most_active(tissue, KDTree(points), mm2)
    (left, top), (right, bottom) = (centre - reach).clip(0).tolist(), np.minimum(centre + reach, tissue.end).tolist()
    return Hotspot(count, float(mm2), left, top, right, bottom, opened.corner)


class _Tissue:
    """The area of an image's tissue in any square. Places and lengths are in its pixels."""

    def __init__(self, image: Image) -> None:
        self.end, self.cell = np.array(image.shape[::-1], float), CELL * block_side(image)
        self._edges = [np.append(np.arange(0, length, self.cell), length) for length in self.end]
        self.cells = np.zeros([len(edges) - 1 for edges in self._edges])
        for centres, areas in tissue_blocks(image):
            np.add.at(self.cells, self._cell_of(centres + 0.5), areas)
        self._sums = np.pad(self.cells.cumsum(axis=0).cumsum(axis=1), (1, 0))
        self.mm2 = float(self._sums[-1, -1])

    def _cell_of(self, places: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple((places // self.cell).astype(int).clip(0, np.subtract(self.cells.shape, 1)).T)

    def covers(self, places: np.ndarray) -> np.ndarray:
        return (self.cells[self._cell_of(places)] > 0) & ((places >= 0) & (places <= self.end)).all(axis=1)

    def spread(self, every: int) -> np.ndarray:
        """The middle of one cell of tissue in each square of `every` cells that has some."""
        cells = np.argwhere(self.cells)
        chosen = cells[np.unique(cells // every, axis=0, return_index=True)[1]]
        return np.minimum((chosen + 0.5) * self.cell, self.end)

    def reaches(self, centres: np.ndarray, mm2: float) -> np.ndarray:
        """Half the side of the square around each centre that holds this much, by bisection."""
        low, high = np.zeros(len(centres)), np.full(len(centres), self.end.max())
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            is_enough = self._within(centres, middle) >= mm2
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return high

    def _within(self, centres: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        def before(*signs: int) -> np.ndarray:
            axes = zip((centres + reaches[:, None] * signs).T, self._edges, strict=True)
            in_cells = [np.interp(along, edges, np.arange(len(edges))) for along, edges in axes]
            return ndimage.map_coordinates(self._sums, in_cells, order=1, mode="nearest")

        return before(1, 1) - before(1, -1) - before(-1, 1) + before(-1, -1)


def _most_active(tissue: _Tissue, points: KDTree, mm2: float) -> tuple[np.ndarray, float, int]:
    """The best square's centre, reach and count, by branch and bound down to a pixel.

    If a centre moves by at most `step` along each axis, its reach changes by no more. So the square that is wider
    by twice the step holds all that such a move could gain.
    """
    step = FIRST_STEP * tissue.cell
    centres, best = tissue.spread(FIRST_STEP), (np.zeros(2), math.inf, -1)
    while len(centres) and step > 0.5:
        reaches = tissue.reaches(centres, mm2)
        counts, bounds = (
            points.query_ball_point(centres, reaches + slack, p=np.inf, return_length=True) for slack in (0, 2 * step)
        )
        counts = np.where(tissue.covers(centres), counts, -1)
        if counts.max() > best[2]:
            ties = np.flatnonzero(counts == counts.max())
            middle = ties[np.abs(centres[ties] - np.median(centres[ties], axis=0)).sum(axis=1).argmin()]
            best = centres[middle], float(reaches[middle]), int(counts[middle])
        hopeful = np.argsort(-(bounds + counts), kind="stable")
        hopeful, step = hopeful[bounds[hopeful] > best[2]][:MOST_CENTRES], step / 2
        centres = (centres[hopeful, None] + step * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])).reshape(-1, 2)
    return best
