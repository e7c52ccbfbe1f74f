"""What holds for every encoder."""

import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from skimage.draw import disk
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks

import nuclei_features as nf
from nuclei_features.datasets._synthetic import draw_image

QUICK = {"max_epochs": 2, "batch_size": 32, "width": 4, "random_state": 0}
ENCODERS = {
    "manual": lambda _: nf.ManualEncoder(),
    "morphology": lambda _: nf.MorphologyEncoder(mpp=0.5),
    "bt": lambda _: nf.BTEncoder(sdcl=True, **QUICK),
    "bt-paper": lambda _: nf.BTEncoder(recipe="paper", context=False, inject_size=False, **QUICK),
    "moco": lambda _: nf.MoCoEncoder(context=False, **QUICK),
    "supervised": lambda _: nf.SupervisedEncoder(**QUICK),
    "pathology": lambda _: nf.PretrainedEncoder(),
    "pretrained": lambda weights: nf.PretrainedEncoder(weights, n_components=16),
    "neighborhood": lambda _: nf.NeighborhoodEncoder(nf.ManualEncoder(), 3),
    "joined": lambda _: nf.JoinedEncoder(nf.ManualEncoder(), nf.ManualEncoder(), weight=0.5),
}


@pytest.fixture(scope="module", params=ENCODERS)
def encoder(request, resnet_file):
    return ENCODERS[request.param](resnet_file)


@pytest.fixture(scope="module")
def fitted(encoder, nuclei):
    return clone(encoder).fit(nuclei, nuclei["type"])


@pytest.fixture(scope="module")
def features(fitted, nuclei):
    return fitted.transform(nuclei)


def same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_rows_are_finite_float32(fitted, features, nuclei):
    assert features.dtype == np.float32 and np.isfinite(features).all()
    assert features.shape == (len(nuclei), len(set(fitted.get_feature_names_out())))
    assert fitted.transform(nuclei[:0]).shape == fitted.transform([]).shape == (0, features.shape[1])


def test_a_row_does_not_depend_on_the_others(fitted, features, nuclei):
    for rows in (np.random.default_rng(0).permutation(len(nuclei)), [5], [40, 3, 40]):
        same(fitted.transform(nuclei.iloc[rows].reset_index(drop=True)), features[rows])


def test_a_row_does_not_depend_on_the_tiling(fitted, features, nuclei, monkeypatch):
    monkeypatch.setattr("nuclei_features.views.tiles._cells", lambda masks, positions, size: positions % 5)
    monkeypatch.setattr("nuclei_features.encoders._surroundings.SCENE_SIZE", 70)
    same(fitted.transform(nuclei), features)


def test_no_column_dominates(features):
    assert features.var(axis=0).max() < 0.35 * features.var(axis=0).sum()


def test_inputs(fitted, features, nuclei):
    for X in (
        nuclei["nucleus"],
        nuclei.to_numpy(),
        nuclei["nucleus"].to_numpy(),
        nuclei.rename(columns={"nucleus": "n"}),
    ):
        same(fitted.transform(X), features)
    with pytest.raises(ValueError, match="0 columns of nuclei"):
        fitted.transform(nuclei[["x", "y"]])


def test_crops(encoder, image):
    crops = np.stack([image[i : i + 12, :12] for i in range(6)])
    fitted = clone(encoder).set_params(mpp=0.3).fit(crops, [0, 1] * 3)
    assert fitted.mpp_ == (0.5 if getattr(encoder, "model", None) == "pathology" else 0.3)
    same(fitted.transform([(crop, np.ones((12, 12), bool)) for crop in crops]), fitted.transform(list(crops)))


def test_fit_is_repeatable_and_private(encoder, features, nuclei):
    def states():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))  # noqa: NPY002

    before = states()
    is_supervised = isinstance(encoder, nf.SupervisedEncoder)
    X = pickle.loads(pickle.dumps(nuclei.assign(type="same")))
    same(clone(encoder).fit_transform(X, nuclei["type"] if is_supervised else None), features)
    assert states() == before


def test_pickle_and_save(fitted, features, nuclei, tmp_path):
    same(pickle.loads(pickle.dumps(fitted)).transform(nuclei), features)
    fitted.save(tmp_path / "encoder")
    loaded = nf.load(tmp_path / "encoder")
    same(loaded.transform(nuclei), features)
    assert repr(loaded) == repr(fitted) and vars(loaded).keys() == vars(fitted).keys()


def test_set_output(fitted, features, nuclei):
    frame = pickle.loads(pickle.dumps(fitted)).set_output(transform="pandas").transform(nuclei[::-1])
    assert frame.index.equals(nuclei.index[::-1]) and list(frame) == list(fitted.get_feature_names_out())
    same(frame, features[::-1])


def test_unfitted_and_empty(encoder, nuclei, tmp_path):
    for use in (lambda e: e.transform(nuclei), lambda e: e.save(tmp_path / "e")):
        with pytest.raises(NotFittedError):
            use(clone(encoder))
    with pytest.raises(ValueError, match="no nuclei"):
        clone(encoder).fit(nuclei[:0], nuclei["type"][:0])


def test_odd_shapes(fitted, image):
    masks = np.zeros((7, 64, 64), bool)
    masks[0, 9, 9] = masks[1, 9, 9:14] = masks[5] = True
    masks[2][np.diag_indices(9)] = masks[3][disk((30, 30), 9)] = masks[4][disk((30, 30), 9)] = True
    masks[3][disk((30, 30), 6)] = False
    masks[6][np.ix_([0, 1, 62, 63], [0, 1, 62, 63])] = True
    images = [image] * 7
    images[4] = np.zeros_like(image)
    with warnings.catch_warnings(action="error"):
        found = fitted.transform(pd.concat(map(nf.extract_nuclei, images, masks)))
    assert len(found) == 10 and np.isfinite(found).all()


def test_other_pixel_sizes_are_resampled(encoder):
    image, labels, types = draw_image(168, np.random.default_rng(0))
    large = image.repeat(2, 0).repeat(2, 1), labels.repeat(2, 0).repeat(2, 1)
    nuclei = nf.extract_nuclei(image, labels, types=types, mpp=0.5)
    fitted = clone(encoder).set_params(mpp=None).fit(nuclei, nuclei["type"])
    expected, known, mistaken = (
        fitted.transform(X) for X in (nuclei, nf.extract_nuclei(*large, mpp=0.25), nf.extract_nuclei(*large, mpp=0.5))
    )
    assert fitted.mpp_ == 0.5
    assert np.linalg.norm(known - expected) < 0.8 * np.linalg.norm(mistaken - expected)

    unknown = nf.extract_nuclei(*large)
    for X, message in ((pd.concat([nuclei, unknown]), "has none"), (unknown, r"fitted at 0.5 .* set_params\(mpp")):
        with pytest.raises(ValueError, match=message):
            fitted.transform(X)
    same(fitted.set_params(mpp=0.25).transform(pd.concat([nuclei, unknown])), np.vstack([expected, known]))
    with pytest.raises(ValueError, match="override_mpp=True"):
        fitted.fit(nuclei, nuclei["type"])


def test_grid_search_in_two_processes(encoder, nuclei):
    pipeline = Pipeline([("encoder", "passthrough"), ("knn", KNeighborsClassifier())])
    search = GridSearchCV(
        pipeline, {"encoder": [encoder]}, cv=nf.ImageKFold(2), n_jobs=2, error_score="raise", refit=False
    )
    parallel = search.fit(nuclei, nuclei["type"]).best_score_
    assert parallel == pytest.approx(search.set_params(n_jobs=1).fit(nuclei, nuclei["type"]).best_score_, abs=0.05)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optuna_search_cv(encoder, nuclei):
    from optuna.distributions import IntDistribution
    from optuna_integration import OptunaSearchCV

    space = {"kneighborsclassifier__n_neighbors": IntDistribution(3, 5)}
    pipeline = make_pipeline(encoder, KNeighborsClassifier())
    search = OptunaSearchCV(pipeline, space, cv=nf.ImageKFold(2), n_trials=1, error_score="raise").fit(
        nuclei, nuclei["type"]
    )
    assert set(search.predict(nuclei)) <= set(nuclei["type"])


def test_memory_fits_the_encoder_once_a_fold(encoder, nuclei, tmp_path, monkeypatch):
    fits, original = [], type(encoder)._fit
    monkeypatch.setattr(type(encoder), "_fit", lambda *args, **kwargs: fits.append(1) or original(*args, **kwargs))
    pipeline = make_pipeline(encoder, KNeighborsClassifier(), memory=str(tmp_path))
    grid = {"kneighborsclassifier__n_neighbors": [1, 3, 5]}
    GridSearchCV(pipeline, grid, cv=nf.ImageKFold(2), refit=False, error_score="raise").fit(nuclei, nuclei["type"])
    assert len(fits) == 2


def test_inside_meta_estimators(encoder, features, nuclei):
    columns = make_column_transformer((encoder, ["nucleus"]), ("passthrough", ["x"]))
    same(columns.fit_transform(nuclei, nuclei["type"])[:, :-1], features)
    bagging = BaggingClassifier(make_pipeline(encoder, KNeighborsClassifier(1)), 1, random_state=0)
    assert bagging.fit(nuclei[["nucleus"]], nuclei["type"]).score(nuclei[["nucleus"]], nuclei["type"]) > 0.6


@pytest.mark.parametrize(
    "check",
    [
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimator_repr",
        "check_mixin_order",
    ],
)
def test_scikit_learns_data_free_checks(encoder, check):
    getattr(estimator_checks, check)(type(encoder).__name__, encoder)
