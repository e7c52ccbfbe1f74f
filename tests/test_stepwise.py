import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nuclei_features import ImageKFold, StepwiseSelector
from nuclei_features.selection._softmax import SoftmaxFold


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


def test_rows_are_matched_by_index_and_named_groups_stay_whole():
    X, y = make_classification(300, 5, n_informative=3, n_classes=3, random_state=0)
    index = pd.MultiIndex.from_arrays(
        [np.arange(300) % 3, np.arange(300) % 12, range(300)], names=["patient", "image", "id"]
    )
    X, y, groups = pd.DataFrame(X, index), pd.Series(y, index), pd.Series(np.arange(300) % 3, index)
    expected = StepwiseSelector().fit(X.to_numpy(), y.to_numpy(), groups.to_numpy()).losses_
    assert StepwiseSelector().fit(X, y[::-1], groups.sample(frac=1, random_state=0)).losses_ == expected
    assert StepwiseSelector(cv=ImageKFold(3, "patient")).fit(X, y).losses_ == pytest.approx(expected)
    with pytest.raises(ValueError, match="groups has one value"):
        StepwiseSelector().fit(X, y, np.zeros(300))


def test_many_columns_go_in_batches(monkeypatch):
    random = np.random.default_rng(0)
    y, X = random.integers(2, size=3000), random.normal(size=(3000, 160))
    X[:, :4] += y[:, None]
    X[:, 4:8] = X[:, :4]
    sizes, guess = [], SoftmaxFold.guess_removals
    monkeypatch.setattr(SoftmaxFold, "guess_removals", lambda *args: sizes.append(len(args[1])) or guess(*args))
    monkeypatch.setattr("nuclei_features.selection._walks.ONE_BY_ONE", 10)
    support = StepwiseSelector("backward", cv=2, slack=0).fit(X, y).support_
    assert len(set(sizes)) < 40
    every = plain_loss(X, y, range(160), KFold(2))
    assert support.sum() <= 4 and plain_loss(X, y, np.flatnonzero(support), KFold(2)) <= every


def test_of_two_copies_only_one_is_removable():
    random = np.random.default_rng(0)
    y, X = random.integers(3, size=400), random.normal(size=(400, 4))
    X[:, 0] = X[:, 1] = X[:, 0] + y
    fold = SoftmaxFold(X, y, np.arange(300), np.arange(300, 400))
    assert fold.removable_together([0, 1, 2, 3], fold.fit([0, 1, 2, 3]), [1, 2, 0, 3]) == [1, 2, 3]


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 2500"):
        StepwiseSelector().fit(np.zeros((9, 2501)), np.arange(9) % 3)


def test_sorted_classes_constant_columns_and_missing_labels():
    X, y = load_iris(return_X_y=True)
    selector = StepwiseSelector().fit(np.c_[X, np.ones(150)], np.where(np.arange(150) % 9, y, np.nan))
    assert selector.support_[3] and not selector.support_[4]
    assert selector.losses_[selector.method_] < 0.3


@parametrize_with_checks([StepwiseSelector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
