"""Rules that give features a class, as a number: our own, and a user's classifier."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from .._records import record
from ._space import FeatureSpace

C = 3.0
# A label counts by its class's number of labels to the power of minus this. At 0 a rare class is swamped; at 1 it is
# predicted far more often than it occurs.
BALANCE = 0.65
# Few labels leave a rare class underrated even so. Its odds are then raised by its share of all nuclei to the power of
# minus this, which fades beyond so many labels.
LIFT, FEW_LABELS = 0.3, 300


@record("linear_rule")
class LinearRule:
    """A softmax over linear scores of a row's place in a `FeatureSpace`."""

    space: Annotated[FeatureSpace, "space"]
    weights: Annotated[np.ndarray, "weights"]
    bias: Annotated[np.ndarray, "bias"]

    @classmethod
    def fitted(cls, space: FeatureSpace, pool: np.ndarray, features: np.ndarray, codes: np.ndarray) -> Self:
        """`pool` has the features of a sample of all nuclei. A class that `codes` skips is never predicted."""
        counts = np.bincount(codes)
        importance = counts[codes] ** -BALANCE
        found = LogisticRegression(C=C, max_iter=1000)
        found.fit(space.place(features), codes, sample_weight=importance / importance.mean())
        weights = np.zeros((found.n_features_in_, len(counts)), np.float32)
        bias = np.where(counts > 0, 0, -np.inf).astype(np.float32)
        scored = found.classes_[-len(found.coef_) :]  # of two classes, the first has a score of 0
        weights[:, scored], bias[scored] = found.coef_.T, found.intercept_
        shares = cls(space, weights, bias).predict_proba(pool).mean(axis=0) + 1e-3
        return cls(space, weights, (bias - LIFT * min(FEW_LABELS / len(codes), 1) * np.log(shares)).astype(np.float32))

    @classmethod
    def nearest_of(cls, space: FeatureSpace, centres: np.ndarray) -> Self:
        """The highest score is that of the nearest centre."""
        return cls(space, np.ascontiguousarray(2 * centres.T), -np.square(centres).sum(axis=1))

    def scores(self, features: np.ndarray) -> np.ndarray:
        return self.space.project(features, self.weights) + self.bias

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.scores(features).argmax(axis=1)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.scores(features).astype(np.float64), axis=1)


@record("borrowed_rule")
class BorrowedRule:
    """A scikit-learn classifier. It learns the classes by name, since its parameters may refer to them."""

    classifier: Annotated[Any, "classifier"]
    classes: Annotated[np.ndarray, "classes"]

    @classmethod
    def fitted(cls, classifier: Any, classes: np.ndarray, features: np.ndarray, codes: np.ndarray) -> Self:
        return cls(clone(classifier).fit(features, classes[codes]), classes)

    def predict(self, features: np.ndarray) -> np.ndarray:
        if not len(features):
            return np.empty(0, int)
        return np.searchsorted(self.classes, self.classifier.predict(features))

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return self.classifier.predict_proba(features) if len(features) else np.empty((0, len(self.classes)))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Higher for a likelier class, on whatever scale the classifier has."""
        if hasattr(self.classifier, "predict_proba"):
            return np.log(self.predict_proba(features) + 1e-3)
        if not hasattr(self.classifier, "decision_function"):
            return np.eye(len(self.classes))[self.predict(features)]
        scores = self.classifier.decision_function(features)
        return scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])


Rule = LinearRule | BorrowedRule
Learner = Callable[[np.ndarray, np.ndarray], Rule]  # from features and their classes
