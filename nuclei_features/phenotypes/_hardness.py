"""From the scores of hard labels to those of all nuclei.

Suggested nuclei lie where classes meet, so a classifier gets far fewer of them right than of the others. How often it
is right rises with a nucleus's *ease*: the share of all nuclei whose two likeliest classes are closer than its own.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

EASE_DEVIATION = 12**-0.5  # of all nuclei, whose ease is spread evenly from 0 to 1
EVIDENT = 3  # standard errors by which the labelled nuclei must be harder than all
C = 120


class Opinions(NamedTuple):
    """The final classifier's score of each class, for the labelled nuclei and for a sample of all."""

    labelled: np.ndarray
    pool: np.ndarray


@dataclass(frozen=True)
class Correction:
    """For each predicted class: its `share` of all nuclei, and the logarithm of how much better its odds are there.

    `deviation` is the standard error of those logarithms.
    """

    shares: np.ndarray
    log_gains: np.ndarray
    deviation: float

    @classmethod
    def needed(cls, opinions: Opinions, is_scored: np.ndarray, predicted: np.ndarray, codes: np.ndarray) -> Self | None:
        """From the labels' held-out predictions. None unless the labelled nuclei are evidently harder than all."""
        ranked = np.sort(_margins(opinions.pool))
        ease, pool_ease = (np.searchsorted(ranked, _margins(scores)) / len(ranked) for scores in opinions)
        ease, predicted, is_right = ease[is_scored], predicted[is_scored], (predicted == codes)[is_scored]
        if is_right.all() or not is_right.any():
            return None
        if (gap := pool_ease.mean() - ease.mean()) < EVIDENT * EASE_DEVIATION / np.sqrt(len(ease)):
            return None
        curve = LogisticRegression(C=C).fit(ease[:, None], is_right)
        chances, pool_chances = (curve.predict_proba(own[:, None])[:, 1] for own in (ease, pool_ease))
        n_classes, pool_predicted = opinions.pool.shape[1], opinions.pool.argmax(axis=1)
        gains = _log_odds(pool_chances, pool_predicted, n_classes) - _log_odds(chances, predicted, n_classes)
        weights = chances * (1 - chances)
        slope_information = weights @ np.square(ease - np.average(ease, weights=weights)) + 1 / C
        shares = np.bincount(pool_predicted, minlength=n_classes) / len(pool_predicted)
        return cls(shares, gains, gap / np.sqrt(slope_information))

    def apply(self, confusion: np.ndarray, errors: np.ndarray | float = 0) -> np.ndarray:
        """Held-out confusion matrices as they would be on all nuclei, with the gains off by so many standard errors."""
        log_gains = self.log_gains + self.deviation * np.asarray(errors)[..., None, None]
        corrected = confusion * np.exp(np.eye(len(self.shares)) * log_gains)
        return self.shares * corrected / np.maximum(corrected.sum(axis=-2, keepdims=True), 1e-12)


def _margins(scores: np.ndarray) -> np.ndarray:
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return first - second


def _log_odds(chances: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Of each class's mean chance. One that has few rows leans on the mean of all."""
    right = np.bincount(classes, chances, n_classes) + chances.mean()
    wrong = np.bincount(classes, 1 - chances, n_classes) + 1 - chances.mean()
    return np.log(right / wrong)
