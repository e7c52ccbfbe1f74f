"""What the classifier and the clusterer share: an encoder that may come fitted, and a rule on its features."""

import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_scalar, get_tags
from sklearn.utils.validation import check_is_fitted

from .. import encoders
from .._saving import SaveMixin
from ..table import as_nuclei
from ._rules import Rule
from ._sample import Quotas, draw_rows

CANDIDATES_EACH = 5  # for each suggestion, at least


class Phenotyper(SaveMixin, BaseEstimator):
    _saved: ClassVar = {"encoder": "encoder_", "rule": "rule_", "classes": "classes_"}
    _default_encoder: ClassVar[str]

    encoder: Any
    verbose: bool
    encoder_: Any
    rule_: Rule
    classes_: np.ndarray

    def new_encoder(self) -> Any:
        """The encoder as `fit` takes it. A fitted one is copied, so that a new fit of the original changes nothing."""
        if self.encoder is None:
            return getattr(encoders, self._default_encoder)(verbose=self.verbose)
        if not hasattr(self.encoder, "transform") or isinstance(self.encoder, type):
            raise TypeError(f"encoder is {self.encoder!r}; pass a transformer of nuclei, such as PretrainedEncoder()")
        if is_fitted(self.encoder):
            return copy.deepcopy(self.encoder.estimator if isinstance(self.encoder, FrozenEstimator) else self.encoder)
        return clone(self.encoder)

    def _fitted_encoder(self, X: Any, y: Any = None) -> Any:
        encoder = self.new_encoder()
        return encoder if is_fitted(encoder) else encoder.fit(X, y)

    def from_features(self, features: Any) -> pd.DataFrame:
        """For features that `encoder_` gave, a table of any `probability_<class>`, and then the `class`."""
        return pd.DataFrame({"class": self.classes_[self.rule_.predict(np.asarray(features, np.float32))]})

    def predict(self, X: Any) -> np.ndarray:
        """The class of each nucleus."""
        check_is_fitted(self)
        return self.classes_[self.rule_.predict(encoded(self.encoder_, X))]

    def __sklearn_clone__(self) -> Self:
        """A fitted encoder stays frozen in cross-validation and searches too."""
        cloned = super().__sklearn_clone__()
        if self.encoder is not None and is_fitted(self.encoder):
            cloned.encoder = copy.deepcopy(self.encoder)
        return cloned

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def is_fitted(encoder: Any) -> bool:
    if isinstance(encoder, Pipeline):  # whose own answer is that of its last step
        return all(is_fitted(step) for _, step in encoder.steps if step not in (None, "passthrough"))
    try:
        check_is_fitted(encoder)
    except NotFittedError:
        return False
    except (TypeError, AttributeError):  # it is not one of scikit-learn's, so it cannot be cloned either
        return True
    return True


def learns_from_labels(encoder: Any) -> bool:
    """One that only looks up another's features answers for it, in `has_seen_labels`."""
    if not isinstance(encoder, BaseEstimator):
        return getattr(encoder, "has_seen_labels", False)
    parts = [encoder, *encoder.get_params().values()]
    return any(get_tags(part).target_tags.required for part in parts if isinstance(part, BaseEstimator))


def take(X: Any, rows: np.ndarray) -> Any:
    """Rows by position, of the same kind as `X`."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return [X[row] for row in rows] if isinstance(X, list | tuple) else X[rows]


def encoded(encoder: Any, X: Any) -> np.ndarray:
    return np.asarray(encoder.transform(X), np.float32)


def candidate_rows(X: Any, n: int, is_open: np.ndarray | None = None) -> np.ndarray:
    """The open rows of the pool; of a larger one, if that leaves too little choice."""
    check_scalar(n, "n", Integral, min_val=0)
    nuclei = as_nuclei(X)
    is_open = np.ones(len(nuclei), bool) if is_open is None else is_open
    quotas = Quotas.shared_by(max(len(nuclei.sources), 1))
    while True:
        pool = draw_rows(nuclei, quotas=quotas).pool
        if len(rows := pool[is_open[pool]]) >= CANDIDATES_EACH * n or len(pool) == len(nuclei):
            return rows[~nuclei[rows].duplicated()]
        quotas = quotas._replace(pool=4 * quotas.pool)
