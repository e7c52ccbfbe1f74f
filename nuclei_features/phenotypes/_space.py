"""What the unlabelled nuclei teach: where in feature space nuclei gather."""

import warnings
from typing import Annotated, Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._records import record

N_LANDMARKS, ROWS_FOR_LANDMARKS = 256, 15_000
SOFTNESS = 0.14  # a squared distance, where the rows' mean squared distance from their centre is 1
OWN_SHARE = 0.2
MIXED_UNITS = 100  # columns whose deviations differ by more than this factor are taken to have different units
ROWS_AT_A_TIME = 4096


@record("feature_space")
class FeatureSpace:
    """Puts each row beside a steadied copy of itself: the mean of the *landmarks* near it.

    Landmarks are the centres of many small clusters. The copy has lost what is peculiar to one nucleus, so a few labels
    go far; the row itself keeps what only a rare class, or many labels, can use.

    Attributes
    ----------
    mean, scale : arrays of shape (n_features,)
    landmarks : array of shape (n_landmarks, n_features)
    softness : float
        A landmark counts by ``exp(-squared distance / softness)``.
    own_weight, steady_weight : float
        The factors on the two halves.
    """

    mean: Annotated[np.ndarray, "mean"]
    scale: Annotated[np.ndarray, "scale"]
    landmarks: Annotated[np.ndarray, "landmarks"]
    softness: Annotated[float, "softness"]
    own_weight: Annotated[float, "own_weight"]
    steady_weight: Annotated[float, "steady_weight"]

    @classmethod
    def fitted(cls, features: np.ndarray) -> Self:
        mean, scale = features.mean(axis=0, dtype=np.float64).astype(np.float32), _scale(features)
        rows = np.random.default_rng(0).permutation(len(features))[:ROWS_FOR_LANDMARKS]
        scaled = (features[rows] - mean) / scale
        landmarks = centres(scaled, N_LANDMARKS, init="random", max_iter=10)
        steadied = cls(mean, scale, landmarks, SOFTNESS, 1.0, 1.0)._shares(scaled) @ landmarks
        spread = max(float(np.square(steadied).sum(axis=1).mean()), 0.01)
        return cls(mean, scale, landmarks, SOFTNESS, OWN_SHARE**0.5, ((1 - OWN_SHARE) / spread) ** 0.5)

    def place(self, features: np.ndarray) -> np.ndarray:
        """Of shape (n, 2 × n_features)."""
        scaled = (features - self.mean) / self.scale
        return np.hstack([self.own_weight * scaled, self.steady_weight * (self._shares(scaled) @ self.landmarks)])

    def project(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """``place(features) @ weights``, with the landmarks projected first, and a few rows at a time."""
        own, steady = np.split(weights, 2)
        own, steady = self.own_weight * own, self.steady_weight * (self.landmarks @ steady)
        projected = np.empty((len(features), weights.shape[1]), np.float32)
        for start in range(0, len(features), ROWS_AT_A_TIME):
            scaled = (features[start : start + ROWS_AT_A_TIME] - self.mean) / self.scale
            projected[start : start + ROWS_AT_A_TIME] = scaled @ own + self._shares(scaled) @ steady
        return projected

    def _shares(self, scaled: np.ndarray) -> np.ndarray:
        """A row's own squared length is the same for all landmarks, so it is left out of the distances."""
        shares = scaled @ (self.landmarks.T * (2 / self.softness))
        shares -= np.square(self.landmarks).sum(axis=1) / self.softness
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(np.maximum(shares, -30, out=shares), out=shares)  # subnormal numbers are very slow to multiply
        shares /= shares.sum(axis=1, keepdims=True)
        return shares


def _scale(features: np.ndarray) -> np.ndarray:
    """Encodings keep their geometry, as standardising principal components magnifies noise. Measurements do not."""
    deviation = features.std(axis=0, dtype=np.float64)
    varies = deviation > 1e-6 * np.abs(features).max(axis=0)
    if not varies.any():
        return np.ones(len(deviation), np.float32)
    has_units = deviation.max() > MIXED_UNITS * np.quantile(deviation[varies], 0.1)
    units = np.where(varies, deviation, 1) if has_units else np.ones(len(deviation))
    return (units * np.linalg.norm(deviation / units)).astype(np.float32)


def centres(points: np.ndarray, n: int, n_init: int = 1, **options: object) -> np.ndarray:
    """Of `n` k-means clusters, or of as many as there are points."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # some points are equal
        return KMeans(min(n, len(points)), n_init=n_init, random_state=0, **options).fit(points).cluster_centers_
