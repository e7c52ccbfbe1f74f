"""MIDOG's F1, an average precision by the same matching, and the threshold that is best by F1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ..images import check_mpp
from ..table import match_rows
from .points import as_points, noted_sizes, points_for

RADIUS = 7.5  # µm
THRESHOLDS = np.arange(1, 100) / 100
SMOOTHING = 0.05


def match_points(truth: Any, found: Any, mpp: float) -> np.ndarray:
    """For each true point in turn, the row of the nearest unused found point within 7.5 µm, or -1."""
    truth, found = as_points(truth, "truth"), as_points(found, "found")
    if (size := check_mpp(mpp)) is None:
        raise ValueError("mpp is None, but matching points needs the µm per pixel")
    matches, used = np.full(len(truth), -1), set()
    # The slack keeps a distance of exactly 7.5 µm inside after rounding.
    for i, near in enumerate(KDTree(found).query_ball_point(truth, RADIUS / size * (1 + 1e-9), return_sorted=True)):
        if free := [row for row in near if row not in used]:
            matches[i] = free[np.linalg.norm(found[free] - truth[i], axis=1).argmin()]
            used.add(matches[i])
    return matches


def score_points(
    points: Sequence[Any], detections: Sequence[pd.DataFrame], *, mpp: Any = None, threshold: float = 0.0
) -> pd.Series:
    """MIDOG's F1, precision and recall, with counts summed over images, and an average precision.

    The average precision is not MIDOG's, which is interpolated and matches boxes at an IoU of 0.5. Ours matches
    points within 7.5 µm, as the F1 does, and is not interpolated.

    Parameters
    ----------
    points : list of arrays of shape (n, 2)
        The true mitoses of each image. Images with None are left out.
    detections : list of DataFrame
        With `x`, `y` and `probability`. For the average precision, predict with ``threshold=0``.
    mpp : float or list of float, optional
        By default what `predict` noted in each table's `attrs`.
    threshold : float, default=0
        All but the average precision count only the detections of at least this probability.

    Returns
    -------
    Series
        `f1`, `precision`, `recall`, `average_precision`, `hits`, `false_alarms` and `misses`. A ratio of
        nothing to nothing is 0.
    """
    points, mpp = match_rows(detections, points, "points"), match_rows(detections, mpp, "mpp")
    images = zip(points_for(points, len(detections), "points"), detections, noted_sizes(mpp, detections), strict=True)
    cases = [(truth, found, size) for truth, found, size in images if truth is not None]
    if not cases:
        raise ValueError("points has no annotated image, so there is nothing to score")
    hits, n_found, n_true = _count(cases, np.array([threshold]))[0]
    return pd.Series(
        {
            "f1": 2 * hits / max(n_found + n_true, 1),
            "precision": hits / max(n_found, 1),
            "recall": hits / max(n_true, 1),
            "average_precision": _summed_precision(cases) / max(n_true, 1),
            "hits": hits,
            "false_alarms": n_found - hits,
            "misses": n_true - hits,
        }
    )


def best_threshold(points: Sequence[Any], detections: Sequence[pd.DataFrame], slack: float = 0) -> float:
    """The peak of F1, smoothed over thresholds: with few mitoses, the raw peak is an accident of one or two.

    With `slack`, the lowest threshold that loses no more than this share of the peak. Mitoses from another lab get
    lower probabilities than those that were trained on, so of two equally good thresholds the lower carries over.
    """
    cases = [(truth, found, found.attrs["mpp"]) for truth, found in zip(points, detections, strict=True)]
    hits, n_found, n_true = _count(cases, THRESHOLDS).T
    f1 = gaussian_filter1d(2 * hits / np.maximum(n_found + n_true, 1), 100 * SMOOTHING, mode="constant")
    good = THRESHOLDS[f1 >= (1 - slack) * f1.max() - 1e-9]
    return float(good.min() if slack and f1.any() else np.median(good))


def _count(cases: list[Any], thresholds: np.ndarray) -> np.ndarray:
    """Hits, detections and true points at each threshold."""
    counts = np.zeros((len(thresholds), 3), int)
    for truth, found, mpp in cases:
        places, probabilities = as_points(found, "detections"), found["probability"].to_numpy()
        for row, threshold in zip(counts, thresholds, strict=True):
            kept = places[probabilities >= threshold]
            row += (match_points(truth, kept, mpp) >= 0).sum(), len(kept), len(truth)
    return counts


def _summed_precision(cases: list[Any]) -> float:
    """Over the hits, the precision at each one's probability. Here the likeliest detection chooses first."""
    ranked = [(truth, found.sort_values("probability", ascending=False), mpp) for truth, found, mpp in cases]
    is_hit = np.concatenate([match_points(found, truth, mpp) >= 0 for truth, found, mpp in ranked])
    doubts = -np.concatenate([found["probability"].to_numpy(float) for _, found, _ in ranked])
    hits, everything = (np.searchsorted(np.sort(among), doubts[is_hit], "right") for among in (doubts[is_hit], doubts))
    return float((hits / everything).sum())
