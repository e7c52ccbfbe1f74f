import functools
import os
import pickle
import subprocess
import sys
import threading
from types import ModuleType

import cloudpickle
import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import nuclei_features as nf
from nuclei_features._identity import identity


def defined(source, **names):
    exec(source, names := {"__name__": "__main__", "np": np, "BaseEstimator": BaseEstimator, **names})
    return names["f"]


def module_with(**members):
    module = ModuleType("users_own")
    vars(module).update(members)
    return module


PROGRAMS = {
    "constant": lambda k: defined(f"f = lambda X: X[:, :{k}]"),
    "nested constant": lambda k: defined(f"f = lambda X: [x + {k} for x in X]"),
    "attribute": lambda k: defined(f"f = lambda X: np.{['sin', 'cos'][k - 1]}(X)"),
    "default": lambda k: lambda X, n=k: X[:, :n],
    "keyword default": lambda k: lambda X, *, n=k: X[:, :n],
    "closure": lambda k: lambda X: X * k,
    "global": lambda k: defined("f = lambda X: X @ W", W=np.r_[np.zeros(5000), k, np.zeros(5000)]),
    "helper": lambda k: defined(f"def g(n): return g(n - 1) if n else {k}\nf = lambda X: g(X)"),
    "cached helper": lambda k: defined(f"from functools import cache\ng = cache(lambda: {k})\nf = lambda: g()"),
    "module": lambda k: defined("f = lambda X: X * own.K", own=module_with(K=k, lock=threading.Lock())),
    "partial": lambda k: functools.partial(np.round, decimals=k),
    "method": lambda k: StandardScaler().fit([[0], [k]]).transform,
    "class": lambda k: defined(f"class F(BaseEstimator):\n def fit(self, X, w=1): return super().fit({k})\nf = F()"),
    "network": lambda k: torch.nn.Sequential(torch.nn.LeakyReLU(k), torch.nn.BatchNorm1d(2)),
}


@pytest.mark.parametrize("make", PROGRAMS.values(), ids=PROGRAMS)
def test_programs_are_known_by_all_that_they_do(make):
    first, again, other = (identity(FunctionTransformer(make(k))) for k in (1, 1, 2))
    assert first == again != other and None not in (first, other)


@pytest.mark.parametrize("name", ["closure", "helper", "class"])
def test_a_program_is_the_same_on_a_worker(name):
    program = PROGRAMS[name](1)
    before = identity(program)
    assert identity(pickle.loads(cloudpickle.dumps(program))) == before


def test_what_cannot_be_told_has_no_identity():
    lock, own = threading.Lock(), module_with(K=1)
    for value in (lambda: lock, lambda: eval("K"), lambda name: getattr(own, name), (x for x in "a")):
        assert identity(make_pipeline(FunctionTransformer(value))) is None


@pytest.mark.parametrize(
    "classifier",
    [
        KNeighborsClassifier(algorithm="kd_tree"),
        RandomForestClassifier(3, random_state=0),
        HistGradientBoostingClassifier(max_iter=2, random_state=0),
        SVC(random_state=0),
        CalibratedClassifierCV(LogisticRegression(), cv=2),
        GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_a_classifier_is_known_by_its_fit_however_it_is_used(classifier):
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.array(["a", "b"] * 30)
    fitted = clone(classifier).fit(X, y)
    known = identity(fitted)
    fitted.predict(X)
    assert known == identity(fitted) == identity(pickle.loads(pickle.dumps(fitted)))
    assert known == identity(clone(classifier).fit(X, y))
    assert len({known, identity(classifier), identity(clone(classifier).fit(X + 1, y)), None}) == 4


def test_an_encoder_is_known_by_what_it_computes(nuclei, tmp_path):
    encoder = nf.BTEncoder(max_epochs=1, width=4, random_state=0, verbose=False)
    first, again = (clone(encoder).fit(nuclei[:20]) for _ in range(2))
    first.save(tmp_path / "file")
    again.set_params(device="cpu", verbose=True).transform(nuclei[:2])
    copies = again, nf.load(tmp_path / "file"), pickle.loads(pickle.dumps(first))
    assert set(map(identity, copies)) == {identity(first)}
    others = encoder, clone(encoder).set_params(lr=0.1), clone(encoder).fit(nuclei[:21]), FrozenEstimator(first)
    assert len({None, identity(first), *map(identity, others)}) == 6


def test_parameters_count_after_a_fit_if_prediction_reads_them(nuclei):
    encoder = nf.NeighborhoodEncoder(nf.ManualEncoder(), 3).fit(nuclei)
    assert identity(encoder) == identity(encoder.set_params(encoder__n_jobs=1))
    assert identity(encoder) != identity(encoder.set_params(n_neighbors=15))


def test_replaced_weights_make_another_encoder(tmp_path):
    encoder, known = nf.PretrainedEncoder(tmp_path / "weights"), set()
    for content in ("a", "b", "a"):
        (tmp_path / "weights").write_text(content)
        known.add(identity(encoder))
    assert len(known) == 2


def test_it_is_the_same_in_another_process():
    program = (
        "from sklearn.preprocessing import FunctionTransformer; from nuclei_features._identity import identity\n"
        "NAMES = {'a', 'b', 'c', 'd'}; print(identity(FunctionTransformer(lambda x: x in NAMES or x in {'e', 'f'})))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second != b"None\n"
