"""Pixels that can be read a region at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

from ._pixel_size import plausible

Region = tuple[int, int, int, int]  # top, left, bottom and right; the last two are exclusive


class Pixels(Protocol):
    """One grid of values, in memory or in a file."""

    shape: tuple[int, ...]
    nbytes: int

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region that lies inside the grid."""


@dataclass(frozen=True)
class Picture:
    """An opened colour image: its levels as 8-bit RGB, the finest first, and what its header says."""

    levels: list[Pixels]
    stated_mpp: float | None = None
    magnification: float | None = None
    bounds: Region | None = None  # the scanned part of a slide
    is_scanned: Callable[[int, int], bool] | None = None  # at x, y; None if all of it is
    is_decoded: bool = True  # so that its file is not read again

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels[0].shape

    @property
    def mpp(self) -> float | None:
        return plausible(self.stated_mpp)

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.levels)

    def downsample(self, level: int) -> float:
        """The side of a level's pixel, in the finest one's. Scanners round a level's shape, but not this factor."""
        full, own = np.array(self.shape[:2]), np.array(self.levels[level].shape[:2])
        factor = float(full.sum() / own.sum())
        return round(factor) if (abs(full / max(round(factor), 1) - own) <= 1).all() else factor


def paste_chunks(
    chunk_at: Callable[[int, int], np.ndarray | None], size: tuple[int, int], target: np.ndarray, top: int, left: int
) -> None:
    """Fill a region whose corner is (`top`, `left`) from a grid of chunks, each asked for by its own corner."""
    bottom, right = top + target.shape[0], left + target.shape[1]
    for y, x in product(range(top - top % size[0], bottom, size[0]), range(left - left % size[1], right, size[1])):
        if (chunk := chunk_at(y, x)) is not None:
            part = chunk[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
            target[max(y - top, 0) :, max(x - left, 0) :][: part.shape[0], : part.shape[1]] = part


def read_mirrored(
    read: Callable[..., np.ndarray], shape: tuple[int, ...], top: int, left: int, bottom: int, right: int
) -> np.ndarray:
    """Read any region. Beyond the edge the image is mirrored, the edge pixel included."""
    if top >= 0 and left >= 0 and bottom <= shape[0] and right <= shape[1]:
        return np.require(read(int(top), int(left), int(bottom), int(right)), requirements=["C", "W"])
    rows, columns = mirror(top, bottom, shape[0]), mirror(left, right, shape[1])
    y, x = int(rows.min()), int(columns.min())
    region = read(y, x, int(rows.max()) + 1, int(columns.max()) + 1)
    result = np.empty((len(rows), len(columns), *region.shape[2:]), region.dtype)
    # Gathering is slow, so the part inside the image is copied as one slice.
    inner_rows, own_rows, beyond_rows = _inside(rows, top)
    inner_columns, own_columns, beyond_columns = _inside(columns, left)
    result[inner_rows, inner_columns] = region[own_rows, own_columns]
    result[beyond_rows, inner_columns] = region[rows[beyond_rows] - y, own_columns]
    result[:, beyond_columns] = region[:, columns[beyond_columns] - x][rows - y]
    return result


def _inside(indices: np.ndarray, start: int) -> tuple[slice, slice, np.ndarray]:
    """Where the indices that mirroring left alone lie in the result and in what was read; and where the others lie."""
    has_stayed = indices == np.arange(start, start + len(indices))
    first, count = int(has_stayed.argmax()), int(has_stayed.sum())
    own = int(indices[first] - indices.min())
    return slice(first, first + count), slice(own, own + count), np.flatnonzero(~has_stayed)


def mirror(start: int, stop: int, length: int) -> np.ndarray:
    """The indices from `start` to `stop`, folded into an axis of this length."""
    indices = np.arange(start, stop) % (2 * length)
    return np.minimum(indices, 2 * length - 1 - indices)
