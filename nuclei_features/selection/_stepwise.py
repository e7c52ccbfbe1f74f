"""Stepwise feature selection."""

from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from .._labels import encode_labels
from .._saving import SaveMixin
from ._softmax import TOLERANCE, Fit, SoftmaxFold

METHODS = ("forward", "backward", "union", "intersection")
SHORTLIST = 4


class _Model(NamedTuple):
    columns: list[int]
    fits: list[Fit]

    @property
    def loss(self) -> float:
        return float(np.mean([fit.loss for fit in self.fits]))


class StepwiseSelector(SaveMixin, SelectorMixin, BaseEstimator):
    """Select numeric features by the validation log loss of a softmax classifier.

    At each step, one Newton step ranks every candidate, and the best four are fitted in full.

    Parameters
    ----------
    method : {"best", "forward", "backward", "union", "intersection"}, default="best"
        "forward" adds the feature that lowers the loss most, while one does. "backward" removes the one that
        raises it least, while it stays within `slack` of the loss with all features. "best" is whichever of
        those two sets, their union and their intersection has the lowest loss.
    cv : int, splitter or iterable of splits, default=3
        A number of folds splits by `groups`; without those by the `image` level of X's index; and without that
        into runs of consecutive rows, which keeps an image's rows together.
    slack : float, default=0.05

    Attributes
    ----------
    support_ : bool array of shape (n_features,)
    method_ : str
        The method whose set was kept.
    supports_, losses_ : dict
        The set and the validation loss of each method that was run.
    """

    _saved: ClassVar = {"support": "support_", "n_features": "n_features_in_", "columns": "feature_names_in_"}
    _reported: ClassVar = {"method": "method_", "supports": "supports_", "losses": "losses_"}

    def __init__(self, method: str = "best", *, cv: Any = 3, slack: float = 0.05) -> None:
        self.method = method
        self.cv = cv
        self.slack = slack

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Select columns of `X`. Rows whose `y` is missing are skipped."""
        if self.method not in ("best", *METHODS):
            raise ValueError(f"method is {self.method!r}, but must be 'best' or one of {METHODS}")
        check_scalar(self.slack, "slack", Real, min_val=0)
        takes_groups = not isinstance(self.cv, KFold | StratifiedKFold)  # those two warn of any
        if groups is None and takes_groups and isinstance(X, pd.DataFrame) and "image" in X.index.names:
            groups = X.index.get_level_values("image")
        X = validate_data(self, X, dtype=np.float64)
        check_consistent_length(X, groups)
        codes, _ = encode_labels(y, len(X), type(self).__name__)
        splits = self._splits(X, codes, None if groups is None else np.asarray(groups))
        folds = [SoftmaxFold(X, codes, train, validation) for train, validation in splits]

        models = {}
        if self.method != "backward":
            models["forward"] = _forward(folds, X.shape[1])
        if self.method != "forward":
            models["backward"] = _backward(folds, X.shape[1], self.slack)
        if len(models) == 2:
            first, second = (set(model.columns) for model in models.values())
            models["union"] = _fit(folds, sorted(first | second))
            models["intersection"] = _fit(folds, sorted(first & second))
        self.supports_ = {name: np.isin(np.arange(X.shape[1]), model.columns) for name, model in models.items()}
        self.losses_ = {name: model.loss for name, model in models.items()}
        best = min((name for name in models if models[name].columns), key=self.losses_.__getitem__)
        self.method_ = best if self.method == "best" else self.method
        self.support_ = self.supports_[self.method_]
        return self

    def _splits(self, X: np.ndarray, codes: np.ndarray, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        known = np.flatnonzero(codes >= 0)
        y, groups = codes[known], None if groups is None else groups[known]
        if hasattr(self.cv, "split"):
            splitter = self.cv
        elif not isinstance(self.cv, Integral):
            return [(np.intersect1d(a, known), np.intersect1d(b, known)) for a, b in self.cv]
        elif groups is not None and (n_groups := len(pd.unique(groups))) > 1:
            splitter = GroupKFold(min(int(self.cv), n_groups))
        else:
            splitter, groups = KFold(self.cv), None
            if any(len(set(y[train])) < len(set(y)) for train, _ in splitter.split(y)):  # sorted by class
                splitter = StratifiedKFold(self.cv)
        return [(known[a], known[b]) for a, b in splitter.split(X[known], y, groups)]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fit(folds: list[SoftmaxFold], columns: list[int]) -> _Model:
    return _Model(columns, [fold.fit(columns) for fold in folds])


def _best_change(folds: list[SoftmaxFold], model: _Model, candidates: list[int]) -> _Model:
    """The best model that differs from this one by one of the candidates."""
    by_fold = [fold.guess(model.columns, fit, candidates) for fold, fit in zip(folds, model.fits, strict=True)]
    guesses = [
        _Model(sorted({*model.columns} ^ {column}), list(fits))
        for column, *fits in zip(candidates, *by_fold, strict=True)
    ]
    refined = (
        _Model(columns, [fold.fit(columns, fit.weights) for fold, fit in zip(folds, fits, strict=True)])
        for columns, fits in sorted(guesses, key=lambda guess: guess.loss)[:SHORTLIST]
    )
    return min(refined, key=lambda candidate: candidate.loss)


def _forward(folds: list[SoftmaxFold], n_features: int) -> _Model:
    model = _fit(folds, [])
    while rest := sorted(set(range(n_features)) - set(model.columns)):
        larger = _best_change(folds, model, rest)
        if larger.loss >= model.loss - TOLERANCE and model.columns:
            break
        model = larger
    return model


def _backward(folds: list[SoftmaxFold], n_features: int, slack: float) -> _Model:
    model = _fit(folds, list(range(n_features)))
    limit = model.loss + slack
    while len(model.columns) > 1 and (smaller := _best_change(folds, model, model.columns)).loss <= limit:
        model = smaller
    return model
