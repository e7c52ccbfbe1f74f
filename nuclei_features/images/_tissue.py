"""Telling tissue from glass."""

import numpy as np

from ._tiles import GRID

GLASS, INK = 220, 10  # the levels of green between which a block of pixels is tissue


def tissue_area(pixels: np.ndarray) -> float:
    """The pixels in blocks of `GRID` that hold something darker than glass, but are not all black."""
    starts = [np.arange(0, length, GRID) for length in pixels.shape[:2]]
    sizes = np.outer(*(np.diff(first, append=length) for first, length in zip(starts, pixels.shape, strict=False)))
    green = np.add.reduceat(np.add.reduceat(pixels[..., 1], starts[0], dtype=np.int32), starts[1], axis=1) / sizes
    return float(sizes[(green < GLASS) & (green > INK)].sum())
