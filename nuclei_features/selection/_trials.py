"""One trial of a search: cross-validating an encoder, with pruning and within the time left."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from ._settings import fit_in_time, limit_time, set_everywhere, values_of

REPORTS_PER_FOLD = 4
MONITORED_ROWS = 2000


@dataclass
class Validator:
    """The data and the folds that all trials share.

    `y` holds the labels, and `known` says which rows have one. `deadline` is when the refit must have ended too.
    """

    X: Any
    y: np.ndarray
    known: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]
    k: int
    scorer: Callable[..., float]
    deadline: float

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def refit_seconds(self, trial: optuna.trial.FrozenTrial) -> float:
        """What to keep back for refitting this trial's encoder on all rows."""
        return 1.5 * trial.user_attrs["fit_seconds"]

    def run(self, trial: optuna.Trial, encoder: Any, seconds: float, may_stop: bool) -> float:
        """The mean score over the folds, from fits that take about `seconds` together with a refit."""
        stop_at = time.monotonic() + seconds
        fits = (len(self.splits) + 1.5) / 0.8  # the folds, a longer refit, and a fifth for scoring
        encoder = set_everywhere(clone(encoder), "verbose", False)
        ceilings = values_of(encoder, "max_time")
        if np.isfinite(seconds):
            limit_time(encoder, max(seconds / fits, 0.1))
        scores: list[float] = []
        durations = []
        for fold, (train, validation) in enumerate(self.splits):

            def report(score: float, progress: float, fold: int = fold) -> None:
                step = fold * REPORTS_PER_FOLD + round(progress * REPORTS_PER_FOLD)
                trial.report(float(np.mean([*scores, score])), step)
                if may_stop and (trial.should_prune() or time.monotonic() > stop_at):
                    raise optuna.TrialPruned

            def monitor(partial: Any, progress: float, train: Any = train, validation: Any = validation) -> None:
                report(self._score(partial, train, validation, MONITORED_ROWS), progress)

            hooks = {"monitor": monitor} if has_fit_parameter(encoder, "monitor") else {}
            started = time.monotonic()
            fitted = fit_in_time(encoder, ceilings, _safe_indexing(self.X, train), self.y[train], **hooks)
            durations.append(time.monotonic() - started)
            score = self._score(fitted, train, validation)
            if fold < len(self.splits) - 1:
                report(score, 1)
            scores.append(score)
        trial.set_user_attr("max_time", values_of(encoder, "max_time"))
        trial.set_user_attr("fit_seconds", float(np.mean(durations)))
        trial.set_user_attr("needs", fits * float(np.mean(durations)))
        return float(np.mean(scores))

    def _score(self, encoder: Any, train: np.ndarray, validation: np.ndarray, limit: int | None = None) -> float:
        sides = []
        for rows in (train[self.known[train]], validation[self.known[validation]]):
            rows = rows[:: math.ceil(len(rows) / limit)] if limit else rows
            sides.append((encoder.transform(_safe_indexing(self.X, rows)), np.array(self.y[rows].tolist())))
        score = self.scorer(KNeighborsClassifier(self.k).fit(*sides[0]), *sides[1])
        if np.isnan(score):
            raise ValueError("the scorer gave NaN on a validation fold")
        return float(score)
