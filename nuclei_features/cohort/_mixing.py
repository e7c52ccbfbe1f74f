"""How much classes of nuclei lie beside each other."""

import numpy as np

from .._jit import kernel


def mixing(points: np.ndarray, codes: np.ndarray, n_classes: int, distance: float) -> np.ndarray:
    """For each pair of classes, their neighbours within `distance`, over the number that shuffled classes would give.

    It is NaN where shuffling gives none.
    """
    bands = np.floor(points[:, 1] / distance).astype(np.int64)
    order = np.lexsort([points[:, 0], bands])
    found = _pairs(points[order, 0], points[order, 1], bands[order], codes[order], n_classes, distance)
    counts = np.bincount(codes, minlength=n_classes).astype(float)
    possible = np.outer(counts, counts) - np.diag(counts)
    with np.errstate(invalid="ignore"):
        return (found + found.T) / (2 * found.sum()) / (possible / possible.sum())


@kernel
def _pairs(
    x: np.ndarray, y: np.ndarray, bands: np.ndarray, codes: np.ndarray, n_classes: int, distance: float
) -> np.ndarray:
    """Each pair once. Points are sorted by band and then by x, and a band is as high as the distance.

    So a point's partners that come after it lie in two runs: next in its own band, and below it in the next band.
    """
    found, below = np.zeros((n_classes, n_classes), np.int64), 0
    for i in range(len(x)):
        while below < len(x) and (bands[below], x[below]) < (bands[i] + 1, x[i] - distance):
            below += 1
        for j, band in ((i + 1, bands[i]), (below, bands[i] + 1)):
            while j < len(x) and bands[j] == band and x[j] <= x[i] + distance:
                if (x[j] - x[i]) ** 2 + (y[j] - y[i]) ** 2 <= distance**2:
                    found[codes[i], codes[j]] += 1
                j += 1
    return found
