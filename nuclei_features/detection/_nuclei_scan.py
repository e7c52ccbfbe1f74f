"""Running the nuclei network over an image, tile by tile. Places and lengths are in the network's pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.spatial import KDTree

from .._threads import map_threads
from ..images import GRID, Region, Resampled, tiles_of, tissue_mask, tissue_tiles
from ..nn import NucleiNetwork, Runtime, as_batch
from ..views.grid import region_seen
from ._nuclei_shapes import N_RAYS, REACH, find_shapes

TILE = 2048
NEIGHBOURHOOD = 192  # how far around given points the other nuclei are found
NO_POINTS = np.empty((0, 2))


class Found(NamedTuple):
    """Some nuclei. `given` is the number of the point that each was drawn at, or -1."""

    given: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    probabilities: np.ndarray  # of each type

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(field[rows] for field in self))


class _View(NamedTuple):
    """A tile answers for the nuclei that are centred in `own`, and is shown all that they depend on."""

    own: Region
    corner: np.ndarray  # the x and y of the first of `pixels`
    pixels: np.ndarray
    tissue: np.ndarray  # whether each block of `own` is


@dataclass(frozen=True)
class NucleiScanner:
    """The network at work on one image. With `points`, it draws a nucleus at each, and finds only those nearby."""

    network: NucleiNetwork
    runtime: Runtime
    scaled: Resampled
    points: np.ndarray | None = None

    def tiles(self, size: int = TILE) -> list[Region]:
        """The regions that may hold a nucleus."""
        tiles = tiles_of(self.scaled.shape, size)
        if self.points is None:
            return list(tissue_tiles(self.scaled, tiles))
        around = (_around(self.points, NEIGHBOURHOOD, tile) for tile in tiles)
        return [region for region in around if region is not None]

    def scan(self, tiles: Sequence[Region]) -> Iterator[Found]:
        """The nuclei of each tile. The next tiles are read while the network runs."""
        for view in map_threads(self._read, tiles, min(torch.get_num_threads(), 2, len(tiles) or 1)):
            yield self.nothing() if view is None else self._find(view)

    def nothing(self) -> Found:
        n_types = len(self.network.type_names)
        return Found(np.empty(0, int), NO_POINTS, np.empty((0, N_RAYS), np.float32), np.empty((0, n_types), np.float32))

    def _read(self, own: Region) -> _View | None:
        tissue, (height, width) = self.network.tissue, self.scaled.shape
        reach = max(tissue.reach, tissue.backbone.reach + self.network.decoder.reach + REACH)
        top, left, bottom, right = region_seen(own, reach, tissue.backbone.strides[-1], (height, width))
        pixels = self.scaled.read(top, left, bottom, right)
        is_tissue = tissue_mask(pixels[own[0] - top : own[2] - top, own[1] - left : own[3] - left])
        if self.points is None and not is_tissue.any():
            return None
        # Glass beyond the edge, as in training: a mirror would make a whole nucleus of every half, and twins.
        inner = pixels[max(-top, 0) : height - top, max(-left, 0) : width - left]
        rims = (max(-top, 0), max(bottom - height, 0)), (max(-left, 0), max(right - width, 0)), (0, 0)
        return _View(own, np.array([left, top]), np.pad(inner, rims, constant_values=255), is_tissue)

    def _find(self, view: _View) -> Found:
        network, points = self.runtime.prepared(self.network), NO_POINTS if self.points is None else self.points
        maps, stages = self.runtime.infer(network, as_batch(view.pixels[None]))
        height, width = view.pixels.shape[:2]
        shown = np.flatnonzero(_within(points - view.corner, (0, 0, height, width)))
        centres, radii = find_shapes(maps[0].contiguous().cpu().numpy(), points[shown] - view.corner)
        given = np.r_[shown, np.full(len(centres) - len(shown), -1)]

        # A given point belongs to the tile that holds it, wherever its nucleus is centred.
        places = np.vstack([points[shown], centres[len(shown) :] + view.corner])
        kept = np.flatnonzero(_within(places, view.own))
        columns, rows = ((places[kept] + 0.5 - view.own[1::-1]) // GRID).astype(int).T
        is_wanted = view.tissue[rows, columns]
        if self.points is not None:
            is_wanted &= KDTree(points[shown]).query(places[kept], p=np.inf)[0] < NEIGHBOURHOOD - GRID
        kept = kept[is_wanted | (given[kept] >= 0)]

        at = torch.from_numpy(centres[kept]).float()
        logits = Runtime(self.runtime.device).infer(
            partial(network.type_logits, stages), torch.zeros(len(kept), dtype=torch.long), at
        )
        return Found(given[kept], centres[kept] + view.corner, radii[kept], logits.softmax(dim=1).cpu().numpy())


def _within(points: np.ndarray, region: Region) -> np.ndarray:
    return ((points + 0.5 >= region[1::-1]) & (points + 0.5 < region[:1:-1])).all(axis=1)


def _around(points: np.ndarray, margin: int, tile: Region) -> Region | None:
    """The whole blocks of a tile that lie in the box around the points near it."""
    top, left, bottom, right = tile
    near = points[_within(points, (top - margin, left - margin, bottom + margin, right + margin))][:, ::-1]
    if not len(near):
        return None
    first = np.maximum((near.min(axis=0) - margin) // GRID * GRID, tile[:2]).astype(int)
    last = np.minimum((near.max(axis=0) + margin) // GRID * GRID + GRID, tile[2:]).astype(int)
    return (*first.tolist(), *last.tolist()) if (first < last).all() else None
