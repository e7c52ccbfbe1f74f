"""What the families of `MorphologyEncoder` share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..views.tiles import Tile


class Region(NamedTuple):
    """A tile's pixels and nuclei, as kernels take them. The boxes count from the corner of `pixels`."""

    pixels: np.ndarray
    boxes: np.ndarray
    starts: np.ndarray
    runs: np.ndarray


@dataclass
class Specimen:
    """A tile at its image's own pixel size. Its pixels are read once, and only if a family asks for them."""

    tile: Tile
    mpp: float
    margin_um: float

    @cached_property
    def bounds(self) -> tuple[int, int, int, int]:
        """Of the nuclei with their margin, but never beyond the image."""
        top, left, bottom, right = self.tile.bounds(math.ceil(self.margin_um / self.mpp))
        height, width = self.tile.source.shape
        return max(top, 0), max(left, 0), min(bottom, height), min(right, width)

    @cached_property
    def region(self) -> Region:
        masks, (top, left, _, _) = self.tile.masks, self.bounds
        pixels = self.tile.source.read(*self.bounds)
        return Region(pixels, masks.boxes - np.array([top, left, top, left]), masks.starts, masks.runs)


class Family(Protocol):
    """Measurements that belong together. Each family is a record of all the constants that they depend on."""

    @property
    def names(self) -> list[str]: ...

    @property
    def margin_um(self) -> float:
        """How far beyond a nucleus it reads pixels."""

    def measure(self, specimen: Specimen) -> np.ndarray:
        """A row for each nucleus of the tile, and a column for each name."""
