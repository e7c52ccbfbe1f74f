"""Each nucleus's pixels and mask, for a user's own measurements."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from ..masks import MAX_NUCLEUS_SIZE
from ..table import NucleiArray, as_nuclei
from .tiles import PATCH_SIZE, iter_tiles

BATCH_PIXELS = 2**24
OVERHEAD = 64  # what a crop's two arrays take besides their content, in pixels

Crop = tuple[np.ndarray, np.ndarray]


def iter_crops(nuclei: Any, margin: int = 0) -> Iterator[Crop]:
    """Yield each row's ``(pixels, mask)``, in the order of the rows and in the image's own pixels.

    `pixels` is 8-bit RGB of shape (height, width, 3). `mask` has shape (height, width), and is True on this nucleus
    alone. Both are yours to keep or change.

    Parameters
    ----------
    nuclei : DataFrame
        A nuclei table, or anything else that an encoder takes.
    margin : int, default=0
        Pixels to add on each side of the nucleus's box. Beyond its edge, the image is mirrored.
    """
    check_scalar(margin, "margin", Integral, min_val=0, max_val=MAX_NUCLEUS_SIZE)
    return _in_batches(as_nuclei(nuclei), int(margin))


def _in_batches(nuclei: NucleiArray, margin: int) -> Iterator[Crop]:
    """A batch is cut tile by tile, so that rows in any order do not decode an image again for each."""
    areas = np.empty(len(nuclei), np.int64)
    for source, rows in nuclei.by_source():
        boxes = source.masks.boxes[nuclei.positions[rows]]
        areas[rows] = (boxes[:, 2:] - boxes[:, :2] + 2 * margin).prod(axis=1)
    batches = np.cumsum(areas + OVERHEAD) // BATCH_PIXELS
    for rows in np.split(np.arange(len(nuclei)), np.flatnonzero(np.diff(batches)) + 1):
        crops = dict(_cut(nuclei[rows], margin))
        yield from (crops.pop(row) for row in range(len(rows)))


def _cut(nuclei: NucleiArray, margin: int) -> Iterator[tuple[int, Crop]]:
    for tile in iter_tiles(nuclei, None, 2 * PATCH_SIZE):
        bounds = tile.bounds(margin)
        pixels = tile.source.read(*bounds)
        corners = tile.masks.boxes[:, :2] - margin - bounds[:2]
        for position, (row, (top, left)) in enumerate(zip(tile.rows.tolist(), corners.tolist(), strict=True)):
            mask = tile.masks.dense(position, margin)
            yield row, (pixels[top : top + mask.shape[0], left : left + mask.shape[1]].copy(), mask)
