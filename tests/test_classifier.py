"""`NucleiClassifier` and `NucleiClusterer`. Most tests take features from columns, so that they know the truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, precision_recall_fscore_support
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

import nuclei_features as nf
from nuclei_features._identity import identity
from nuclei_features.phenotypes import Quotas, _sample, draw_rows
from nuclei_features.table import as_nuclei

pytestmark = pytest.mark.filterwarnings("ignore:too few labels", "ignore:the labels")


def values(table):
    return table.filter(regex=r"^f\d").to_numpy()


def quiet(classifier=None, encoder=None):
    return nf.NucleiClassifier(encoder or FunctionTransformer(values), classifier, verbose=False)


@pytest.fixture(scope="module")
def cells():
    """Six images of 400 nuclei, in three classes that overlap a little; "c" has 4% of them."""
    random, ids = np.random.default_rng(0), np.zeros((20, 30, 20, 30), int)
    ids[:, :4, :, :4] = np.arange(1, 401).reshape(20, 1, 20, 1)
    image, ids = np.zeros((600, 600, 3), np.uint8), ids.reshape(600, 600)
    table = pd.concat([nf.extract_nuclei(image, ids, name=f"i{i}", mpp=0.5) for i in range(6)])
    codes = random.choice(3, len(table), p=[0.6, 0.36, 0.04])
    features = 2.8 * np.eye(6)[codes] + random.normal(size=(len(table), 6))
    return table.assign(type=np.array(list("abc"))[codes], **{f"f{i}": features[:, i] for i in range(6)})


def some_labels(table, n):
    return table["type"].where(np.random.default_rng(1).permutation(len(table)) < n)


def test_it_learns_from_few_labels_and_knows_how_well(cells):
    model = quiet().fit(cells, some_labels(cells, 150))
    low, high = model.accuracy_interval_
    assert model.score(cells, cells["type"]) > 0.92 and low < model.score(cells, cells["type"]) < high
    assert model.scores_["labels"].to_dict() == some_labels(cells, 150).value_counts().to_dict()
    shares = model.predict_proba(cells)
    assert np.allclose(shares.sum(axis=1), 1) and (model.classes_[shares.argmax(axis=1)] == model.predict(cells)).all()
    assert model.predict(cells[:0]).shape == (0,) and model.predict_proba(cells[:0]).shape == (0, 3)


def test_a_rare_class_is_not_swamped(cells):
    is_rare = cells["type"] == "c"
    labels = cells["type"].mask(is_rare & (is_rare.cumsum() % 16 > 0))  # 6 labels against 2,300
    ours, plain = (quiet(kind).fit(cells, labels).predict(cells) == "c" for kind in (None, LogisticRegression()))
    assert ours[is_rare].mean() > max(0.7, plain[is_rare].mean() + 0.15) and ours[~is_rare].mean() < 0.02


def test_scores_equal_scikit_learns(cells):
    table = cells.assign(patient=cells.index.get_level_values("image").str[1].astype(int) // 2)
    for groups, folds in ((None, nf.ImageKFold(5)), ("patient", nf.ImageKFold(3, "patient"))):
        scores = quiet(LogisticRegression()).fit(table, table["type"], groups).scores_
        predicted = cross_val_predict(LogisticRegression(), values(table), table["type"], cv=list(folds.split(table)))
        expected = precision_recall_fscore_support(table["type"], predicted)
        np.testing.assert_allclose(scores[["precision", "recall", "f1", "labels"]].T, expected)
        assert (scores["f1_low"] < scores["f1"]).all() and (scores["f1"] < scores["f1_high"]).all()


def test_an_encoder_that_learns_from_labels_does_not_see_the_held_out_ones(cells):
    class ByHeart(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            self.seen_ = pd.Series(np.asarray(y) == "a", X.index)
            return self

        def transform(self, X):
            return self.seen_[X.index].to_numpy(float)[:, None]

        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.target_tags.required = True
            return tags

    assert quiet(encoder=ByHeart()).fit(cells, some_labels(cells, 100)).scores_.loc["a", "recall"] == 0


def test_scores_of_hard_labels_hold_for_all_nuclei(cells):
    first = quiet().fit(cells, some_labels(cells, 100))
    second, best = np.sort(first.predict_proba(cells), axis=1)[:, -2:].T
    hard = np.argsort((best - second) + np.random.default_rng(0).exponential(0.15, len(cells)))[:300]
    model = quiet().fit(cells, cells["type"].where(np.isin(np.arange(len(cells)), hard)))
    true, plain = model.score(cells, cells["type"]), np.trace(model.confusion_) / 300
    assert plain < true - 0.15 and model.accuracy_ == pytest.approx(true, abs=0.05)
    assert model.accuracy_interval_[0] < true < model.accuracy_interval_[1]
    assert "corrected" in model.describe() and "corrected" not in first.describe()


def test_a_number_and_its_text_are_one_class(cells):
    numbers = some_labels(cells, 150).map({"a": 2, "b": 10, "c": 3})
    text = numbers.map("{:.0f}".format, na_action="ignore")
    mixed = text.where(cells.index.isin(["i0", "i1"], level="image"), numbers)
    model = quiet(LogisticRegression()).fit(cells, mixed)
    assert model.classes_.tolist() == ["10", "2", "3"]
    assert (model.predict(cells) == quiet(LogisticRegression()).fit(cells, text).predict(cells)).all()


def test_it_says_when_it_cannot_tell(cells, capsys):
    one = cells.loc[["i0"]]
    with pytest.warns(UserWarning, match="from 1 image, too few"):
        model = quiet().set_params(verbose=True).fit(one, one["type"])
    assert "strips of one image" in capsys.readouterr().out and model.accuracy_ > 0.9
    labels = some_labels(cells, 100).replace("c", None)
    labels.iloc[np.flatnonzero(cells["type"] == "c")[:3]] = "c"
    model = quiet().fit(cells, labels)
    assert model.scores_["f1"].isna().tolist() == [False, False, True] and "c" in model.predict(cells)
    assert ["finds c" in model.caveats_[0], "labels of c are from too few images" in model.caveats_[1]] == [True] * 2
    assert "Accuracy unknown" in quiet().fit(cells[:3], [1, None, 2]).describe()
    assert "could not be scored" in quiet(KNeighborsClassifier(19)).fit(cells, some_labels(cells, 20)).caveats_[0]


def test_perfect_scores_of_few_labels_are_not_taken_for_certain(cells):
    table = cells.assign(f0=100.0 * (cells["type"] == "a"))[::200]
    model = quiet().fit(table, table["type"] == "a")
    assert model.accuracy_ == 1 and model.accuracy_interval_[0] < 0.85


def test_the_model_owes_nothing_to_row_order_or_to_a_larger_draw(cells, monkeypatch):
    monkeypatch.setattr(_sample, "POOL", 600)
    monkeypatch.setattr(_sample, "LABELLED", 120)
    labels = some_labels(cells, 1000)
    expected = quiet().fit(cells, labels)
    drawn = np.union1d(*draw_rows(as_nuclei(cells), pd.factorize(labels)[0], Quotas(170, 33)))
    assert len(drawn) < 0.7 * len(cells) and expected.scores_.loc["a", "labels"] == 120
    for X in (cells.sample(frac=1, random_state=0), cells.iloc[drawn]):
        np.testing.assert_allclose(quiet().fit(X, labels).predict_proba(cells), expected.predict_proba(cells))


@pytest.mark.parametrize("classifier", [None, LinearSVC(), KNeighborsClassifier()])
def test_suggestions_are_new_uncertain_and_from_many_images(cells, classifier):
    labels = some_labels(cells, 100)
    model = quiet(classifier).fit(cells, labels)
    chosen = model.suggest(pd.concat([cells, cells[:50]]), 18)
    assert len(chosen) == chosen.index.nunique() == 18 and labels[chosen.index].isna().all()
    assert chosen.groupby("image").size().max() <= 6
    assert 1 - model.score(chosen, chosen["type"]) > 2 * (1 - model.score(cells, cells["type"]))
    assert model.suggest(cells[labels.notna()], 5).empty and len(model.suggest(cells[labels.isna()][:3], 5)) == 3
    assert hasattr(model, "predict_proba") != isinstance(classifier, LinearSVC)


def test_the_first_suggestions_hold_every_class(cells):
    assert set(quiet().suggest(cells, 20)["type"]) == {"a", "b", "c"}


def test_columns_in_different_units_count_alike(cells):
    labels, stretched = some_labels(cells, 150), cells.assign(f5=1e4 * cells["f5"], f4=7.0)
    assert quiet().fit(stretched, labels).score(stretched, cells["type"]) > 0.92


def test_a_fitted_encoder_stays_frozen(nuclei, monkeypatch):
    encoder = nf.ManualEncoder().fit(nuclei[:20])
    monkeypatch.setattr(nf.ManualEncoder, "_fit", lambda *args: pytest.fail("it was fitted again"))
    model = quiet(encoder=encoder)
    assert cross_val_score(model, nuclei, nuclei["type"], cv=nf.ImageKFold(2), error_score="raise").min() > 0.7
    assert identity(clone(model).fit(nuclei, nuclei["type"]).encoder_) == identity(encoder)


@pytest.mark.parametrize("classifier", [None, LogisticRegression(class_weight="balanced")])
def test_save_and_pickle(nuclei, tmp_path, classifier):
    model = quiet(classifier, nf.ManualEncoder()).fit(nuclei, some_labels(nuclei, 60))
    model.save(tmp_path / "model")
    for other in (nf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict_proba(nuclei), model.predict_proba(nuclei))
        assert other.describe() == model.describe() and identity(other) == identity(model)
        assert other.suggest(nuclei, 5).index.equals(model.suggest(nuclei, 5).index)
        assert (other.predict(nuclei) == model.predict(nuclei)).all()


def test_a_classifier_that_cannot_be_stored_safely_is_refused(nuclei, tmp_path):
    model = quiet(RandomForestClassifier(2), nf.ManualEncoder()).fit(nuclei, nuclei["type"])
    with pytest.raises(TypeError, match=r"RandomForestClassifier .* joblib\.dump"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_the_default_encoder_blends_neighbours_by_likeness(nuclei, tmp_path):
    one = nuclei.loc[[nuclei.index[0][0]]]
    model = nf.NucleiClassifier(verbose=False).fit(one, one["type"])
    plain = model.encoder_.encoder_.set_params(mpp=model.encoder_.estimated_mpp_).transform(one)
    places = one[["x", "y"]].to_numpy()
    near = plain[np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, :11]]
    expected = np.einsum("nk,nkd->nd", softmax(np.einsum("nkd,nd->nk", near, plain) / 0.3, axis=1), near)
    found = model.encoder_.transform(one)
    np.testing.assert_allclose(found[:, :130], expected, atol=1e-5)
    np.testing.assert_allclose(model.encoder_.transform(one[3:4]), found[3:4], atol=1e-5)
    assert 0.01 < found[:, 130:].std(axis=0).mean() < 0.2
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(nf.load(tmp_path / "model").predict_proba(one), model.predict_proba(one))


def test_bad_input_is_named(cells):
    for labels, message in (([None] * len(cells), "0 class"), (["a"] * len(cells), "1 class"), ([1, 2], "one label")):
        with pytest.raises(ValueError, match=message):
            quiet().fit(cells, labels)
    with pytest.raises(NotFittedError):
        quiet().predict(cells)
    with pytest.raises(TypeError, match="PretrainedEncoder"):
        quiet(encoder="manual").fit(cells, cells["type"])


def test_clusters_are_the_groups_by_size(cells, nuclei, tmp_path):
    apart = cells.assign(**{f"f{i}": cells[f"f{i}"] + 9 * (cells["type"] == name) for i, name in enumerate("abc")})
    found = nf.NucleiClusterer(FunctionTransformer(values), 3).fit_predict(apart)
    assert adjusted_rand_score(found, cells["type"]) == 1 and (np.diff(np.bincount(found)[1:]) < 0).all()
    model = nf.NucleiClusterer(nf.ManualEncoder(), 3).fit(nuclei)
    model.save(tmp_path / "model")
    assert (nf.load(tmp_path / "model").predict(nuclei) == model.predict(nuclei)).all()
    with pytest.raises(ValueError, match="too few for 3"):
        model.fit(nuclei[:2])


@pytest.mark.parametrize("kind", [nf.NucleiClassifier, nf.NucleiClusterer, nf.CellTypeEncoder])
def test_scikit_learns_data_free_checks(kind):
    for check in ("no_attributes_set_in_init", "parameters_default_constructible", "set_params", "mixin_order"):
        getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())
