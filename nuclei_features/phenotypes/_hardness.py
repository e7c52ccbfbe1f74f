"""From the scores of hard labels to those of all nuclei.

Suggested nuclei lie where classes meet, so a classifier gets far fewer of them right than of the others. How often it
is right rises with a nucleus's *ease*: the share of all nuclei whose two likeliest classes are closer than its own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression

EASE_DEVIATION = 12**-0.5  # of all nuclei, whose ease is spread evenly from 0 to 1
EVIDENT = 3  # standard errors by which the labelled nuclei must be harder than all
C = 120  # as scikit-learn takes it: hardly any penalty on the slope


class Ease:
    """Of the labelled nuclei and of a pool of all, from the final classifier's scores of each class.

    That classifier is too sure of its own labels, and a fold's is sure of some only by chance. So a nucleus has the
    lower of its eases under the final one, and under a fold's that has not seen its image.
    """

    def __init__(self, labelled: np.ndarray, pool: np.ndarray) -> None:
        self.labelled, self._pool = _ease(labelled, pool), _ease(pool, pool)
        self.n_classes, self._predicted = pool.shape[1], pool.argmax(axis=1)
        self._unseen: list[tuple[np.ndarray, np.ndarray]] = []

    @classmethod
    def if_low(cls, labelled: np.ndarray, pool: np.ndarray) -> Self | None:
        """None unless the labelled nuclei are evidently harder than all."""
        ease = cls(labelled, pool)
        gap = ease._pool.mean() - ease.labelled.mean()
        return ease if gap > EVIDENT * EASE_DEVIATION / np.sqrt(len(labelled)) else None

    def add_fold(self, rows: np.ndarray, held_out: np.ndarray, pool: np.ndarray, is_unseen: np.ndarray) -> None:
        """Its scores of these labelled `rows` and of the pool, and which of the pool are from images that it lacked."""
        self.labelled[rows] = np.minimum(self.labelled[rows], _ease(held_out, pool))
        kept = is_unseen if is_unseen.any() else slice(None)
        self._unseen.append((np.minimum(self._pool, _ease(pool, pool))[kept], self._predicted[kept]))

    def of_pool(self) -> tuple[np.ndarray, np.ndarray]:
        """Over all folds, the ease of the unseen nuclei, and their final classes."""
        eases, classes = zip(*self._unseen, strict=True)
        return np.concatenate(eases), np.concatenate(classes)


@dataclass(frozen=True)
class Correction:
    """For each predicted class: its `share` of all nuclei, and the logarithm of how much better its odds are there.

    `deviation` is the standard error of those logarithms.
    """

    shares: np.ndarray
    log_gains: np.ndarray
    deviation: float

    @classmethod
    def needed(cls, known: Ease, is_scored: np.ndarray, predicted: np.ndarray, codes: np.ndarray) -> Self | None:
        """From the labels' held-out predictions. None if all are right or all wrong, which gives no curve."""
        ease, predicted, is_right = known.labelled[is_scored], predicted[is_scored], (predicted == codes)[is_scored]
        if is_right.all() or not is_right.any():
            return None
        (pool_ease, pool_predicted), n_classes = known.of_pool(), known.n_classes
        curve = LogisticRegression(C=C).fit(ease[:, None], is_right)
        chances, pool_chances = (curve.predict_proba(own[:, None])[:, 1] for own in (ease, pool_ease))
        gains = _log_odds(pool_chances, pool_predicted, n_classes) - _log_odds(chances, predicted, n_classes)
        weights = chances * (1 - chances)
        slope_information = weights @ np.square(ease - np.average(ease, weights=weights)) + 1 / C
        shares = np.bincount(pool_predicted, minlength=n_classes) / len(pool_predicted)
        return cls(shares, gains, abs(pool_ease.mean() - ease.mean()) / np.sqrt(slope_information))

    def apply(self, confusion: np.ndarray, errors: np.ndarray | float = 0) -> np.ndarray:
        """Held-out confusion matrices as they would be on all nuclei, with the gains off by so many standard errors."""
        log_gains = self.log_gains + self.deviation * np.asarray(errors)[..., None, None]
        corrected = confusion * np.exp(np.eye(len(self.shares)) * log_gains)
        return self.shares * corrected / np.maximum(corrected.sum(axis=-2, keepdims=True), 1e-12)


def _ease(scores: np.ndarray, pool: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(_margins(pool)), _margins(scores)) / len(pool)


def _margins(scores: np.ndarray) -> np.ndarray:
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return first - second


def _log_odds(chances: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Of each class's mean chance. One that has few rows leans on the mean of all."""
    right = np.bincount(classes, chances, n_classes) + chances.mean()
    wrong = np.bincount(classes, 1 - chances, n_classes) + 1 - chances.mean()
    return np.log(right / wrong)
