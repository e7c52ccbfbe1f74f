"""The forward and backward walks through sets of columns."""

import math
from typing import NamedTuple

import numpy as np

from ._softmax import TOLERANCE, Fit, Guesses, SoftmaxFold

SHORTLIST = 4
# A step costs the square of the model's size. So that a whole walk does too, a larger model than this changes by a
# share of its columns at a time.
ONE_BY_ONE = 70
SHARE = 0.2


class Model(NamedTuple):
    columns: list[int]
    fits: list[Fit]

    @property
    def loss(self) -> float:
        return float(np.mean([fit.loss for fit in self.fits]))


def fit_columns(folds: list[SoftmaxFold], columns: list[int]) -> Model:
    return Model(columns, [fold.fit(columns) for fold in folds])


def forward(folds: list[SoftmaxFold], n_features: int) -> Model:
    """Add columns while that lowers the loss."""
    model = fit_columns(folds, [])
    while rest := sorted(set(range(n_features)) - set(model.columns)):
        guesses = [fold.guess_additions(model.columns, fit, rest) for fold, fit in zip(folds, model.fits, strict=True)]
        losses = _losses(folds, guesses)
        limit = model.loss - TOLERANCE if model.columns else math.inf
        several = []
        if len(model.columns) >= ONE_BY_ONE:
            several = [
                rest[i] for i in np.argsort(losses)[: math.ceil(SHARE * len(model.columns))] if losses[i] < limit
            ]
        larger = _change_several(folds, model, several, limit) or _change_one(folds, model, guesses, losses)
        if larger.loss >= limit:
            break
        model = larger
    return model


def backward(folds: list[SoftmaxFold], n_features: int, slack: float) -> Model:
    """Remove columns while the loss stays within `slack` of that with all of them."""
    model = fit_columns(folds, list(range(n_features)))
    limit = model.loss + slack
    while len(model.columns) > 1:
        guesses = [fold.guess_removals(model.columns, fit) for fold, fit in zip(folds, model.fits, strict=True)]
        losses = _losses(folds, guesses)
        several = []
        if (count := min(math.ceil(SHARE * len(model.columns)), len(model.columns) - ONE_BY_ONE)) > 1:
            weakest = [model.columns[i] for i in np.argsort(losses)[:count]]
            several = folds[0].removable_together(model.columns, model.fits[0], weakest)
        smaller = _change_several(folds, model, several, limit) or _change_one(folds, model, guesses, losses)
        if smaller.loss > limit:
            break
        model = smaller
    return model


def _losses(folds: list[SoftmaxFold], guesses: list[Guesses]) -> np.ndarray:
    return np.mean([fold.losses(own) for fold, own in zip(folds, guesses, strict=True)], axis=0)


def _change_one(folds: list[SoftmaxFold], model: Model, guesses: list[Guesses], losses: np.ndarray) -> Model:
    """The best model that differs from this one by one of the candidates."""
    refined = []
    for i in np.argsort(losses, kind="stable")[:SHORTLIST]:
        columns = sorted({*model.columns} ^ {guesses[0].candidates[i]})
        fits = [fold.fit(columns, fold.start_from(own, i)) for fold, own in zip(folds, guesses, strict=True)]
        refined.append(Model(columns, fits))
    return min(refined, key=lambda candidate: candidate.loss)


def _change_several(folds: list[SoftmaxFold], model: Model, ranked: list[int], limit: float) -> Model | None:
    """Add or remove all the ranked columns, or else their first half, and so on, for a loss below `limit`."""
    while len(ranked) > 1:
        columns = sorted({*model.columns} ^ {*ranked})
        changed = Model(columns, [fold.fit(columns, fit.weights) for fold, fit in zip(folds, model.fits, strict=True)])
        if changed.loss < limit:
            return changed
        ranked = ranked[: len(ranked) // 2]
    return None
