"""`classify` and `cluster`, round after round on one folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import nuclei_features as nf
from nuclei_features import _cache
from nuclei_features.cli import main
from nuclei_features.table import FileSource

from .helpers import feature, make_lab, write_features

pytestmark = pytest.mark.filterwarnings("ignore:too few labels", "ignore:the labels")
LEARN = "classify images outlines --labels labels --encoder manual --out out"


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_lab(tmp_path)


def run(line):
    return main([*line.split(), "--mpp", "0.5", "--quiet"])


def labelled():
    return nf.label_nuclei(nf.read_nuclei("images", "outlines", mpp=0.5), "labels")


def written(folder="out"):
    return pd.read_parquet(sorted(Path(folder).glob("*.parquet")))


def summary(folder="out"):
    return pd.read_csv(f"{folder}/summary.csv", dtype={"image": str}).set_index("image")


def contents(folder):
    files = [*Path(folder).glob("[!.]*.*"), *Path(folder).glob("to_label/*")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def answer(label):
    """Give every suggested point a class, and add it to the labels."""
    for path in Path("out/to_label").iterdir():
        earlier = json.loads((own := Path("labels", path.name)).read_text())["features"]
        points = [feature(point["geometry"], label, "annotation") for point in json.loads(path.read_text())["features"]]
        write_features(own, *earlier, *points)


@pytest.mark.parametrize("encoder", [None, nf.ManualEncoder()])
def test_the_command_agrees_with_python(encoder, capsys, monkeypatch):
    monkeypatch.setattr("nuclei_features.phenotypes._sample.POOL", 30)
    monkeypatch.setattr("nuclei_features.phenotypes._sample.LABELLED", 9)
    nuclei = labelled()
    if encoder is not None:
        encoder.fit(nuclei).save("encoder")
    assert (
        run("classify images outlines --labels labels --out out --suggest 2" + " --encoder encoder" * bool(encoder))
        == 0
    )
    model, table = nf.NucleiClassifier(encoder, verbose=False).fit(nuclei, nuclei["label"]), written()
    assert model.describe() in capsys.readouterr().out
    np.testing.assert_allclose(table.filter(like="probability_"), model.predict_proba(nuclei), atol=1e-3)
    assert table["predicted_class"].tolist() == nf.load("out/classifier.safetensors").predict(nuclei).tolist()
    assert pd.read_csv("out/scores.csv")["f1"].tolist() == pytest.approx(model.scores_["f1"].tolist(), abs=1e-4)
    pd.testing.assert_frame_equal(summary(), nf.summarize(nuclei, table["class"].array), check_dtype=False, atol=1e-5)
    answer("new")
    assert {*labelled().query("label == 'new'").index} == {*model.suggest(nuclei, 2).index}


def test_a_second_round_reads_and_encodes_nothing_and_equals_a_fresh_one(monkeypatch):
    assert run(LEARN) == 0
    first = written()
    answer("new")
    nuclei = labelled()
    assert nuclei["label"].count() == first["labelled"].sum() + 20
    _cache.clear()
    with monkeypatch.context() as patch:
        patch.setattr(FileSource, "segment", lambda *args: pytest.fail("it was parsed again"))
        patch.setattr(nf.ManualEncoder, "_measure", lambda *args: pytest.fail("it was encoded again"))
        assert run(LEARN) == 0
    table, is_known = written(), nuclei["label"].notna().to_numpy()
    assert (table["labelled"] == is_known).all() and table["class"][is_known].tolist() == nuclei[
        "label"
    ].dropna().tolist()
    assert (table["class"] != table["predicted_class"]).any()
    assert run(LEARN.replace("out out", "out fresh")) == 0 and contents("out") == contents("fresh")


def test_what_is_kept_follows_the_files_and_survives_damage():
    assert run(LEARN) == 0
    kept = Path("out/.nuclei_features/kept")
    Image.open("images/000.png").point(lambda value: value // 2).save("images/000.png")
    for path in [*kept.rglob("*.np?"), *kept.glob("*.safetensors")][::2]:
        path.write_bytes(path.read_bytes()[:200] + bytes(300) + path.read_bytes()[500:])
    _cache.clear()
    assert run(LEARN) == 0 and run(LEARN.replace("out out", "out fresh")) == 0
    assert contents("out") == contents("fresh") and len([*kept.rglob("*.np?")]) == 6


@pytest.mark.parametrize("classifier", ["linear", "knn"])
def test_a_saved_model_serves_new_slides_without_labels(classifier):
    Path("later").mkdir()
    shutil.move("images/002.png", "later")
    Path("labels/002.geojson").unlink()
    assert run(f"{LEARN} --classifier {classifier}") == 0
    before = contents("out")
    assert run("classify later/002.png outlines --model out/classifier.safetensors --out out") == 0
    assert {name for name, content in before.items() if contents("out")[name] != content} == {Path("summary.csv")}
    new, table = nf.read_nuclei("later/002.png", "outlines", mpp=0.5), pd.read_parquet("out/002.parquet")
    assert table["class"].tolist() == nf.load("out/classifier.safetensors").predict(new).tolist()
    assert not table["labelled"].any() and summary().index.tolist() == ["000", "001", "002"]


def test_clusters_are_written_as_classes_and_saved():
    write_features(Path("outlines/001.geojson"))
    assert run("cluster images outlines --encoder manual --clusters 3 --out out") == 0
    nuclei = nf.read_nuclei("images", "outlines", mpp=0.5)
    expected = nf.NucleiClusterer(nf.ManualEncoder(), 3).fit_predict(nuclei)
    assert written()["class"].tolist() == expected.tolist()
    assert nf.read_nuclei("images", "out")["type"].tolist() == expected.astype(str).tolist()
    assert summary()["count_1"].sum() == (expected == 1).sum() and summary().loc["001", "density_per_mm2"] == 0
    assert run("cluster images outlines --model out/clusters.safetensors --out again") == 0
    pd.testing.assert_frame_equal(written("again"), written())
    assert run("classify images outlines --model out/clusters.safetensors --out wrong") == 1


def test_a_users_files_are_never_lost(capsys):
    Path("out").mkdir()
    Path("out/summary.csv").write_text("mine")
    assert run(LEARN) == 1 and "summary.csv is a file that this command did not write" in capsys.readouterr().err
    Path("out/summary.csv").unlink()
    assert run(LEARN) == 0
    shutil.copytree("labels", "out/to_label", dirs_exist_ok=True)
    before = contents("out")
    assert run(LEARN) == 1 and "has changed since it was written" in capsys.readouterr().err
    assert run(LEARN.replace("labels labels", "labels out/to_label") + " --overwrite") == 1
    assert contents("out") == before


def test_nothing_stale_outlives_a_model_or_a_slide():
    assert run(LEARN) == 0
    Path("outlines/001.geojson").write_text("{")
    assert run(f"{LEARN} --suggest 0") == 1
    assert summary().index.tolist() == ["000", "002"] and not [
        *Path("out").glob("001*"),
        *Path("out").glob("to_label/*"),
    ]
    Path("images/001.png").unlink()
    with pytest.warns(UserWarning):
        nuclei = labelled()
        other = nf.NucleiClassifier(nf.ManualEncoder(), verbose=False).fit(nuclei, nuclei["x"] > 70)
        nf.classify_slides("images", "outlines", other, "out", mpp=0.5)
    assert {path.stem for path in contents("out")} == {"000", "002"}
    assert written()["class"].tolist() == other.predict(nuclei).tolist()


def test_predictions_that_come_back_from_qupath_are_no_labels():
    assert run(LEARN) == 0
    expected, objects = labelled()["label"], json.loads(Path("out/000.geojson").read_text())["features"]
    objects[1]["properties"]["classification"] = {"name": "corrected"}
    write_features(Path("labels/000.geojson"), *objects)
    expected.iloc[1] = "corrected"
    pd.testing.assert_series_equal(labelled()["label"], expected)


@pytest.mark.filterwarnings("ignore:.*match no nucleus")
@pytest.mark.parametrize("writer", ["cluster images outlines --encoder manual", "segment images", "classify_slides"])
def test_other_imported_outputs_are_no_labels_either(writer):
    before = labelled()
    if writer == "classify_slides":
        model = make_pipeline(nf.ManualEncoder(), LinearSVC()).fit(before, before["x"] > 70)
        nf.classify_slides("images", "outlines", model, "out", mpp=0.5)
    else:
        assert run(f"{writer} --out out") == 0
    clicks, detections = (json.loads(Path(own, "000.geojson").read_text())["features"] for own in ("labels", "out"))
    write_features(Path("labels/000.geojson"), *clicks, *detections)
    pd.testing.assert_series_equal(labelled()["label"], before["label"])
    assert nf.label_nuclei(before, "out")["label"].count() > len(before) / 2


def test_an_image_without_nuclei_has_the_columns_of_the_others():
    write_features(Path("outlines/000.geojson"))
    assert run(LEARN) == 0
    assert list(pd.read_parquet("out/000.parquet")) == list(pd.read_parquet("out/001.parquet"))


def test_scores_are_doubted_if_the_encoder_has_seen_labels(capsys):
    nuclei = labelled()
    nf.SupervisedEncoder(context=False, max_epochs=1, verbose=False).fit(nuclei, nuclei["label"]).save("encoder")
    assert run(LEARN) == 0 and "read high" not in capsys.readouterr().err
    assert run(LEARN.replace("manual", "encoder")) == 0 and "read high" in capsys.readouterr().err
    for subject in ("--model out/classifier.safetensors", "--encoder encoder --labels labels"):
        assert run(f"report images outlines {subject} --out r.html") == 0
        assert Path("r.html").read_text().count("read high") == 1


def test_a_single_class_is_named(capsys):
    labelled().reset_index()[["image", "x", "y"]].assign(type="tumor").to_csv("points.csv", index=False)
    assert run(LEARN.replace("labels labels", "labels points.csv")) == 1
    assert "all are 'tumor'" in capsys.readouterr().err


def test_on_dask():
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, processes=False, protocol="inproc", dashboard_address=None) as cluster:
        assert run(f"{LEARN} --scheduler {cluster.scheduler_address}") == 0
    assert run(LEARN.replace("out out", "out here")) == 0 and contents("out") == contents("here")
