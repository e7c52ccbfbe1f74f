"""Choosing the nuclei that are most worth labelling. Rows are points in a `FeatureSpace`, each with its image."""

import math

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import euclidean_distances

from ._base import CANDIDATES_EACH
from ._rules import C
from ._space import centres

SHORTLIST = 3000
IMAGE_EXCESS = 2  # how many times its even share of the suggestions one image may give
LABEL_WEIGHT, DOUBT_WEIGHT = 0.3, 0.6  # what a label that we have teaches, and one of a nucleus in full doubt


class _Choice:
    """A random shortlist of `rows`, from which `n` are taken, and only so many from one image."""

    def __init__(self, images: np.ndarray, n: int) -> None:
        order, size = np.random.default_rng(0).permutation(len(images)), max(SHORTLIST, CANDIDATES_EACH * n)
        turns = pd.Series(images[order]).groupby(images[order]).cumcount().to_numpy()
        self.rows = order[turns < _image_limit(images, size)][:size]
        self._images = pd.factorize(images[self.rows])[0]
        self._room = np.full(self._images.max() + 1, _image_limit(self._images, n))
        self.taken: list[int] = []

    def take(self, merits: np.ndarray) -> int:
        """The best of the shortlist that is still to be had."""
        is_open = self._room[self._images] > 0
        is_open[self.taken] = False
        self.taken.append(best := int(np.where(is_open, merits, -np.inf).argmax()))
        self._room[self._images[best]] -= 1
        return best


def typical(points: np.ndarray, images: np.ndarray, n: int) -> np.ndarray:
    """The positions of `n` rows from many images, each in the middle of a cluster."""
    if len(points) <= n or n == 0:
        return np.arange(min(n, len(points)))
    choice = _Choice(images, n)
    points = points[choice.rows]
    for centre in centres(points, n, max_iter=10):
        choice.take(-euclidean_distances(centre[None], points, squared=True)[0])
    return choice.rows[choice.taken]


def instructive(points: np.ndarray, images: np.ndarray, n: int, scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The positions of `n` rows from many images, whose labels would teach most; the best first.

    `scores` are a classifier's for each row and class, and `known` are the points that it has labels of.

    Each row in turn is the one that most lowers the variance of a linear classifier's scores, summed over the rows
    that are in doubt (an A-optimal design). So it is in doubt itself, like many others, and unlike those before it.
    The rows that are merely most in doubt are often ones that no classifier can tell.
    """
    if len(points) <= n or n == 0:
        return np.arange(min(n, len(points)))
    choice = _Choice(images, n)
    points, known = (np.pad(own, [(0, 0), (0, 1)], constant_values=1) for own in (points[choice.rows], known))
    doubts = _doubts(scores[choice.rows])
    covariance = np.linalg.inv(np.eye(points.shape[1]) / C + LABEL_WEIGHT * known.T @ known)
    # A label moves the classifier's weights along its row of `moves`; `effects` is that as the doubtful rows feel it.
    moves = points @ covariance.astype(np.float32)
    effects = moves @ ((points.T * doubts) @ points)
    for _ in range(n):
        steps = doubts / (1 + doubts * np.einsum("ij,ij->i", moves, points))
        best = choice.take(steps * np.einsum("ij,ij->i", moves, effects))
        overlaps = steps[best] * (points @ moves[best])  # Sherman and Morrison's update of the covariance
        moves, effects = moves - np.outer(overlaps, moves[best]), effects - np.outer(overlaps, effects[best])
    return choice.rows[choice.taken]


def _doubts(scores: np.ndarray) -> np.ndarray:
    """High where no class is certain, and higher still where a rare class is likely."""
    shares = softmax(scores, axis=1)
    rarity = (shares / (shares.mean(axis=0) + 1e-6)).sum(axis=1)
    return (DOUBT_WEIGHT * (1 - np.square(shares).sum(axis=1)) * rarity / rarity.mean() + 1e-6).astype(np.float32)


def _image_limit(images: np.ndarray, n: int) -> int:
    """The most that one image may give, raised until the images together can give `n`."""
    counts = np.unique(images, return_counts=True)[1]
    limit = math.ceil(IMAGE_EXCESS * n / len(counts))
    while np.minimum(counts, limit).sum() < min(n, len(images)):
        limit = math.ceil(1.2 * limit)
    return limit
