"""Choosing the nuclei that are most worth labelling."""

import math

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import euclidean_distances

from ._space import centres

SHORTLIST = 100  # candidates for each suggestion
IMAGE_EXCESS = 2  # how many times its even share of the suggestions one image may give


def worth(scores: np.ndarray) -> np.ndarray:
    """High where the two likeliest classes are close, and higher still where a rare class is likely."""
    shares = softmax(scores, axis=1)
    second, first = np.sort(shares, axis=1)[:, -2:].T
    rarity = (shares / np.sqrt(shares.mean(axis=0) + 1e-6)).sum(axis=1)
    return (1 - first + second) ** 1.5 * rarity + 1e-9


def varied(points: np.ndarray, images: np.ndarray, n: int, worths: np.ndarray | None = None) -> np.ndarray:
    """The positions of `n` rows from many images, each typical of one cluster of the worthiest; the worthiest first."""
    if worths is None:
        worths, order = np.ones(len(points)), np.random.default_rng(0).permutation(len(points))
    else:
        order = np.argsort(-worths, kind="stable")
    if len(points) <= n or n == 0:
        return order[:n]
    turns = pd.Series(images[order]).groupby(images[order]).cumcount().to_numpy()
    shortlist = order[turns < _image_limit(images, SHORTLIST * n)][: SHORTLIST * n]
    points, images = points[shortlist], pd.factorize(images[shortlist])[0]
    room, is_free = np.full(images.max() + 1, _image_limit(images, n)), np.ones(len(shortlist), bool)
    for centre in centres(points, n, worths[shortlist], max_iter=10):
        distances = euclidean_distances(centre[None], points, squared=True)[0]
        nearest = np.where(is_free & (room[images] > 0), distances, np.inf).argmin()
        is_free[nearest] = False
        room[images[nearest]] -= 1
    return shortlist[~is_free]


def _image_limit(images: np.ndarray, n: int) -> int:
    """The most that one image may give, raised until the images together can give `n`."""
    counts = np.unique(images, return_counts=True)[1]
    limit = math.ceil(IMAGE_EXCESS * n / len(counts))
    while np.minimum(counts, limit).sum() < min(n, len(images)):
        limit = math.ceil(1.2 * limit)
    return limit
