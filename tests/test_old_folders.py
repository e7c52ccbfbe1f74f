"""Folders that release 0.1.0 wrote resume. `make_old_folders.py` says how each was made."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import nuclei_features as nf
from nuclei_features.cli import main
from nuclei_features.runs import detect_mitoses

from .test_runs_folders import TwoPoints, contents, counts, statuses


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("old_folders.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("images", "encoder", "folder", "options"),
    [
        ("plain", "manual", "raw", {}),
        ("plain", "near.safetensors", "near", {"format": "csv"}),
        ("sized", "sized.safetensors", "fitted", {}),
        ("sized", "manual", "overridden", {"mpp": 0.25, "override_mpp": True}),
    ],
)
def test_finished_slides_stay_and_new_ones_join(images, encoder, folder, options):
    encoder, before = encoder if encoder == "manual" else nf.load(encoder), contents(Path(folder))
    for path in [*Path(images).glob("a.*"), Path("outlines/a.geojson")]:
        shutil.copy(path, path.with_stem("c"))
    assert statuses(images, "outlines", encoder, folder, **options) == ["skipped", "skipped", "written"]
    assert statuses(images, "outlines", encoder, folder, **options) == ["skipped"] * 3
    assert before.items() < contents(Path(folder)).items()


def test_a_slide_whose_stated_size_was_overridden_is_done_again():
    area = pd.read_parquet("overridden/b.parquet")["nucleus_area"]
    assert statuses("sized", "outlines", "manual", "overridden") == ["skipped", "written"]
    assert pd.read_parquet("overridden/b.parquet")["nucleus_area"].tolist() == pytest.approx(4 * area, rel=0.03)


@pytest.mark.parametrize("name", ["x", "nucleus_area"])
def test_a_slide_whose_values_are_not_todays_is_done_again(name):
    """As if its outlines or its pixels had been misread."""
    table, record = pd.read_parquet("raw/a.parquet"), Path("raw/.nuclei_features/a.json")
    table.assign(**{name: table[name] + (table.index == 3)}).to_parquet("raw/a.parquet")
    sizes = {".parquet": Path("raw/a.parquet").stat().st_size}
    record.write_text(json.dumps(json.loads(record.read_text()) | {"sizes": sizes}))
    assert statuses("plain", "outlines", "manual", "raw") == ["written", "skipped"]
    assert pd.read_parquet("raw/a.parquet")[name].tolist() == table[name].tolist()


def test_another_encoder_is_refused_and_costs_nothing():
    with pytest.raises(ValueError, match="another encoder"):
        statuses("sized", "outlines", "manual", "fitted")
    assert statuses("sized", "outlines", nf.load("sized.safetensors"), "fitted") == ["skipped"] * 2


def test_an_encoder_that_the_old_record_cannot_tell_apart_is_not_mixed_in():
    other = nf.load("near.safetensors").set_params(n_neighbors=5)
    assert statuses("plain", "outlines", other, "near", format="csv") == ["written"] * 2


def test_a_folder_measured_at_a_printers_resolution_is_done_again():
    path = Path("raw/.nuclei_features/model")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"mpp": 352.8, "probe": []}))
    assert statuses("plain", "outlines", "manual", "raw") == ["written"] * 2


def test_classes_resume_after_a_kill():
    Path("classified/.nuclei_features/b.json").unlink()
    Path("classified/b.geojson").rename("classified/.b.geojson.0a0a0a0a.partial")
    before = pd.read_parquet("classified/b.parquet")
    assert main(["classify", "plain", "outlines", "--encoder", "manual", "--out", "classified"]) == 0
    assert {"a.geojson", "a.parquet", "b.geojson", "b.parquet"} == {
        n for n in contents(Path("classified")) if n[1] == "."
    }
    assert not list(Path("classified").glob(".*.partial"))
    assert pd.read_parquet("classified/b.parquet")["class"].tolist() == before["type"].tolist()


def test_mitoses_of_an_unrecorded_detector_are_found_again():
    with pytest.raises(ValueError, match="--overwrite"):
        detect_mitoses("plain/a.png", TwoPoints(), "mitoses", mpp=0.25)
    detect_mitoses("plain", TwoPoints(), "mitoses", mpp=0.25, threshold=0.1)
    assert counts(Path("mitoses")) == {"a": 2, "b": 2}
