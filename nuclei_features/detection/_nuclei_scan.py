"""Running the nuclei network over an image, tile by tile. Places and lengths are in the network's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.spatial import KDTree

from ..images import GRID, Region, Resampled, tiles_of, tissue_mask, tissue_tiles
from ..nn import NucleiNetwork, Runtime, as_bytes
from ..views.grid import region_seen
from ._glass import read_on_glass
from ._nuclei_shapes import N_RAYS, REACH, find_shapes

TILE, TILE_IN_FLOATS = 2048, 1280  # maps of floats take four times the memory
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


@dataclass(frozen=True)
class NucleiScanner:
    """The network at work on one image. With `points`, it draws a nucleus at each, and finds only those nearby."""

    network: NucleiNetwork  # as the runtime has prepared it
    runtime: Runtime
    scaled: Resampled
    points: np.ndarray | None = None

    def tiles(self) -> list[Region]:
        """The regions that may hold a nucleus."""
        tiles = tiles_of(self.scaled.shape, TILE if self.runtime.has_int8 else TILE_IN_FLOATS)
        if self.points is None:
            return list(tissue_tiles(self.scaled, tiles))
        around = (_around(self.points, NEIGHBOURHOOD, tile) for tile in tiles)
        return [region for region in around if region is not None]

    def nothing(self) -> Found:
        n_types = len(self.network.type_names)
        return Found(np.empty(0, int), NO_POINTS, np.empty((0, N_RAYS), np.float32), np.empty((0, n_types), np.float32))

    def find(self, own: Region) -> Found:
        """The nuclei that are centred in a tile. The network is shown all that they depend on."""
        tissue = self.network.tissue
        reach = max(tissue.reach, tissue.backbone.reach + self.network.decoder.reach + REACH)
        top, left, bottom, right = region_seen(own, reach, tissue.backbone.strides[-1], self.scaled.shape)
        pixels = read_on_glass(self.scaled, top, left, bottom, right)
        is_tissue = tissue_mask(pixels[own[0] - top : own[2] - top, own[1] - left : own[3] - left])
        if self.points is None and not is_tissue.any():
            return self.nothing()

        maps, stages = self.runtime.infer(self.network, as_bytes(pixels[None]))
        points, corner = NO_POINTS if self.points is None else self.points, np.array([left, top])
        shown = np.flatnonzero(_within(points, (top, left, bottom, right)))
        centres, radii = find_shapes(maps[0].cpu().numpy(), points[shown] - corner)
        given = np.r_[shown, np.full(len(centres) - len(shown), -1)]

        # A given point belongs to the tile that holds it, wherever its nucleus is centred.
        places = np.vstack([points[shown], centres[len(shown) :] + corner])
        kept = np.flatnonzero(_within(places, own))
        columns, rows = ((places[kept] + 0.5 - own[1::-1]) // GRID).astype(int).T
        is_wanted = is_tissue[rows, columns]
        if self.points is not None:
            is_wanted &= KDTree(points[shown]).query(places[kept], p=np.inf)[0] < NEIGHBOURHOOD - GRID
        kept = kept[is_wanted | (given[kept] >= 0)]

        at = torch.from_numpy(centres[kept]).float()
        logits = Runtime(self.runtime.device).infer(
            partial(self.network.type_logits, stages), torch.zeros(len(kept), dtype=torch.long), at
        )
        return Found(given[kept], centres[kept] + corner, radii[kept], logits.softmax(dim=1).cpu().numpy())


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
