"""An output folder loses no file and mixes no results, whoever else uses it and wherever a run stops."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf
from nuclei_features.runs import Slide, detect_mitoses

from .helpers import make_lab


@pytest.fixture
def lab(tmp_path):
    return make_lab(tmp_path, size=100)[:2]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def statuses(*args, **kwargs):
    return nf.encode_slides(*args, **kwargs)["status"].tolist()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def column(name):
    return FunctionTransformer(lambda nuclei: nuclei[[name]].rename(columns={name: "value"}))


def always(label, lab):
    nuclei = nf.read_nuclei(*lab)
    model = make_pipeline(column("x"), DummyClassifier(strategy="constant", constant=label))
    return model.fit(nuclei, np.resize(["a", "b"], len(nuclei)))


def test_a_users_files_stay(lab, out):
    statuses(lab[0] / "000.png", lab[1], "manual", out)
    theirs = dict.fromkeys(["000.csv", "001.csv", "001.geojson", "notes.parquet", ".001.txt.0a0a0a0a.partial"], b"mine")
    for name, content in theirs.items():
        (out / name).write_bytes(content)
    (lab[0] / "002.png").write_bytes(b"broken")
    with pytest.warns(UserWarning, match="002 failed"):
        assert statuses(*lab, "manual", out) == ["skipped", "written", "failed"]
        assert statuses(*lab, column("x"), out, overwrite=True) == ["written", "written", "failed"]
    assert theirs.items() <= contents(out).items()


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_users_file_in_the_way_is_named_before_the_work(lab, out, overwrite):
    out.mkdir()
    (out / "002.parquet").write_bytes(b"mine")
    with pytest.raises(ValueError, match=r"002\.parquet is a file that this command did not write"):
        statuses(*lab, "manual", out, overwrite=overwrite)
    assert contents(out) == {"002.parquet": b"mine"}


def test_a_users_file_that_appears_during_the_work_stays(lab, out, monkeypatch):
    read = Slide.read
    monkeypatch.setattr(Slide, "read", lambda slide: (out / "001.parquet").write_bytes(b"mine") and read(slide))
    with pytest.warns(UserWarning, match="001 failed.*did not write"):
        assert statuses(*lab, "manual", out) == ["written", "failed", "written"]
    assert contents(out)["001.parquet"] == b"mine"


def test_an_earlier_output_is_not_replaced_while_it_is_an_input(lab, out):
    nf.classify_slides(*lab, always("a", lab), out)
    before = contents(out)
    for images, outlines in ((lab[0], out), (lab[0] / "000.png", out / "000.geojson")):
        with pytest.raises(ValueError, match="input"):
            nf.classify_slides(images, outlines, always("b", lab), out, overwrite=True)
    assert contents(out) == before


def test_another_image_of_the_same_name_does_not_replace_the_first(lab, out, tmp_path):
    statuses(*lab, "manual", out)
    namesake = shutil.copy(lab[0] / "001.png", tmp_path / "000.png"), lab[1] / "001.geojson"
    with pytest.raises(ValueError, match=r"000\.parquet is the output of .*--overwrite"):
        statuses(*namesake, "manual", out)
    assert statuses(*namesake, "manual", out, overwrite=True) == ["written"]


def test_a_folder_that_cannot_be_written_is_refused_before_the_work(lab):
    with pytest.raises(NotADirectoryError, match=r"000\.png is not a folder"):
        statuses(*lab, "manual", lab[0] / "000.png" / "out")


def test_encoders_that_differ_only_on_crowds_or_in_a_constant_are_told_apart(lab, out):
    nuclei = nf.read_nuclei(*lab)
    few, many = (nf.NeighborhoodEncoder(nf.ManualEncoder(), k).fit(nuclei) for k in (3, 15))
    for i, (first, second) in enumerate([(few, many), (column("x"), column("y"))]):
        statuses(lab[0] / "000.png", lab[1], first, out / str(i))
        with pytest.raises(ValueError, match=r"another encoder.*--overwrite"):
            statuses(*lab, second, out / str(i))
        assert statuses(lab[0] / "001.png", lab[1], second, out / str(i), overwrite=True) == ["written"]
        assert list(contents(out / str(i))) == ["001.parquet"]


def test_an_encoder_without_an_identity_is_never_skipped(lab, out):
    opaque = FunctionTransformer(lambda nuclei: eval("nuclei[['x']].to_numpy()"))
    assert [statuses(*lab, opaque, out) for _ in range(2)] == [["written"] * 3] * 2
    with pytest.raises(ValueError, match="--overwrite"):
        statuses(lab[0] / "000.png", lab[1], opaque, out)


def test_a_new_classifier_replaces_the_old_one_wholly_or_not_at_all(lab, out):
    nf.classify_slides(*lab, always("a", lab), out)
    second = always("b", lab)
    with pytest.raises(ValueError, match=r"001\.parquet is the output of another.*--overwrite"):
        nf.classify_slides(lab[0] / "000.png", lab[1], second, out)
    (lab[1] / "002.geojson").write_text("{")
    with pytest.warns(UserWarning, match="002 failed"):
        nf.classify_slides(*lab, second, out)
    assert sorted(contents(out)) == ["000.geojson", "000.parquet", "001.geojson", "001.parquet"]
    assert set(pd.read_parquet([out / "000.parquet", out / "001.parquet"])["class"]) == {"b"}


def test_a_job_that_fails_throughout_costs_no_earlier_result(lab, out):
    statuses(*lab, column("x"), out)
    before = contents(out)
    with pytest.warns(UserWarning, match="failed"):
        assert statuses(*lab, column("absent"), out, overwrite=True) == ["failed"] * 3
    assert contents(out) == before and statuses(*lab, column("x"), out) == ["skipped"] * 3


def test_a_failed_job_leaves_no_claim(lab, out):
    with pytest.warns(UserWarning, match="failed"):
        statuses(*lab, column("absent"), out)
    assert statuses(*lab, "manual", out) == ["written"] * 3


def test_jobs_share_a_folder_at_the_same_time(lab, out, monkeypatch):
    read, started, go_on = Slide.read, threading.Event(), threading.Event()

    def held(slide):
        if slide.name == "000":
            started.set()
            go_on.wait(60)
        return read(slide)

    monkeypatch.setattr(Slide, "read", held)
    (lab[1] / "002.geojson").write_text("{")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(statuses, lab[0] / "000.png", lab[1], "manual", out, mpp=0.25)
        try:
            assert started.wait(60)
            with pytest.warns(UserWarning, match="002 failed"):
                statuses(lab[0] / "002.png", lab[1], "manual", out, mpp=0.25)
            with pytest.raises(ValueError, match="a running job"):
                statuses(lab[0] / "001.png", lab[1], column("x"), out, overwrite=True)
            assert statuses(lab[0] / "001.png", lab[1], "manual", out, mpp=0.5) == ["written"]
        finally:
            go_on.set()
    assert first.result() == ["written"]
    assert set(pd.read_parquet(out)["features_mpp"]) == {0.25}
    assert statuses(lab[0] / "000.png", lab[1], "manual", out, mpp=0.25) == ["skipped"]


DYING = """
import os, sys, nuclei_features as nf
from nuclei_features.runs import Slide
read = Slide.read
Slide.read = lambda slide: os._exit(9) if slide.name == "001" else read(slide)
nf.encode_slides(*sys.argv[1:3], "manual", sys.argv[3])
"""


def test_a_slide_that_kills_the_process_goes_last_next_time(lab, out, monkeypatch):
    assert subprocess.run([sys.executable, "-c", DYING, *lab, out]).returncode == 9
    order, read = [], Slide.read
    monkeypatch.setattr(Slide, "read", lambda slide: order.append(slide.name) or read(slide))
    assert statuses(*lab, "manual", out) == ["skipped", "written", "written"]
    assert order == ["002", "001"] and not list((out / ".nuclei_features" / "running").iterdir())


def test_damage_costs_only_the_damaged_slide(lab, out):
    statuses(*lab, "manual", out)
    before = contents(out)
    (out / ".nuclei_features" / "encode" / "000.json").write_text("{")
    (out / "001.parquet").write_bytes(bytes(len(before["001.parquet"])))
    assert statuses(*lab, "manual", out) == ["written", "written", "skipped"]
    assert contents(out) == before


def test_a_moved_folder_resumes_and_a_later_version_is_refused(lab, out, tmp_path):
    statuses(*lab, "manual", out)
    moved = shutil.copytree(out, tmp_path / "moved", copy_function=shutil.copy)
    assert statuses(*lab, "manual", moved) == ["skipped"] * 3
    (moved / ".nuclei_features" / "encode" / "000.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(ValueError, match="upgrade"):
        statuses(*lab, "manual", moved)


class TwoPoints(BaseEstimator):
    """Stands in for a detector."""

    threshold_ = 0.5

    def predict(self, images, *, mpp, **options):
        if images[0].read_bytes() == b"broken":
            raise RuntimeError("out of memory")
        found = pd.DataFrame({"x": [1.0, 9.0], "y": [1.0, 9.0], "probability": [0.9, 0.3]})
        found.attrs = {"mpp": mpp, "tissue_mm2": 4.0}
        return [found]


def counts(out):
    return pd.read_csv(out / "mitoses.counts.csv", dtype={"image": str}).set_index("image")["mitoses"].to_dict()


def test_mitosis_counts_are_of_one_threshold_and_of_the_images_as_they_are(lab, out):
    def detect(images, **options):
        return detect_mitoses(images, TwoPoints(), out, mpp=0.25, **options)["status"].tolist()

    detect(lab[0] / "000.png")
    assert detect(lab[0]) == ["skipped", "written", "written"] and counts(out) == {"000": 1, "001": 1, "002": 1}
    with pytest.raises(ValueError, match=r"another detector or threshold.*--overwrite"):
        detect(lab[0] / "000.png", threshold=0.1)
    detect(lab[0], threshold=0.1)
    (lab[0] / "001.png").write_bytes(b"broken")
    with pytest.warns(UserWarning, match="001 failed: out of memory"):
        assert detect(lab[0], threshold=0.1) == ["skipped", "failed", "skipped"]
    assert counts(out) == {"000": 2, "002": 2} and not list(out.glob("001*"))


def test_commands_share_a_folder_but_no_file(lab, out):
    statuses(*lab, "manual", out)
    detect_mitoses(lab[0], TwoPoints(), out, mpp=0.25)
    with pytest.raises(ValueError, match="did not write"):
        nf.classify_slides(*lab, always("a", lab), out, overwrite=True)
    nf.classify_slides(*lab, always("a", lab), out, format="csv")
    assert statuses(*lab, "manual", out) == ["skipped"] * 3 and len(contents(out)) == 3 * 6 + 1


def test_a_users_table_of_counts_stays(lab, out):
    out.mkdir()
    (out / "mitoses.counts.csv").write_text("image,mitoses\n000,7\n")
    with pytest.raises(ValueError, match=r"mitoses\.counts\.csv is a file"):
        detect_mitoses(lab[0], TwoPoints(), out, mpp=0.25)
    assert counts(out) == {"000": 7}
