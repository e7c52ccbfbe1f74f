"""From a few labels to a class for every nucleus."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._fitting import undone_on_failure
from .._labels import encode_labels, of_one_kind
from ..files.properties import PROBABILITY
from ..table import as_nuclei, match_rows
from ._base import Phenotyper, candidate_rows, encoded, is_fitted, learns_from_labels, take
from ._hardness import Ease
from ._rules import BorrowedRule, Learner, LinearRule
from ._sample import draw_rows, row_keys
from ._scores import Validation, validate
from ._space import FeatureSpace
from ._suggest import instructive, typical

MOST_POOLED = 6000  # rows that stand for all nuclei in each fold
MOST_KNOWN = 2000  # labels that a suggestion takes into account
SEEN_LABELS = "the encoder has learned from labels, so the scores read high if those were the same ones"


class _Lesson(NamedTuple):
    """What makes a rule from labelled features; those `features`; and for the default rule, those of a `pool`."""

    learn: Learner
    features: np.ndarray
    pool: np.ndarray


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: math.ceil(len(rows) / MOST_POOLED)]


def _has_probabilities(model: "NucleiClassifier") -> bool:
    return model.classifier is None or hasattr(model.classifier, "predict_proba")


class NucleiClassifier(ClassifierMixin, Phenotyper):
    """Learns classes of nuclei from a few labels, says how far to trust it, and suggests what to label next.

    Pass all nuclei to `fit`, with a missing `y` for those without a label: the default classifier learns from those
    too. Of a large table it encodes only patches of tissue with 30,000 nuclei, and up to 30,000 labels of each class,
    shared evenly among the images. The result does not depend on the order of the rows.

    Parameters
    ----------
    encoder : transformer of nuclei, optional
        By default `CellTypeEncoder()`, which needs no training. One that is already fitted stays frozen.
    classifier : scikit-learn classifier, optional
        For the labelled rows' features. By default a softmax classifier, which draws on where the unlabelled rows
        gather, and in which a label of a rare class counts for more.
    verbose : bool, default=True
        Print the scores after `fit`, and show the default encoder's progress.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    scores_ : DataFrame
        A row for each class, from folds of whole images: `precision`, `recall`, `f1`, the number of `labels`, and
        `f1_low` and `f1_high`, the ends of a 95% interval. A class that no fold could learn has missing scores.
        If the labelled nuclei are harder than most, as suggested ones are, the default classifier's scores are
        corrected for that, so that they hold for all nuclei.
    accuracy_ : float
    accuracy_interval_ : two floats
    confusion_ : DataFrame
        The held-out labels, with a row for each true class and a column for each predicted one. It is not
        corrected.
    caveats_ : list of str
        Why the scores cannot be trusted yet, if so. `fit` warns of each.
    encoder_ : the fitted encoder
    """

    _default_encoder = "CellTypeEncoder"
    _reported: ClassVar = {"validation": "validation_", "labelled": "labelled_keys_"}

    validation_: Validation

    def __init__(self, encoder: Any = None, classifier: Any = None, *, verbose: bool = True) -> None:
        self.encoder = encoder
        self.classifier = classifier
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from a nuclei table, or crops, and each row's class, or a missing value.

        `groups`, such as each row's patient, or the name of such a column, takes the images' place in the folds.
        """
        nuclei, y = as_nuclei(X), of_one_kind(match_rows(X, y, "y"))
        codes, classes = encode_labels(y, len(nuclei), type(self).__name__)
        pool, labelled = draw_rows(nuclei, codes)
        groups = None if groups is None else _labelled_groups(X, groups, labelled)
        with undone_on_failure(self):
            self.classes_, self.encoder_ = classes, self._fitted_encoder(X, y)
            lesson = self._lesson(self.encoder_, X, pool, labelled)
            self.rule_ = lesson.learn(lesson.features, codes[labelled])
            ease = None
            if self.classifier is None:
                ease = Ease.if_low(self.rule_.scores(lesson.features), self.rule_.scores(lesson.pool))

            def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
                own = lesson
                if learns_from_labels(self.encoder) and not is_fitted(self.encoder):
                    hidden = np.full(len(codes), None)
                    hidden[labelled[train]] = classes[codes[labelled[train]]]
                    own = self._lesson(self._fitted_encoder(X, hidden), X, pool, labelled)
                rule = own.learn(own.features[train], codes[labelled[train]])
                if ease is not None:
                    is_unseen = ~np.isin(nuclei.codes[_thinned(pool)], nuclei.codes[labelled[train]])
                    ease.add_fold(test, rule.scores(own.features[test]), rule.scores(own.pool), is_unseen)
                return rule.predict(own.features[test])

            self.validation_ = validate(predict, nuclei[labelled], codes[labelled], classes, groups, ease)
            if learns_from_labels(self.encoder) and is_fitted(self.encoder):
                self.validation_ = replace(self.validation_, caveats=[*self.caveats_, SEEN_LABELS])
            self.labelled_keys_ = np.unique(row_keys(nuclei[codes >= 0]))
        if self.verbose:
            print(self.describe(), flush=True)
        for caveat in self.caveats_:
            warnings.warn(caveat, stacklevel=2)
        return self

    def _lesson(self, encoder: Any, X: Any, pool: np.ndarray, labelled: np.ndarray) -> _Lesson:
        if self.classifier is not None:
            features = encoded(encoder, take(X, labelled))
            return _Lesson(partial(BorrowedRule.fitted, self.classifier, self.classes_), features, features[:0])
        rows = np.union1d(pool, labelled)
        features = encoded(encoder, take(X, rows))
        own, pooled = (features[np.searchsorted(rows, part)] for part in (labelled, pool))
        space, thinned = FeatureSpace.fitted(pooled), _thinned(pooled)
        return _Lesson(partial(LinearRule.fitted, space, thinned), own, thinned)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Of shape (n_nuclei, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.rule_.predict_proba(encoded(self.encoder_, X))

    def from_features(self, features: Any) -> pd.DataFrame:
        if not _has_probabilities(self):
            return super().from_features(features)
        features = np.asarray(features, np.float32)
        shares = self.rule_.predict_proba(features)
        codes = shares.argmax(axis=1) if self.classifier is None else self.rule_.predict(features)
        table = pd.DataFrame(shares, columns=[f"{PROBABILITY}{name}" for name in self.classes_])
        return table.assign(**{"class": self.classes_[codes]})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        y = np.asarray(match_rows(X, y, "y"), object).ravel()
        if len(y) != len(X):
            raise ValueError(f"y has {len(y)} values, but X has {len(X)} rows; pass one label for each")
        rows = np.flatnonzero(~pd.isna(y))
        weights = None if sample_weight is None else np.asarray(match_rows(X, sample_weight, "sample_weight"))[rows]
        return accuracy_score(y[rows].tolist(), self.predict(take(X, rows)), sample_weight=weights)

    def suggest(self, X: Any, n: int = 20) -> Any:
        """The `n` rows of `X` that are most worth labelling: uncertain, unlike each other, and from many images.

        Nuclei that had a label in `fit` are left out. Before any `fit`, the rows are typical ones of every kind.
        """
        nuclei = as_nuclei(X)
        is_open = ~np.isin(row_keys(nuclei), getattr(self, "labelled_keys_", []))
        rows = candidate_rows(X, n, is_open)
        if not len(rows):
            return take(X, rows)
        if not hasattr(self, "rule_"):
            features = encoded(self._fitted_encoder(X), take(X, rows))
            return take(X, rows[typical(FeatureSpace.fitted(features).place(features), nuclei.codes[rows], n)])
        known = np.flatnonzero(~is_open)
        known = known[np.argsort(row_keys(nuclei[known]))[:MOST_KNOWN]]
        features = encoded(self.encoder_, take(X, np.r_[rows, known]))
        space = self.rule_.space if isinstance(self.rule_, LinearRule) else FeatureSpace.fitted(features)
        points, known_points = np.split(space.place(features), [len(rows)])
        scores = self.rule_.scores(features[: len(rows)])
        return take(X, rows[instructive(points, nuclei.codes[rows], n, scores, known_points)])

    def describe(self) -> str:
        """The scores as text."""
        check_is_fitted(self)
        low, high = self.accuracy_interval_
        accuracy = f"Accuracy {self.accuracy_:.0%} (95% interval {low:.0%} to {high:.0%})"
        if np.isnan(self.accuracy_):
            accuracy = "Accuracy unknown"
        heading = f"{accuracy}, from {self.scores_['labels'].sum():,} labels in {self.validation_.method}"
        return f"{heading}\n{self.scores_.rename_axis(None).to_string(float_format='{:.2f}'.format, na_rep='?')}"

    @property
    def scores_(self) -> pd.DataFrame:
        return self.validation_.scores.set_axis(pd.Index(self.classes_, name="class"))

    @property
    def accuracy_(self) -> float:
        return self.validation_.accuracy[0]

    @property
    def accuracy_interval_(self) -> tuple[float, ...]:
        return self.validation_.accuracy[1:]

    @property
    def confusion_(self) -> pd.DataFrame:
        true, predicted = (pd.Index(self.classes_, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(self.validation_.confusion, true, predicted)

    @property
    def caveats_(self) -> list[str]:
        return list(self.validation_.caveats)


def _labelled_groups(X: Any, groups: Any, labelled: np.ndarray) -> np.ndarray:
    if isinstance(groups, str):
        if not isinstance(X, pd.DataFrame) or groups not in X:
            raise ValueError(f"groups is {groups!r}, which is not a column of X; pass each row's group instead")
        groups = X[groups]
    values = np.asarray(match_rows(X, groups, "groups"), object).ravel()
    if len(values) != len(X):
        raise ValueError(f"groups has {len(values)} values, but X has {len(X)} rows; pass one for each")
    return values[labelled]
