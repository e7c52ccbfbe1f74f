"""Nuclei that lie near each other."""

import numpy as np
from scipy.spatial import KDTree


def nearest(points: np.ndarray, which: np.ndarray, k: int) -> np.ndarray:
    """For each of `points[which]`, its `k` nearest other points, or as many as there are; alone, itself."""
    if len(points) == 1:
        return which[:, None]
    found = KDTree(points).query(points[which], min(k + 1, len(points)))[1]
    # Among points at one spot, a point's own index need not come first, or at all.
    is_own = found == which[:, None]
    is_own[~is_own.any(axis=1), -1] = True
    return found[~is_own].reshape(len(which), -1)
