import subprocess
import sys
import time

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf
from nuclei_features.datasets import make_nuclei
from nuclei_features.selection._trials import Validator
from nuclei_features.training import Schedule

pytestmark = pytest.mark.filterwarnings("ignore:with .* labelled nuclei")


def quick_bt(**settings):
    return nf.BTEncoder(**{"max_epochs": 2, "context": False, "width": 4, "batch_size": 16} | settings)


def images(table):
    return set(table.index.get_level_values("image"))


def test_folds_hold_whole_images_whatever_the_index(nuclei):
    shuffled = nuclei.sample(frac=1, random_state=0)
    splits = list(nf.ImageKFold(3).split(shuffled.reset_index(drop=True)))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(nuclei)))
    assert all(not images(shuffled.iloc[a]) & images(shuffled.iloc[b]) for a, b in splits)


def test_folds_by_patient(nuclei):
    table = nuclei.assign(patient=nuclei.index.get_level_values("image").isin(["synthetic_0", "synthetic_3"]))
    assert [table["patient"].iloc[test].nunique() for _, test in nf.ImageKFold(2, "patient").split(table)] == [1, 1]
    with pytest.raises(ValueError, match="'ward'"):
        next(nf.ImageKFold(2, "ward").split(table))


def patients(table):
    return pd.Series(pd.factorize(table.index.get_level_values("image"))[0] // 2, table.index)


def test_named_groups_are_never_divided(nuclei):
    table = nuclei.assign(patient=patients(nuclei))
    with pytest.raises(ValueError, match="'patient' has 2 value"):
        next(nf.ImageKFold(3, "patient").split(table))
    with pytest.raises(ValueError, match="groups has 2 value"):
        next(nf.ImageKFold(3).split(table, groups=table["patient"]))
    with pytest.raises(ValueError, match="groups is missing in row 0"):
        next(nf.ImageKFold(2).split(table, groups=table["patient"].shift()))


def test_folds_match_groups_by_index(nuclei):
    groups = patients(nuclei)
    splits = nf.ImageKFold(2).split(nuclei, groups=groups.sample(frac=1, random_state=0))
    assert [groups.iloc[test].nunique() for _, test in splits] == [1, 1]


def test_folds_of_plain_features(nuclei):
    X, y, groups = nuclei[["x", "y"]].to_numpy(), nuclei["type"].to_numpy(), patients(nuclei).to_numpy()
    with pytest.raises(ValueError, match="groups="):
        next(nf.ImageKFold(2).split(X))
    read_back = nuclei.reset_index()[["image", "x"]]
    assert [len(images(nuclei.iloc[test])) for _, test in nf.ImageKFold(4).split(read_back)] == [1] * 4
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            sorted(cross_validate(KNeighborsClassifier(), X, y, cv=cv, params={"groups": groups})["test_score"])
            for cv in (nf.ImageKFold(2), GroupKFold(2))
        )
    assert ours == theirs


def test_one_image_is_cut_into_strips():
    table = make_nuclei(1, random_state=0)
    strips = [table.iloc[test] for _, test in nf.ImageKFold(4).split(table)]
    assert np.ptp([len(strip) for strip in strips]) <= 1
    assert all(min(np.ptp(strip["x"]), np.ptp(strip["y"])) < 100 for strip in strips)


def test_every_fold_gets_labels(nuclei):
    y = nuclei["type"].where(nuclei.index.get_level_values("image") > "synthetic_1")
    assert all(y.iloc[test].notna().sum() > 10 for _, test in nf.ImageKFold(2).split(nuclei, y))


def test_search_scores_as_scikit_learn_does(nuclei):
    with pytest.warns(UserWarning, match=r"k = (\d+)") as caught:
        search = nf.EncoderSearch([nf.ManualEncoder(standardize=False), nf.ManualEncoder()], cv=2, scoring="f1_macro")
        search.fit(nuclei, nuclei["type"])
    k = int(str(caught[0].message).split("k = ")[1].split(",")[0])
    model = make_pipeline(nf.ManualEncoder(), KNeighborsClassifier(k))
    expected = cross_val_score(model, nuclei, nuclei["type"], cv=nf.ImageKFold(2), scoring="f1_macro").mean()
    assert search.best_score_ == pytest.approx(expected) and search.best_encoder_.standardize
    assert search.results_["encoder"].tolist() == ["ManualEncoder", "ManualEncoder-2"]
    np.testing.assert_array_equal(search.transform(nuclei), nf.ManualEncoder().fit_transform(nuclei))


def test_search_starts_as_given_and_is_repeatable(nuclei):
    def results():
        search = nf.EncoderSearch({"manual": nf.ManualEncoder(), "bt": quick_bt()}, n_trials=3, cv=2, random_state=0)
        return search.fit(nuclei, nuclei["type"]).results_.drop(columns="seconds")

    first = results()
    assert first["params"].tolist()[:2] == [{}, {}]
    assert set(first["params"][2]) == {"lr", "weight_decay", "lambda_", "sdcl", "inject_size", "max_epochs"}
    pd.testing.assert_frame_equal(first, results())


def test_unlabelled_rows_train_but_never_from_validation_images(nuclei, monkeypatch):
    seen, original = [], nf.BTEncoder._fit
    monkeypatch.setattr(nf.BTEncoder, "_fit", lambda self, X, *a, **k: seen.append(X) or original(self, X, *a, **k))
    y = nuclei["type"].where(np.arange(len(nuclei)) % 2 == 0)
    nf.EncoderSearch([quick_bt()], n_trials=1, cv=2).fit(nuclei, y)
    assert len(seen[0]) + len(seen[1]) == len(seen[2]) == len(nuclei)
    assert not set(seen[0].sources) & set(seen[1].sources)


def test_failing_settings(nuclei):
    search = nf.EncoderSearch({"bt": quick_bt()}, n_trials=3, cv=2, search_spaces={"bt": {"depth": [(0, 1, 1)]}})
    results = search.fit(nuclei, nuclei["type"]).results_
    assert results["state"].tolist() == ["complete", "fail", "fail"] and "depth is (0, 1, 1)" in results["error"][1]
    with pytest.raises(ValueError, match="depth is"):
        search.set_params(encoders={"bt": quick_bt(depth=0)}).fit(nuclei, nuclei["type"])
    with pytest.raises(ValueError, match="'colour'"):
        search.set_params(search_spaces={"bt": {"colour": [1]}}).fit(nuclei, nuclei["type"])


@pytest.mark.parametrize("wrap", [lambda encoder: encoder, nf.NeighborhoodEncoder])
def test_weak_trials_are_pruned_during_training(nuclei, monkeypatch, wrap):
    monkeypatch.setattr(Validator, "_score", lambda self, encoder, *args: getattr(encoder, "encoder", encoder).lr)
    encoder = wrap(quick_bt(max_epochs=4))
    space = {next(key for key in encoder.get_params() if key.endswith("lr")): [1e-5]}
    search = nf.EncoderSearch({"bt": encoder}, n_trials=2, cv=2, search_spaces={"bt": space}).fit(
        nuclei, nuclei["type"]
    )
    assert search.results_["state"].tolist() == ["complete", "pruned"]
    assert list(search.study_.trials[1].intermediate_values) == [1]


def test_timeout_shortens_an_endless_training(nuclei):
    search = nf.EncoderSearch([quick_bt(max_epochs=10**7)], n_trials=None, timeout=3, cv=2).fit(nuclei, nuclei["type"])
    assert search.best_encoder_.max_time < 3
    assert len(search.results_) == 1  # a second trial could not train as long


def test_a_timeout_too_short_to_train_in_is_overrun_but_the_users_limit_is_not(nuclei):
    class Slow(FunctionTransformer):
        def __init__(self, max_time=None):
            super().__init__(lambda table: table[["x"]].to_numpy())
            self.max_time = max_time

        def fit(self, X, y):
            Schedule(1, time.monotonic() + self.max_time - 5).start()
            return self

    assert 5 < nf.EncoderSearch([Slow()], timeout=1, cv=2).fit(nuclei, nuclei["type"]).best_encoder_.max_time <= 10
    with pytest.raises(ValueError, match="max_time ran out"):
        nf.EncoderSearch([Slow(3)], timeout=1, cv=2).fit(nuclei, nuclei["type"])


SEARCH = """
import sys, nuclei_features as nf
nuclei = nf.datasets.make_nuclei(4, size=140, random_state=0)
spaces = {"n": {"n_neighbors": list(range(1, 30))}}
search = nf.EncoderSearch({"n": nf.NeighborhoodEncoder(nf.ManualEncoder())}, n_trials=int(sys.argv[2]), cv=2,
                          search_spaces=spaces, storage=sys.argv[1], random_state=0).fit(nuclei, nuclei["type"])
"""


def test_a_killed_search_resumes_in_two_processes(tmp_path):
    path = tmp_path / "study.db"

    def start(n_trials):
        return subprocess.Popen([sys.executable, "-W", "ignore", "-c", SEARCH, path, str(n_trials)])

    def finished():
        (name,) = optuna.get_all_study_names(f"sqlite:///{path}")
        trials = optuna.load_study(study_name=name, storage=f"sqlite:///{path}").trials
        return {trial.number: trial.value for trial in trials if trial.state.name in ("COMPLETE", "PRUNED")}

    assert start(2).wait() == 0
    victim = start(10**6)
    try:
        while len(finished()) < 4 and victim.poll() is None:
            time.sleep(0.1)
    finally:
        victim.kill()
        victim.wait()
    before = finished()
    assert [process.wait() for process in [start(len(before) + 8), start(len(before) + 8)]] == [0, 0]
    assert before.items() <= finished().items() and 8 <= len(finished()) - len(before) <= 9


def test_other_data_starts_another_study(nuclei, tmp_path):
    search = nf.EncoderSearch([nf.ManualEncoder()], cv=2, storage=tmp_path / "study.db")
    good = search.fit(nuclei, nuclei["type"]).best_score_
    assert search.fit(nuclei, np.arange(len(nuclei)) % 3).best_score_ < good - 0.2


def columns(n):
    return make_pipeline(nf.ManualEncoder(), FunctionTransformer(lambda X: X[:, :n]))


def test_search_matches_rows_by_index_and_takes_groups(nuclei):
    y, groups = nuclei["type"], patients(nuclei)
    search = nf.EncoderSearch([nf.ManualEncoder()], cv=GroupKFold(2))
    expected = search.fit(nuclei, y.to_numpy(), groups.to_numpy()).best_score_
    assert search.fit(nuclei, y.sample(frac=1, random_state=0), groups[::-1]).best_score_ == expected


def test_a_study_or_a_checkpoint_serves_only_what_made_it(nuclei, tmp_path, monkeypatch):
    test = make_nuclei(1, size=140, random_state=5)
    by_column = FunctionTransformer(lambda table: table[["hint"]].to_numpy())

    def scores(encoder, hint, storage=None, checkpoint=None):
        train, held = (table.assign(hint=hint(table)) for table in (nuclei, test))
        search = nf.EncoderSearch([encoder], cv=2, storage=storage).fit(train, train["type"])
        return search.best_score_, nf.evaluate(encoder, train, held, checkpoint=checkpoint)["knn_accuracy"].item()

    def place(table):
        return table["x"]

    def answer(table):
        return table["type"].str.len()

    kept = tmp_path / "study.db", tmp_path / "runs"
    cases = [(columns(1), place), (columns(68), place), (by_column, place), (by_column, answer)]
    expected = [scores(*case) for case in cases]
    assert len(set(expected)) == 4 and [scores(*case, *kept) for case in cases] == expected
    next(kept[1].iterdir()).write_text("{")
    assert [scores(*case, *kept) for case in cases] == expected
    monkeypatch.setattr(Validator, "run", None)
    monkeypatch.setattr("nuclei_features.selection._evaluate._run", None)
    assert scores(*cases[0], *kept) == expected[0]


def test_choices_that_print_alike_stay_apart(nuclei):
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, X):
            return X * self.factor

        def __repr__(self):
            return "Scale"

    spaces = {"scaled": {"functiontransformer__func": [Scale(1), Scale(0)]}}
    search = nf.EncoderSearch({"scaled": columns(1)}, n_trials=6, cv=2, search_spaces=spaces, random_state=0)
    drawn = search.fit(nuclei, nuclei["type"]).results_["params"][1:]
    assert {params["functiontransformer__func"].factor for params in drawn} == {0, 1}


def test_a_search_that_failed_for_a_passing_cause_goes_on(nuclei, tmp_path, monkeypatch):
    search = nf.EncoderSearch([nf.ManualEncoder()], n_trials=1, cv=2, storage=tmp_path / "study.db")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Validator, "run", None)
        search.fit(nuclei, nuclei["type"])
    assert search.fit(nuclei, nuclei["type"]).results_["state"].tolist() == ["fail", "complete"]


@pytest.mark.parametrize("name", ["~/s.db", "~/new/what? 100%41#.db"])
def test_storage_is_any_path(nuclei, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    nf.EncoderSearch([nf.ManualEncoder()], cv=2, storage=name).fit(nuclei, nuclei["type"])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name[2:]]


@pytest.mark.parametrize("start", [0, 8192])
def test_corrupt_storage_is_named(nuclei, tmp_path, start):
    path = tmp_path / "bad.db"
    search = nf.EncoderSearch([nf.ManualEncoder()], cv=2, storage=path).fit(nuclei, nuclei["type"])
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"x"))
    for storage in (path, f"sqlite:///{path}"):
        with pytest.raises(ValueError, match=r"bad\.db is corrupt"):
            search.set_params(storage=storage).fit(nuclei, nuclei["type"])


def test_a_frozen_encoder_keeps_its_fit(nuclei, monkeypatch):
    test, encoder = make_nuclei(1, size=140, random_state=5), nf.ManualEncoder().fit(nuclei)
    expected = nf.evaluate(encoder, nuclei, test)["linear_accuracy"].item()
    monkeypatch.setattr(nf.ManualEncoder, "_fit", None)
    assert nf.evaluate(FrozenEstimator(encoder), nuclei, test, verbose=False)["linear_accuracy"].item() == expected
    search = nf.EncoderSearch([FrozenEstimator(encoder)], cv=2, timeout=60).fit(nuclei, nuclei["type"])
    np.testing.assert_array_equal(search.transform(test), encoder.transform(test))


def test_slide_effect_equals_its_definition(nuclei):
    own = pd.factorize(nuclei.index.get_level_values("image"))[0]
    values = np.random.default_rng(0).normal(size=(len(own), 3)) + own[:, None]
    distances = np.linalg.norm(values[:, None] - values, axis=2)
    same = own[:, None] == own
    expected = {
        "own_image": np.take_along_axis(same, distances.argsort(axis=1)[:, 1:11], axis=1).mean(),
        "chance": same[~np.eye(len(own), dtype=bool)].mean(),
    }
    assert nf.slide_effect(nuclei, pd.DataFrame(values, nuclei.index)[::-1]).to_dict() == pytest.approx(expected)
    assert nf.slide_effect(nuclei, own[:, None])["own_image"] == 1


def test_evaluate_equals_scikit_learn():
    train, test = (make_nuclei(n, random_state=n) for n in (5, 2))
    encoder = nf.ManualEncoder(standardize=False)
    row = nf.evaluate({"raw": encoder}, train, test).loc["raw"]
    predicted = make_pipeline(encoder, KNeighborsClassifier(50)).fit(train, train["type"]).predict(test)
    assert row["knn_accuracy"] == pytest.approx((predicted == test["type"]).mean())
    assert row["knn_balanced_accuracy"] == pytest.approx(balanced_accuracy_score(test["type"], predicted))
    assert row["knn_macro_f1"] == pytest.approx(f1_score(test["type"], predicted, average="macro"))
    assert row["linear_accuracy"] > 0.9


def test_evaluate_keeps_what_it_has_finished(nuclei, tmp_path, monkeypatch):
    train, test = nuclei.assign(type=nuclei["type"].where(nuclei["x"] > 30)), make_nuclei(1, random_state=5)
    seeds, original = [], nf.BTEncoder._fit

    def fit(self, *args, **kwargs):
        seeds.append(self.random_state)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return original(self, *args, **kwargs)

    monkeypatch.setattr(nf.BTEncoder, "_fit", fit)
    with pytest.warns(UserWarning, match="interrupted"):
        assert nf.evaluate([quick_bt()], train, test, repeats=2, checkpoint=tmp_path)["runs"].tolist() == [1]
    with pytest.warns(UserWarning, match="bad failed.*n_jobs"):
        table = nf.evaluate(
            {"bt": quick_bt(), "bad": nf.ManualEncoder(n_jobs=0)}, train, test, repeats=2, checkpoint=tmp_path
        )
    assert seeds == [0, 1, 1] and table["runs"].tolist() == [2, 0]
    assert table.loc["bt"].notna().all()


def test_evaluate_prints_nothing_but_its_bars(nuclei, capsys):
    test = make_nuclei(1, random_state=5)
    nf.evaluate(make_pipeline(nf.ManualEncoder(), nf.StepwiseSelector()), nuclei, test)
    printed = capsys.readouterr()
    assert not printed.out and "evaluate" in printed.err
    nf.evaluate(quick_bt(), nuclei, test, verbose=False)
    assert not capsys.readouterr().err
