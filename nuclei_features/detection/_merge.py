"""From the votes of many cells, maps and views to one point for each mitosis."""

import numpy as np
from scipy.spatial import KDTree


def merge_votes(votes: np.ndarray, n_voters: int, radius: float, spacing: float) -> np.ndarray:
    """From rows of x, y, probability and voter to rows of x, y and probability, likeliest first.

    The likeliest vote gathers those within `radius` at their weighted mean centre, and so on. A voter is one map of
    one view; the point's probability is the mean over all voters of each one's highest, silence counting as 0.
    """
    merged = []
    for group in _groups(votes, radius):
        highest = np.zeros(n_voters)
        np.maximum.at(highest, group[:, 3].astype(int), group[:, 2])
        merged.append((*(group[:, 2] @ group[:, :2] / group[:, 2].sum()), highest.mean()))
    return np.reshape([group[0] for group in _groups(np.reshape(merged, (-1, 3)), spacing)], (-1, 3))


def _groups(rows: np.ndarray, radius: float) -> list[np.ndarray]:
    """Each free row, in order of probability, followed by the free rows near it."""
    rows = rows[np.argsort(-rows[:, 2], kind="stable")]
    tree, free, groups = KDTree(rows[:, :2]), np.ones(len(rows), bool), []
    for i in range(len(rows)):
        if free[i]:
            near = np.array(tree.query_ball_point(rows[i, :2], radius, return_sorted=True))
            groups.append(rows[near[free[near]]])
            free[near] = False
    return groups
