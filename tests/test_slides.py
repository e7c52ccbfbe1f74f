import errno
import os
import signal

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf

from .helpers import make_lab, raw, write_features


@pytest.fixture
def lab(tmp_path):
    return make_lab(tmp_path)[:2]


def statuses(*args, **kwargs):
    return nf.encode_slides(*args, **kwargs)["status"].tolist()


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def test_output_is_the_raw_features_and_reads_as_one_table(lab, tmp_path):
    write_features(lab[1] / "000.geojson")
    assert statuses(*lab, "manual", tmp_path / "out") == ["written"] * 3
    expected = raw(nf.read_nuclei(*lab))
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out").set_index(["image", "id"])[expected.columns], expected
    )


def test_a_rerun_does_only_what_changed(lab, tmp_path):
    out = tmp_path / "out"
    statuses(*lab, "manual", out)
    assert statuses(*lab, "manual", out) == ["skipped"] * 3
    write_features(lab[1] / "000.geojson")
    (out / "002.parquet").write_bytes(b"cut")
    assert statuses(*lab, "manual", out) == ["written", "skipped", "written"]


def test_a_folder_takes_one_encoder(lab, tmp_path, nuclei):
    first, second = (nf.ManualEncoder().fit(nuclei[start:]) for start in (0, 1))
    statuses(*lab, first, tmp_path / "out")
    first.set_params(n_jobs=1).save(tmp_path / "encoder")
    assert statuses(*lab, nf.load(tmp_path / "encoder"), tmp_path / "out") == ["skipped"] * 3
    for other in (second, "manual"):
        with pytest.raises(ValueError, match="another encoder"):
            statuses(*lab, other, tmp_path / "out")
    with pytest.raises(ValueError, match="did not write"):
        statuses(*lab, first, lab[1])


def test_slides_are_measured_at_one_pixel_size(tmp_path, image, squares):
    def add(name, factor, **options):
        tifffile.imwrite(tmp_path / f"{name}.tif", image.repeat(factor, 0).repeat(factor, 1), **options)
        np.save(tmp_path / f"{name}.npy", squares.repeat(factor, 0).repeat(factor, 1))

    add("a", 1, resolution=(2e4, 2e4), resolutionunit=3)
    statuses(tmp_path, tmp_path, "manual", tmp_path / "out")
    for name in "bc":
        add(name, 2, resolution=(4e4, 4e4), resolutionunit=3)
    add("d", 1)
    with pytest.warns(UserWarning, match="d failed.*no pixel size"):
        assert statuses(tmp_path, tmp_path, "manual", tmp_path / "out") == ["skipped", "written", "written", "failed"]
    assert statuses(tmp_path, tmp_path, "manual", tmp_path / "out", mpp=0.5) == ["skipped"] * 3 + ["written"]
    table = pd.read_parquet(tmp_path / "out")
    assert table["nucleus_area"].tolist() == [36, 16, 64] * 4
    assert table["mpp"][::3].tolist() == [0.5, 0.25, 0.25, 0.5] and set(table["features_mpp"]) == {0.5}

    slide = tmp_path / "a.tif", tmp_path, "manual", tmp_path / "other"
    with pytest.raises(ValueError, match="override_mpp"):
        statuses(*slide, mpp=0.25)
    statuses(*slide, mpp=0.25, override_mpp=True)
    assert set(pd.read_parquet(tmp_path / "other")["mpp"]) == {0.25}


def test_one_bad_slide_stops_no_other_and_leaves_no_stale_output(lab, tmp_path):
    statuses(*lab, "manual", tmp_path / "out")
    (lab[0] / "001.png").write_bytes(b"broken")
    with pytest.warns(UserWarning, match=r"001\.png"):
        assert statuses(*lab, "manual", tmp_path / "out") == ["skipped", "failed", "skipped"]
    assert visible(tmp_path / "out") == ["000.parquet", "002.parquet"]


def test_a_full_disk_leaves_nothing_partial(lab, tmp_path, monkeypatch):
    def fill(*args, **kwargs):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", fill)
    with pytest.warns(UserWarning, match=r"cannot write .*\.parquet: No space left"):
        assert statuses(*lab, "manual", tmp_path / "out") == ["failed"] * 3
    assert [path.name for path in (tmp_path / "out").rglob("*") if path.is_file()] in ([], ["lock"])


def test_a_slide_that_kills_dask_workers_fails_alone(tmp_path):
    import dask
    from distributed import LocalCluster

    lab, out = make_lab(tmp_path, 6, size=100)[:2], tmp_path / "dask"

    def places_or_die(nuclei):
        if nuclei.index[0][0] == "001":
            os.kill(os.getpid(), signal.SIGKILL)
        return nuclei[["x", "y"]].to_numpy()

    # One worker holds several tasks at once, and Dask gives up on all of them at its first death.
    settings = {"distributed.scheduler.allowed-failures": 0, "distributed.scheduler.worker-saturation": 10}
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.warns(UserWarning, match="001 failed: each worker that took it died"),
    ):
        results = statuses(*lab, FunctionTransformer(places_or_die), out, scheduler=cluster.scheduler_address)
    assert results == ["written", "failed", *["written"] * 4]
    table = pd.read_parquet(out)
    assert table["feature_0"].tolist() == nf.read_nuclei(*lab).drop("001")["x"].tolist()


def test_a_large_slide_is_encoded_in_parts(lab, tmp_path, monkeypatch):
    statuses(*lab, "manual", tmp_path / "whole")
    sizes, transform = [], nf.ManualEncoder.transform
    monkeypatch.setattr(nf.ManualEncoder, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X))
    monkeypatch.setattr("nuclei_features.runs._tables.ROWS_IN_A_PART", 7)
    monkeypatch.setattr("nuclei_features.runs._tables.CELL", 8)
    statuses(*lab, "manual", tmp_path / "parts")
    assert max(sizes) == 7
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "parts"), pd.read_parquet(tmp_path / "whole"))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model, folds: GridSearchCV(model, {"logisticregression__C": [0.01, 1]}, cv=folds),
        lambda model, folds: CalibratedClassifierCV(model, cv=folds),
        lambda model, folds: make_pipeline(model[0], GridSearchCV(model[1], {"C": [0.01, 1]}, cv=2)),
        lambda model, folds: make_pipeline(model[0], RidgeClassifier()),
    ],
)
def test_any_classifier_gives_its_own_predictions(lab, tmp_path, nuclei, wrap):
    model = wrap(make_pipeline(nf.ManualEncoder(), LogisticRegression()), nf.ImageKFold(2)).fit(nuclei, nuclei["type"])
    write_features(lab[1] / "000.geojson")
    results = nf.classify_slides(*lab, FrozenEstimator(model), tmp_path / "out")
    assert results["status"].tolist() == ["written"] * 3
    table, new = pd.read_parquet(tmp_path / "out" / "001.parquet"), nf.read_nuclei(*lab).loc[["001"]]
    assert table["class"].tolist() == model.predict(new).tolist()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(table.filter(like="probability_"), model.predict_proba(new), atol=1e-4)
    assert list(pd.read_parquet(tmp_path / "out" / "000.parquet")) == list(table)


def test_names_that_look_like_our_records(tmp_path, image, squares):
    Image.fromarray(image).save(tmp_path / "model.png")
    np.save(tmp_path / "model.npy", squares)
    assert [statuses(tmp_path, tmp_path, "manual", tmp_path / "out") for _ in range(2)] == [["written"], ["skipped"]]
