"""Walking over nuclei so that each part of each image is read once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..images import TOLERANCE
from ..masks import Masks
from ..table import NucleiArray, Source
from .resample import at_pixel_size

TILE_SIZE = 1024
PATCH_SIZE = 256
STORED_TILE = 4096  # the side of the largest tiles that files are commonly stored in


@dataclass(frozen=True)
class Tile:
    """Nuclei that lie close together: their source at the working pixel size, their rows and their masks."""

    source: Source
    rows: np.ndarray
    masks: Masks

    def bounds(self, margin: int) -> tuple[int, int, int, int]:
        """Top, left, bottom and right of a region that holds every box with this margin."""
        top, left = (self.masks.boxes[:, :2].min(axis=0) - margin).tolist()
        bottom, right = (self.masks.boxes[:, 2:].max(axis=0) + margin).tolist()
        return top, left, bottom, right


@dataclass(frozen=True)
class Tiling:
    """How to walk over nuclei: the pixel size, the tolerance within which an image has it, and a tile's side."""

    mpp: float | None
    tolerance: float
    size: int

    def tiles(self, nuclei: NucleiArray) -> Iterator[Tile]:
        return iter_tiles(nuclei, self.mpp, self.size, tolerance=self.tolerance)


def iter_tiles(
    nuclei: NucleiArray,
    mpp: float | None,
    size: int = TILE_SIZE,
    *,
    pyramid: bool = False,
    tolerance: float = TOLERANCE,
) -> Iterator[Tile]:
    """Every row once, a source at a time."""
    for source, rows in nuclei.by_source():
        yield from _split(at_pixel_size(source, mpp, pyramid, tolerance=tolerance), rows, nuclei.positions[rows], size)


def sample_tiles(
    nuclei: NucleiArray,
    mpp: float | None,
    n: int | None,
    random: np.random.Generator,
    size: int = TILE_SIZE,
    *,
    pyramid: bool = False,
    tolerance: float = TOLERANCE,
) -> Iterator[Tile]:
    """At most `n` rows, each source giving its share.

    They are drawn as whole patches of tissue, which keeps neighbours together and reads little of a slide.
    """
    if n is None or n >= len(nuclei):
        yield from iter_tiles(nuclei, mpp, size, pyramid=pyramid, tolerance=tolerance)
        return
    for source, rows in _sample(nuclei, n, random):
        yield from _split(
            at_pixel_size(source, mpp, pyramid, tolerance=tolerance), rows, nuclei.positions[rows], 2 * PATCH_SIZE
        )


def sample_rows(
    nuclei: NucleiArray, known: np.ndarray, quotas: tuple[int, int], random: np.random.Generator
) -> np.ndarray:
    """The numbers of at most so many rows that are `known`, and so many others, drawn as `sample_tiles` draws them."""
    groups = np.flatnonzero(known), np.flatnonzero(~known)
    return np.sort(
        np.concatenate([rows[some_rows(nuclei[rows], n, random)] for rows, n in zip(groups, quotas, strict=True)])
    )


def some_rows(nuclei: NucleiArray, n: int | None, random: np.random.Generator) -> np.ndarray:
    """The numbers of at most `n` rows, drawn as `sample_tiles` draws them."""
    if n is None or n >= len(nuclei):
        return np.arange(len(nuclei))
    return np.concatenate([np.empty(0, np.int64), *(rows for _, rows in _sample(nuclei, n, random))])


def _sample(nuclei: NucleiArray, n: int, random: np.random.Generator) -> Iterator[tuple[Source, np.ndarray]]:
    seen = int(random.integers(len(nuclei)))
    for source, rows in nuclei.by_source():
        share = (seen + len(rows)) * n // len(nuclei) - seen * n // len(nuclei)
        seen += len(rows)
        if share:
            cells = _cells(source.masks, nuclei.positions[rows], PATCH_SIZE)
            yield source, rows[np.argsort(random.permutation(cells.max() + 1)[cells], kind="stable")[:share]]


def _cells(masks: Masks, positions: np.ndarray, size: int) -> np.ndarray:
    column, row = (masks.centroids[positions] // size).astype(np.int64).T
    return row * (column.max() + 1) + column


def _split(source: Source, rows: np.ndarray, positions: np.ndarray, size: int) -> Iterator[Tile]:
    masks = source.masks
    if len(masks) == len(rows) == 1:  # a crop, of which there may be millions
        yield Tile(source, rows, masks)
        return
    cells = _cells(masks, positions, size)
    order = np.argsort(cells, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
    # One stored tile is finished before the next, which a walk along whole rows would decode again for each.
    stored = _cells(masks, positions[[group[0] for group in groups]], STORED_TILE)
    for group in (groups[i] for i in np.argsort(stored, kind="stable")):
        yield Tile(source, rows[group], masks.take(positions[group]))


def median_size(tiles: list[Tile]) -> float:
    """The median side, in pixels, of a square with the area of a nucleus's box."""
    boxes = np.concatenate([tile.masks.boxes for tile in tiles])
    return float(np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))))
