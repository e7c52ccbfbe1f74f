"""For each nucleus, a few nearby ones that look like it, and so are probably of its kind."""

import numpy as np

from .descriptors import Descriptors
from .neighbours import nearest
from .render import render_plain
from .tiles import Tile
from .windows import Windows

NEIGHBOURS = 30
KEPT = 3
WEIGHTS = {
    "log_breadth": 1.5,
    "log_length": 1.5,
    "nucleus_tone": 1,
    "nucleus_contrast": 0.5,
    "rim_tone": 1,
    "rim_hue": 0.5,
}


def find_lookalikes(tiles: list[Tile], windows: Windows) -> np.ndarray:
    """Row numbers of shape (n, 3), among the tiles' rows end to end. A nucleus without neighbours gets itself."""
    described = map(Descriptors(with_size=True).measure, render_plain(windows, np.arange(len(windows))))
    looks = np.concatenate([np.column_stack([found[name] for name in WEIGHTS]) for found in described])
    looks *= np.array(list(WEIGHTS.values())) / (looks.std(axis=0) + 1e-6)

    found, start = np.tile(np.arange(len(windows))[:, None], KEPT), 0
    for tile in tiles:
        n = len(tile.rows)
        near = start + nearest(tile.masks.centroids, np.arange(n), NEIGHBOURS)
        ranks = ((looks[near] - looks[start : start + n, None]) ** 2).sum(axis=2).argsort(axis=1, kind="stable")
        # With few neighbours, even the most alike may be of another kind: keep to the best tenth, or to itself.
        best = np.take_along_axis(near, ranks[:, : near.shape[1] * KEPT // NEIGHBOURS], axis=1)
        found[start : start + n, : best.shape[1]] = best
        start += n
    return found
