"""Cutting an image into tiles."""

import math
from itertools import pairwise, product

import numpy as np

from ._pixels import Region

TILE = 768
GRID = 32  # tiles start on multiples of a network's coarsest stride, so that all share one grid of cells


def tiles_of(shape: tuple[int, int], size: int = TILE) -> list[Region]:
    """Top, left, bottom and right of nearly equal tiles that cover the image once."""
    edges = []
    for length in shape:
        cells = math.ceil(length / GRID)
        n_tiles = min(math.ceil(length / size), cells)
        edges.append([min(GRID * (cells * i // n_tiles), length) for i in range(n_tiles + 1)])
    return [(top, left, bottom, right) for (top, bottom), (left, right) in product(*map(pairwise, edges))]


def square_around(point: np.ndarray, side: int) -> Region:
    """The region whose pixel (side // 2, side // 2) is at this whole x and y."""
    left, top = (int(value) - side // 2 for value in point)
    return top, left, top + side, left + side
