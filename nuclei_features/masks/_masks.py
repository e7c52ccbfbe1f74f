"""All the masks of one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from .._digest import digest
from .._jit import kernel

MAX_NUCLEUS_SIZE = 1024


@dataclass(frozen=True, eq=False)
class Masks:
    """Run-length masks, which may overlap. Memory follows the nuclei, not the image or the largest id.

    Attributes
    ----------
    ids : int64 array of shape (n,)
    boxes : int32 array of shape (n, 4)
        Top, left, bottom and right; the last two are exclusive.
    starts : int64 array of shape (n + 1,)
        Nucleus ``i`` owns ``runs[starts[i]:starts[i + 1]]``.
    runs : int16 array of shape (n_runs, 3)
        Row, first column and end column of each run of pixels, from its box's corner.
    """

    ids: np.ndarray
    boxes: np.ndarray
    starts: np.ndarray
    runs: np.ndarray

    @classmethod
    def from_runs(cls, owners: np.ndarray, runs: np.ndarray) -> Self:
        """Group runs, given in image coordinates, by the id that owns each."""
        if (owners[1:] < owners[:-1]).any():
            order = np.argsort(owners, kind="stable")
            owners, runs = owners[order], runs.take(order, axis=0)
        starts = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1], True][: len(owners) + 1])
        ids = owners[starts[:-1]].astype(np.int64)
        boxes, relative = _to_boxes(runs, starts)
        sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        if (sizes > MAX_NUCLEUS_SIZE).any():
            raise ValueError(
                f"nucleus {ids[sizes.argmax()]} is {sizes.max()} px across, but the limit is "
                f"{MAX_NUCLEUS_SIZE}; pass a segmentation of nuclei, not of regions"
            )
        return cls(ids, boxes, starts, relative)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join at least one set of masks, in order."""
        counts = np.concatenate([np.diff(part.starts) for part in parts])
        return cls(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.boxes for part in parts]),
            np.r_[0, np.cumsum(counts)],
            np.concatenate([part.runs for part in parts]),
        )

    def take(self, positions: np.ndarray) -> Self:
        """The masks at `positions`, in that order."""
        counts = self.starts[positions + 1] - self.starts[positions]
        starts = np.r_[0, np.cumsum(counts)]
        runs = _gather(self.runs, self.starts[positions], starts)
        return type(self)(self.ids[positions], self.boxes[positions], starts, runs)

    def shifted(self, x: int, y: int) -> Self:
        return type(self)(self.ids, self.boxes + np.array([y, x, y, x], np.int32), self.starts, self.runs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ids, self.boxes, self.starts, self.runs)  # without what is cached

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes + 4 * self.boxes.nbytes + self.starts.nbytes + self.runs.nbytes

    @cached_property
    def key(self) -> str:
        return digest(self.ids, self.boxes, self.starts, self.runs)

    @cached_property
    def centroids(self) -> np.ndarray:
        """The x and y of each centroid, the first pixel's centre being (0, 0)."""
        return _centroids(self.boxes, self.starts, self.runs)

    @cached_property
    def tree(self) -> KDTree:
        """Of the centroids, for finding neighbours."""
        return KDTree(self.centroids, balanced_tree=False)

    @property
    def areas(self) -> np.ndarray:
        """The number of pixels of each."""
        return np.add.reduceat(self.runs[:, 2] - self.runs[:, 1], self.starts[:-1], dtype=np.int64)

    @cached_property
    def _by_top(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.boxes[:, 0]).astype(np.int32)
        return order, self.boxes[order, 0]

    def within(self, top: int, left: int, bottom: int, right: int) -> Self:
        """The masks whose boxes meet a region."""
        order, tops = self._by_top
        band = order[slice(*np.searchsorted(tops, np.array([top - MAX_NUCLEUS_SIZE, bottom], np.int32)))]
        boxes = self.boxes[band]
        return self.take(band[(boxes[:, 2] > top) & (boxes[:, 3] > left) & (boxes[:, 1] < right)])

    def draw(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region, as uint8: 255 on any nucleus and 0 elsewhere."""
        canvas, shown = (np.zeros((bottom - top, right - left), np.uint8), self.within(top, left, bottom, right))
        _draw(canvas, shown.boxes[:, :2] - (top, left), shown.starts, shown.runs)
        return canvas

    def dense(self, position: int, margin: int = 0) -> np.ndarray:
        """One mask, as a boolean array the size of its box and a margin around it."""
        top, left, bottom, right = self.boxes[position]
        mask = np.zeros((bottom - top + 2 * margin, right - left + 2 * margin), np.uint8)
        paint(mask, self.runs[self.starts[position] : self.starts[position + 1]], margin, margin, 1)
        return mask.view(bool)


@kernel
def paint(canvas: np.ndarray, runs: np.ndarray, top: int, left: int, value: int) -> None:
    """Draw one nucleus's runs with its box's corner at (`top`, `left`), clipped to the canvas."""
    for i in range(len(runs)):
        y = top + runs[i, 0]
        if 0 <= y < canvas.shape[0]:
            for x in range(max(left + runs[i, 1], 0), min(left + runs[i, 2], canvas.shape[1])):
                canvas[y, x] = value


@kernel
def second_moments(runs: np.ndarray) -> tuple[float, float, float]:
    """The variance of x, the variance of y and their covariance over one nucleus's pixels."""
    n = sx = sy = sxx = syy = sxy = 0.0
    for k in range(len(runs)):
        y, x, length = runs[k, 0], (runs[k, 1] + runs[k, 2] - 1) / 2, float(runs[k, 2] - runs[k, 1])
        n, sx, sy = n + length, sx + length * x, sy + length * y
        sxx += length * x * x + length * (length * length - 1) / 12
        syy += length * y * y
        sxy += length * x * y
    return (n * sxx - sx * sx) / n**2, (n * syy - sy * sy) / n**2, (n * sxy - sx * sy) / n**2


@kernel
def _draw(canvas: np.ndarray, corners: np.ndarray, starts: np.ndarray, runs: np.ndarray) -> None:
    for i in range(len(corners)):
        paint(canvas, runs[starts[i] : starts[i + 1]], corners[i, 0], corners[i, 1], 255)


@kernel
def _to_boxes(runs: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.empty((len(starts) - 1, 4), np.int32)
    relative = np.empty((len(runs), 3), np.int16)
    for i in range(len(boxes)):
        top, left, bottom, right = 2**31, 2**31, 0, 0
        for j in range(starts[i], starts[i + 1]):
            top, bottom = min(top, runs[j, 0]), max(bottom, runs[j, 0] + 1)
            left, right = min(left, runs[j, 1]), max(right, runs[j, 2])
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = top, left, bottom, right
        for k in range(starts[i], starts[i + 1]):
            relative[k, 0] = runs[k, 0] - top
            relative[k, 1] = runs[k, 1] - left
            relative[k, 2] = runs[k, 2] - left
    return boxes, relative


@kernel
def _gather(runs: np.ndarray, firsts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    taken = np.empty((starts[-1], 3), np.int16)
    for i in range(len(firsts)):
        for k in range(starts[i + 1] - starts[i]):
            for column in range(3):
                taken[starts[i] + k, column] = runs[firsts[i] + k, column]
    return taken


@kernel
def _centroids(boxes: np.ndarray, starts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    centroids = np.empty((len(boxes), 2))
    for i in range(len(boxes)):
        area, sum_x, sum_y = 0, 0.0, 0.0
        for k in range(starts[i], starts[i + 1]):
            length = runs[k, 2] - runs[k, 1]
            area += length
            sum_x += length * (runs[k, 1] + runs[k, 2] - 1) / 2
            sum_y += length * runs[k, 0]
        centroids[i, 0] = boxes[i, 1] + sum_x / area
        centroids[i, 1] = boxes[i, 0] + sum_y / area
    return centroids
