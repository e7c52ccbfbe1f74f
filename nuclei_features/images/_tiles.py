"""Cutting an image into tiles."""

from itertools import pairwise, product

Region = tuple[int, int, int, int]

TILE = 768
GRID = 32  # tiles start on multiples of the coarsest stride, so that all share one grid of cells


def tiles_of(shape: tuple[int, int], size: int = TILE) -> list[Region]:
    """Top, left, bottom and right of nearly equal tiles that cover the image once."""
    edges = []
    for length in shape:
        cells, n_tiles = -(-length // GRID), -(-length // size)
        edges.append([min(GRID * (cells * i // n_tiles), length) for i in range(n_tiles + 1)])
    return [(top, left, bottom, right) for (top, bottom), (left, right) in product(*map(pairwise, edges))]
