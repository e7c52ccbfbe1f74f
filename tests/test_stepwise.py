import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nuclei_features import StepwiseSelector


def plain_loss(X, y, columns, cv, groups=None):
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000))
    return -cross_val_score(model, X[:, sorted(columns)], y, groups=groups, cv=cv, scoring="neg_log_loss").mean()


@pytest.mark.parametrize("seed", range(2))
def test_equals_trying_every_column_with_scikit_learn(seed):
    X, y = make_classification(400, 9, n_informative=4, n_redundant=0, n_classes=3, random_state=seed)

    def walk(columns, candidates, limit):
        loss = plain_loss(X, y, columns, KFold(3)) if columns else np.inf
        first = loss
        while candidates(columns):
            new_loss, column = min((plain_loss(X, y, columns ^ {c}, KFold(3)), c) for c in candidates(columns))
            if new_loss > limit(first, loss):
                break
            columns, loss = columns ^ {column}, new_loss
        return columns

    forward = walk(set(), lambda columns: set(range(9)) - columns, lambda first, last: last)
    backward = walk(set(range(9)), lambda columns: columns, lambda first, last: first + 0.05)
    expected = {
        "forward": forward,
        "backward": backward,
        "union": forward | backward,
        "intersection": forward & backward,
    }
    selector = StepwiseSelector().fit(X, y)
    assert {name: set(np.flatnonzero(support)) for name, support in selector.supports_.items()} == expected
    assert selector.losses_ == pytest.approx({n: plain_loss(X, y, c, KFold(3)) for n, c in expected.items()}, abs=1e-3)
    assert selector.losses_[selector.method_] == min(selector.losses_.values())
    assert set(np.flatnonzero(StepwiseSelector("backward").fit(X, y).support_)) == backward


def test_groups_come_from_the_argument_or_the_index():
    X, y = make_classification(300, 5, n_informative=3, n_classes=3, random_state=0)
    groups = np.random.default_rng(0).integers(6, size=300)
    selector = StepwiseSelector().fit(X, y, groups)
    expected = plain_loss(X, y, np.flatnonzero(selector.support_), GroupKFold(3), groups)
    assert selector.losses_[selector.method_] == pytest.approx(expected, abs=1e-3)
    assert StepwiseSelector().fit(pd.DataFrame(X, pd.Index(groups, name="image")), y).losses_ == selector.losses_


def test_sorted_classes_constant_columns_and_missing_labels():
    X, y = load_iris(return_X_y=True)
    selector = StepwiseSelector().fit(np.c_[X, np.ones(150)], np.where(np.arange(150) % 9, y, np.nan))
    assert selector.support_[3] and not selector.support_[4]
    assert selector.losses_[selector.method_] < 0.3


@parametrize_with_checks([StepwiseSelector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
