import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf
from nuclei_features.datasets import make_nuclei
from nuclei_features.selection._trials import Validator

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


def columns(n):
    return make_pipeline(nf.ManualEncoder(), FunctionTransformer(lambda X: X[:, :n]))


def test_a_study_or_a_checkpoint_serves_only_what_made_it(nuclei, tmp_path, monkeypatch):
    test = make_nuclei(1, size=140, random_state=5)
    by_column = FunctionTransformer(lambda table: table[["hint"]].to_numpy())

    def scores(encoder, hint, storage=None, checkpoint=None):
        train, held = (table.assign(hint=hint(table)) for table in (nuclei, test))
        search = nf.EncoderSearch([encoder], storage=storage).fit(train, train["type"])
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
