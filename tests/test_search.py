import subprocess
import sys
import time
import warnings

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from skorch.callbacks import Callback

import nuclei_features as nf
from nuclei_features.encoders import Rehearsal, RowMemo, SharedWork, _trained
from nuclei_features.encoders._surroundings import Surroundings
from nuclei_features.nn import ResNet
from nuclei_features.selection import _rounds, _trials
from nuclei_features.selection._trials import FIRST, FULL, SECOND, Cost, Validator
from nuclei_features.training import Schedule

from .test_selection import columns, patients, quick_bt

pytestmark = pytest.mark.filterwarnings("ignore:with .* labelled nuclei")


def spy(monkeypatch, owner, name):
    """The positional arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or original(*args, **kwargs))
    return calls


def test_search_scores_as_scikit_learn_does(nuclei):
    with pytest.warns(UserWarning, match=r"k = (\d+)") as caught:
        search = nf.EncoderSearch(
            [nf.ManualEncoder(standardize=False), nf.ManualEncoder()], scoring="f1_macro", n_trials=2
        )
        search.fit(nuclei, nuclei["type"])
    k = int(str(caught[0].message).split("k = ")[1].split(",")[0])
    model = make_pipeline(nf.ManualEncoder(), KNeighborsClassifier(k))
    expected = cross_val_score(model, nuclei, nuclei["type"], cv=nf.ImageKFold(2), scoring="f1_macro").mean()
    assert search.best_score_ == pytest.approx(expected) and search.best_encoder_.standardize
    assert search.results_["encoder"].tolist() == ["ManualEncoder", "ManualEncoder-2"]
    np.testing.assert_array_equal(search.transform(nuclei), nf.ManualEncoder().fit_transform(nuclei))


def test_search_starts_as_given_and_is_repeatable(nuclei, monkeypatch):
    monkeypatch.setattr("nuclei_features.encoders._context.pretrained_resnet", lambda *args: ResNet((2, 2, 2)))

    def results():
        search = nf.EncoderSearch({"manual": nf.ManualEncoder(), "bt": quick_bt()}, n_trials=3, cv=2, random_state=0)
        return search.fit(nuclei, nuclei["type"]).results_.drop(columns="seconds")

    first = results()
    assert first["params"].tolist()[:2] == [{}, {}]
    assert set(first["params"][2]) == set(quick_bt().search_space())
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


def test_timeout_shortens_an_endless_training(nuclei):
    search = nf.EncoderSearch({"bt": quick_bt(max_epochs=10**7)}, search_spaces={"bt": {"lr": [0.01]}}, timeout=2)
    assert search.fit(nuclei, nuclei["type"]).best_encoder_.max_time < 2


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
    search = nf.EncoderSearch([nf.ManualEncoder()], n_trials=1, storage=tmp_path / "study.db")
    good = search.fit(nuclei, nuclei["type"]).best_score_
    assert search.fit(nuclei, np.arange(len(nuclei)) % 3).best_score_ < good - 0.2


def test_search_matches_rows_by_index_and_takes_groups(nuclei):
    y, groups = nuclei["type"], patients(nuclei)
    search = nf.EncoderSearch([nf.ManualEncoder()], n_trials=1, cv=GroupKFold(2))
    expected = search.fit(nuclei, y.to_numpy(), groups.to_numpy()).best_score_
    assert search.fit(nuclei, y.sample(frac=1, random_state=0), groups[::-1]).best_score_ == expected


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
    nf.EncoderSearch([nf.ManualEncoder()], n_trials=1, storage=name).fit(nuclei, nuclei["type"])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name[2:]]


@pytest.mark.parametrize("start", [0, 8192])
def test_corrupt_storage_is_named(nuclei, tmp_path, start):
    path = tmp_path / "bad.db"
    search = nf.EncoderSearch([nf.ManualEncoder()], n_trials=1, storage=path).fit(nuclei, nuclei["type"])
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"x"))
    for storage in (path, f"sqlite:///{path}"):
        with pytest.raises(ValueError, match=r"bad\.db is corrupt"):
            search.set_params(storage=storage).fit(nuclei, nuclei["type"])


class Dial(TransformerMixin, BaseEstimator):
    def __init__(self, value=0.0, max_time=None):
        self.value, self.max_time = value, max_time

    def fit(self, X, y):
        return self

    def transform(self, X):
        raise NotImplementedError


@pytest.fixture
def scripted(nuclei, monkeypatch):
    """Runs a search whose scores are `score(value, fold, rung)`, on a clock that only full fits of 60 s move."""
    clock, runs = [0.0], []
    monkeypatch.setattr("nuclei_features.selection._timetable.time.monotonic", lambda: clock[0])

    def search(score, values, **settings):
        def run(self, encoder, fold, rung, seconds):
            runs.append((encoder.value, fold, rung))
            clock[0] += min(60 * rung.share, seconds)
            return score(encoder.value, fold, rung), Cost(60, 0, 66, seconds < 60 or rung.share < 1)

        monkeypatch.setattr(Validator, "run", run)
        found = nf.EncoderSearch({"d": Dial()}, search_spaces={"d": {"value": values}}, random_state=0, **settings)
        return found.fit(nuclei, nuclei["type"])

    search.clock, search.runs = clock, runs
    return search


def test_full_trainings_go_to_the_best_draws_within_the_timeout(scripted):
    search = scripted(lambda value, *_: 0.5 + value, optuna.distributions.FloatDistribution(-0.4, 0.4), timeout=600)
    drawn = search.results_.query("kind == 'setting'")
    assert len(drawn) >= 40 and set(search.results_["state"]) == {"complete", "pruned"}
    assert len({value for value, _, rung in scripted.runs if rung == FULL}) <= 3
    assert search.best_params_["value"] > 0.35 and search.best_score_ == search.results_["score"].max()
    assert 400 < scripted.clock[0] <= 600 - 66 and search.best_encoder_.max_time >= 66


@pytest.mark.parametrize(
    ("full_scores", "wins"),
    [
        ([0.9, 0.9, 0.9], True),
        ([0.9, 0.9, 0.45], True),
        ([0.4, 0.4, 0.4], False),
        ([0.99, 0.49, 0.49], False),
        ([0.51, 0.51, 0.51], False),
    ],
)
def test_a_setting_that_shines_at_first_must_hold_up(scripted, full_scores, wins):
    search = scripted(lambda v, fold, rung: (full_scores[fold] if rung == FULL else 0.9) if v else 0.5, [1], cv=3)
    assert search.best_params_ == ({"value": 1} if wins else {}) and search.best_encoder_.value == wins


@pytest.mark.parametrize(("loss", "wins"), [(0.499, False), (0.3, True)])
def test_a_loss_must_hold_up_too(scripted, loss, wins):
    assert bool(scripted(lambda value, *_: -loss if value else -0.5, [1]).best_params_) == wins


def test_a_single_split_still_gives_two_folds(scripted, nuclei):
    split = next(nf.ImageKFold(2).split(nuclei))
    assert not scripted(lambda v, fold, rung: [0.99, 0.49][fold] if v else 0.5, [1], cv=[split]).best_params_


def test_the_second_rung_orders_the_finalists(scripted):
    def score(value, fold, rung):
        return (0.6 + value if rung == FIRST else 0.9 - value) if value else 0.5

    scripted(score, [0.01, 0.02, 0.03, 0.04, 0.05, 0.06], n_trials=12)
    second, full = ([value for value, _, own in scripted.runs if own == rung and value] for rung in (SECOND, FULL))
    assert len(second) > 1 and full[0] == min(second)


def test_a_finalist_that_was_interrupted_is_taken_up_again(scripted, tmp_path):
    def interrupted(value, fold, rung):
        if value and rung == FULL:
            raise KeyboardInterrupt
        return 0.9 if value == 7 else 0.5

    settings = {"values": list(range(1, 10)), "storage": tmp_path / "study.db"}
    with pytest.raises(KeyboardInterrupt):
        scripted(interrupted, **settings)
    scripted.runs.clear()
    assert scripted(lambda value, *_: 0.9 if value == 7 else 0.5, **settings).best_params_ == {"value": 7}
    assert {value for value, *_ in scripted.runs} == {7}


def test_progress_shows_the_best_score(scripted, capsys):
    scripted(lambda value, *_: 0.875 if value else 0.5, [1])
    assert "best 0.875" in capsys.readouterr().err


def test_without_arguments_it_has_encoders_and_an_end(nuclei, monkeypatch):
    monkeypatch.setattr(Validator, "run", lambda *args: (0.5, Cost(1, 0, 1, False)))
    search = nf.EncoderSearch().fit(nuclei, nuclei["type"])
    results = search.results_
    assert len(results) == 60 and isinstance(search.best_encoder_, nf.PretrainedEncoder)
    assert {"weights", "context", "lr", "sdcl", "n_neighbors", "join"} <= set().union(*results["params"])
    assert set(results.query("kind == 'setting'")["encoder"]) == {"BTEncoder", "SupervisedEncoder"}


def test_rungs_shorten_a_training_however_deep_it_lies(nuclei, monkeypatch):
    monkeypatch.setattr(_rounds, "FIRST", FIRST._replace(least_steps=2))
    trainings = spy(monkeypatch, _trained, "train")
    encoder = make_union(quick_bt(max_epochs=4, width=2))
    nf.EncoderSearch([encoder], n_trials=1).fit(nuclei, nuclei["type"])
    first, *folds, refit = (schedule.taken for _, _, _, schedule, *_ in trainings)
    assert first == 2 and len(folds) == 2 and min(folds) > 8 and refit == np.ceil(4 * len(nuclei) / 16)


def test_a_short_training_that_a_callback_stops_does_not_pass_for_the_whole_one(nuclei, monkeypatch):
    class Stop(Callback):
        def on_epoch_end(self, net, **kwargs):
            raise KeyboardInterrupt  # as skorch's EarlyStopping does

    monkeypatch.setattr(_rounds, "FIRST", FIRST._replace(least_steps=12))
    trainings = spy(monkeypatch, _trained, "train")
    nf.EncoderSearch([quick_bt(max_epochs=20, callbacks=[Stop()])], n_trials=1).fit(nuclei, nuclei["type"])
    first, *folds, _ = (schedule for _, _, _, schedule, *_ in trainings)
    assert first.taken < first.steps == 12 and len(folds) == 2


def test_trials_do_not_repeat_a_warning(nuclei):
    encoder, spaces = nf.PretrainedEncoder(), {"p": {"n_components": [4, 8, 16]}}
    with warnings.catch_warnings(record=True, action="default") as caught:
        nf.EncoderSearch({"p": encoder}, search_spaces=spaces).fit(nuclei, nuclei["type"])
    *of_trials, _ = (str(warning.message) for warning in caught if "no pixel size" in str(warning.message))
    assert len(set(of_trials)) == len(of_trials) > 0


def test_trials_share_their_windows_and_the_frozen_network(nuclei, monkeypatch):
    cuts, reads = spy(monkeypatch, _trained, "draw_sample"), spy(monkeypatch, Surroundings, "encode")
    encoders = {"bt": quick_bt(context=True), "moco": nf.MoCoEncoder(max_epochs=1, width=2)}
    spaces = {name: {"lr": [0.001, 0.01]} for name in encoders}
    results = nf.EncoderSearch(encoders, search_spaces=spaces).fit(nuclei, nuclei["type"]).results_
    assert len(results) == 6 and results["error"].isna().all()
    assert len(cuts) == 2 + 1 and sum(len(own) for _, own, _ in reads) == len(nuclei)


def test_shared_work_changes_no_feature(nuclei):
    encoders = [quick_bt(context=context, random_state=0) for context in (True, 200)]
    expected = [encoder.fit_transform(nuclei[:40]) for encoder in encoders]
    with Rehearsal(SharedWork()).running():
        for encoder, own in zip(encoders, expected, strict=True):
            np.testing.assert_allclose(encoder.fit_transform(nuclei[:40]), own, atol=1e-5)


def test_the_memo_encodes_each_nucleus_once(nuclei):
    encoder, memo, asked = nf.ManualEncoder().fit(nuclei), RowMemo(), []
    array, expected, random = nuclei["nucleus"].array, encoder.transform(nuclei), np.random.default_rng(0)
    for rows in random.integers(len(nuclei), size=(5, 40)):
        found = memo.features(array[rows], lambda new: asked.extend(new) or encoder.transform(new))
        np.testing.assert_array_equal(found, expected[rows])
    assert len(asked) == len(set(asked))


def test_a_large_table_is_scored_on_a_sample_with_every_class(nuclei, monkeypatch):
    monkeypatch.setattr(_trials, "VOTERS", 20)
    monkeypatch.setattr(_trials, "FULL", FULL._replace(rows=30))
    monkeypatch.setattr(_rounds, "FULL", FULL._replace(rows=30))
    y, seen = nuclei["type"].astype(object).mask(~nuclei.index.get_level_values("image").duplicated("last"), "rare"), []

    def scorer(knn, features, labels):
        seen.append((knn.n_samples_fit_, len(labels), len(knn.classes_), len(set(labels))))
        return 0.5

    nf.EncoderSearch([nf.ManualEncoder()], n_trials=1, scoring=scorer).fit(nuclei, y)
    n = y.nunique()
    assert len(seen) == 2 and all(a <= 20 + n and b <= 30 + n and classes == [n, n] for a, b, *classes in seen)


@pytest.fixture(scope="module")
def regions():
    """Nuclei whose class is their image's, which each shows only faintly in its own shade."""
    random, tables = np.random.default_rng(0), []
    labels = np.kron(np.arange(1, 65).reshape(8, 8), np.pad(np.ones((4, 4), int), 6))
    for i in range(8):
        shades = np.r_[230, random.normal(100 + 15 * (i // 4), 20, 64)].clip(0, 255).astype(np.uint8)
        tables.append(nf.extract_nuclei(np.dstack([shades[labels]] * 3), labels, name=f"{i}").assign(type=i // 4))
    return pd.concat(tables)


def test_neighbours_are_found_where_they_help_without_another_fit(regions, monkeypatch):
    fits = spy(monkeypatch, nf.ManualEncoder, "_fit")
    search = nf.EncoderSearch([nf.ManualEncoder()], n_trials=6, random_state=0).fit(regions, regions["type"])
    assert len(fits) == 2 + 1 and search.best_score_ > search.results_["score"][0] + 0.1
    model = make_pipeline(search.best_encoder_, KNeighborsClassifier(50))
    assert search.best_score_ == pytest.approx(
        cross_val_score(model, regions, regions["type"], cv=nf.ImageKFold(2)).mean()
    )
    assert search.best_encoder_.n_neighbors == search.best_params_["n_neighbors"]
    for settings in ({"combine": False}, {"search_spaces": {"ManualEncoder": {}}}):
        assert len(nf.EncoderSearch([nf.ManualEncoder()], **settings).fit(regions, regions["type"]).results_) == 1


def test_a_joined_winner_is_refitted_and_saved(nuclei, monkeypatch, tmp_path):
    def run(self, encoder, *args):
        return 0.9 if isinstance(getattr(encoder, "encoder", None), nf.JoinedEncoder) else 0.5, Cost(1, 0, 1, False)

    monkeypatch.setattr(Validator, "run", run)
    encoders = {"scaled": nf.ManualEncoder(), "raw": nf.ManualEncoder(standardize=False)}
    search = nf.EncoderSearch(encoders, random_state=0).fit(nuclei, nuclei["type"])
    assert search.best_params_["join"] == "raw" and not search.best_encoder_.encoder.other.standardize
    search.save(tmp_path / "best")
    np.testing.assert_array_equal(nf.load(tmp_path / "best").transform(nuclei), search.transform(nuclei))


def test_joined_features_have_the_spreads_that_the_weight_asks_for(nuclei):
    raw = nf.ManualEncoder(standardize=False)
    first, second = np.hsplit(nf.JoinedEncoder(columns(5), raw, weight=0.5).fit_transform(nuclei), [5])
    assert [first.var(axis=0).sum(), second.var(axis=0).sum()] == pytest.approx([1, 0.25], rel=1e-3)
    expected = raw.fit_transform(nuclei)
    np.testing.assert_allclose(second / second.max(), expected / expected.max(), atol=1e-6)
