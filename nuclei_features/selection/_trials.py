"""Scoring an encoder on one fold, at one of a search's rungs; and telling a gain from noise."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import _safe_indexing

from ..encoders import Rehearsal
from ..table import as_nuclei
from ..views.tiles import some_rows
from ._fits import Fits, Length, Training

VOTERS = 5000  # the most training rows among which the kNN looks
ROWS_AN_IMAGE = 160  # a sample takes at least about so many from an image, as few rows of many images cost more


class Rung(NamedTuple):
    """How closely a trial is looked at.

    Attributes
    ----------
    step : int
        What its score is reported to Optuna as.
    share, least_steps
        Of its trainings, as in `Length`.
    rows : int
        The most labelled rows that are encoded on each side of a fold.
    """

    step: int
    share: float
    least_steps: int
    rows: int


REDUCTION = 3  # a rung lets one trial in so many go on, for that many times the steps
FIRST = Rung(1, 1 / 27, 40, 2000)
SECOND = Rung(3, 1 / 9, 120, 2000)
FULL = Rung(9, 1, 0, 10_000)


class Cost(NamedTuple):
    """The seconds that an encoder needs at its own length, as far as one fold at any rung can tell.

    `was_cut` is whether that fold's training was shorter.
    """

    fit: float
    scoring: float
    refit: float
    was_cut: bool


@dataclass
class Validator:
    """The data and the folds that all trials share. `y` holds the labels, and `known` says which rows have one."""

    X: pd.DataFrame
    y: np.ndarray
    known: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]
    k: int
    scorer: Callable[..., float]
    fits: Fits = field(default_factory=Fits)
    _samples: dict[tuple[int, int], list[np.ndarray]] = field(default_factory=dict)

    @property
    def n_scored(self) -> int:
        """How many different rows a trial's full score rests on."""
        scored = [self._sample(fold, FULL)[1] for fold in range(len(self.splits))]
        return len(np.unique(np.concatenate(scored)))

    def run(self, encoder: Any, fold: int, rung: Rung, seconds: float = math.inf) -> tuple[float, Cost]:
        """The score on one fold, from a fit of at most `seconds`."""
        fit = self.fits.fit(encoder, self._training(fold), Length(rung.share, rung.least_steps, seconds))
        started = time.monotonic()
        score = self._score(fit.transformer, *self._sample(fold, rung))
        more_rows = sum(map(len, self._sample(fold, FULL))) / sum(map(len, self._sample(fold, rung)))
        return score, Cost(fit.own_seconds, more_rows * (time.monotonic() - started), fit.refit_seconds, fit.was_cut)

    def _training(self, fold: int) -> Training:
        train = self.splits[fold][0]
        first_alike = next(i for i, (other, _) in enumerate(self.splits) if np.array_equal(other, train))
        return Training(first_alike, self.X.iloc[train], self.y[train], len(self.X) / len(train))

    def _sample(self, fold: int, rung: Rung) -> list[np.ndarray]:
        """The labelled rows of the fold's two sides that this rung encodes."""
        if (fold, rung.rows) not in self._samples:
            sides = (side[self.known[side]] for side in self.splits[fold])
            self._samples[fold, rung.rows] = [self._patches_of(side, rung.rows) for side in sides]
        return self._samples[fold, rung.rows]

    def _patches_of(self, rows: np.ndarray, n: int) -> np.ndarray:
        """About `n` of the rows, as patches of tissue from some of their images."""
        if len(rows) <= n:
            return rows
        nuclei, random = as_nuclei(self.X)[rows], np.random.default_rng(0)
        images, counts = np.unique(nuclei.codes, return_counts=True)
        order = random.permutation(len(images))
        n_images = max(np.searchsorted(np.cumsum(counts[order]), n) + 1, n // ROWS_AN_IMAGE)
        within = np.flatnonzero(np.isin(nuclei.codes, images[order[:n_images]]))
        return rows[self._with_every_class(within[some_rows(nuclei[within], n, random)], rows)]

    def _with_every_class(self, chosen: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These places among `rows`, and one of each class, without which some scorers fail."""
        return np.union1d(chosen, np.flatnonzero(~pd.Series(self.y[rows]).duplicated()))

    def _score(self, encoder: Any, train: np.ndarray, validation: np.ndarray) -> float:
        # In one call, because an image that is cut into strips lies on both sides.
        with Rehearsal(self.fits.shared).running():
            features = encoder.transform(self.X.iloc[np.concatenate([train, validation])])
        voters = self._with_every_class(np.random.default_rng(0).permutation(len(train))[:VOTERS], train)
        voters_labels, labels = (np.array(self.y[rows].tolist()) for rows in (train[voters], validation))
        knn = KNeighborsClassifier(self.k).fit(_safe_indexing(features, voters), voters_labels)
        score = self.scorer(knn, _safe_indexing(features, len(train) + np.arange(len(validation))), labels)
        if np.isnan(score):
            raise ValueError("the scorer gave NaN on a validation fold")
        return float(score)


def standard_error(score: float, n_rows: int) -> float:
    """Of an accuracy on so many rows. A score that is no share, such as a loss, is taken to vary by its own size."""
    variance = score * (1 - score) if 0 <= score <= 1 else score**2
    return math.sqrt(variance / n_rows)


def holds_up(scores: Sequence[float], rival: Sequence[float], n_rows: int) -> bool:
    """Whether scores on all folds beat a rival's on most of them, and on average by more than its standard error."""
    gains = np.subtract(scores, rival)
    return bool(np.mean(gains > 0) > 0.5 and gains.mean() > standard_error(float(np.mean(rival)), n_rows))
