"""Stepwise feature selection."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from .._labels import encode_labels
from .._saving import SaveMixin
from ..table import match_rows
from ._folds import ImageKFold, group_codes
from ._softmax import SoftmaxFold
from ._walks import backward, fit_columns, forward

METHODS = ("forward", "backward", "union", "intersection")
MAX_WEIGHTS = 5000  # their Hessian then takes 200 MB


class StepwiseSelector(SaveMixin, SelectorMixin, BaseEstimator):
    """Select numeric features by the validation log loss of a softmax classifier.

    At each step, one Newton step ranks every candidate, and the best four are fitted in full. A model of over
    70 columns gains or loses up to a fifth of them in a step.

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
        In units of the log loss.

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
        """Select columns of `X`. Rows whose `y` is missing are skipped. What has an index is matched by it."""
        if self.method not in ("best", *METHODS):
            raise ValueError(f"method is {self.method!r}, but must be 'best' or one of {METHODS}")
        check_scalar(self.slack, "slack", Real, min_val=0)
        y, groups = match_rows(X, y, "y"), match_rows(X, groups, "groups")
        table, X = X, validate_data(self, X, dtype=np.float64)
        check_consistent_length(X, groups)
        codes, classes = encode_labels(y, len(X), type(self).__name__)
        if self.method != "forward" and X.shape[1] > (limit := MAX_WEIGHTS // (len(classes) - 1)):
            raise ValueError(
                f"X has {X.shape[1]} columns, but with {len(classes)} classes method={self.method!r} takes at most "
                f"{limit}; use method='forward', or reduce the columns first"
            )
        splits = self._splits(table if isinstance(table, pd.DataFrame) else X, codes, groups)
        folds = [SoftmaxFold(X, codes, train, validation) for train, validation in splits]

        models = {}
        if self.method != "backward":
            models["forward"] = forward(folds, X.shape[1])
        if self.method != "forward":
            models["backward"] = backward(folds, X.shape[1], self.slack)
        if len(models) == 2:
            first, second = (set(model.columns) for model in models.values())
            models["union"] = fit_columns(folds, sorted(first | second))
            models["intersection"] = fit_columns(folds, sorted(first & second))
        self.supports_ = {name: np.isin(np.arange(X.shape[1]), model.columns) for name, model in models.items()}
        self.losses_ = {name: model.loss for name, model in models.items()}
        best = min((name for name in models if models[name].columns), key=self.losses_.__getitem__)
        self.method_ = best if self.method == "best" else self.method
        self.support_ = self.supports_[self.method_]
        return self

    def _splits(self, X: Any, codes: np.ndarray, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        known = np.flatnonzero(codes >= 0)
        if not isinstance(self.cv, Integral) and not hasattr(self.cv, "split"):
            return [(np.intersect1d(a, known), np.intersect1d(b, known)) for a, b in self.cv]
        X, y = X.take(known, axis=0), codes[known]
        if groups is not None:
            groups = np.asarray(groups)[known]
            if group_codes(groups, "groups").max() == 0:
                raise ValueError("groups has one value among the labelled rows, so no fold can hold a group out")
        elif not isinstance(self.cv, KFold | StratifiedKFold | ImageKFold):  # two warn of any, and one finds its own
            has_images = isinstance(X, pd.DataFrame) and "image" in X.index.names
            groups = X.index.get_level_values("image") if has_images else None
        if hasattr(self.cv, "split"):
            splitter = self.cv
        elif groups is not None and (n_groups := len(pd.unique(groups))) > 1:
            splitter = GroupKFold(min(int(self.cv), n_groups))
        else:
            splitter, groups = KFold(self.cv), None
            if any(len(set(y[train])) < len(set(y)) for train, _ in splitter.split(y)):  # sorted by class
                splitter = StratifiedKFold(self.cv)
        return [(known[a], known[b]) for a, b in splitter.split(X, y, groups)]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
