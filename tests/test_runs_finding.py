"""Commands that start from bare images, or from points."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nuclei_features as nf
from nuclei_features import detection
from nuclei_features.cli import main

from .helpers import make_lab, raw


@pytest.fixture
def found(tmp_path, monkeypatch):
    """The names of the images that are segmented from now on, in a folder with `images`, `outlines` and `labels`."""
    monkeypatch.chdir(tmp_path)
    make_lab(tmp_path, 2)
    names, find = [], detection.find_nuclei
    monkeypatch.setattr(detection, "find_nuclei", lambda image, **k: names.append(image.stem) or find(image, **k))
    return names


def run(line):
    return main([*line.split(), "--mpp", "0.25", "--quiet"])


def expected(**options):
    from nuclei_features.detection._nuclei import find_nuclei

    return find_nuclei("images", mpp=0.25, **options)


@pytest.mark.parametrize("format", ["geojson", "geoparquet"])
def test_segment_writes_what_reads_back_as_the_found_nuclei(found, format):
    Image.new("RGB", (64, 64), "white").save("images/blank.png")
    assert [run(f"segment images --out out --format {format}") for _ in range(2)] == [0, 0]
    assert found == ["000", "001", "blank"]
    nuclei, back = expected(), nf.read_nuclei("images", "out", mpp=0.25)
    assert len(nuclei) > 20 and back["type"].tolist() == nuclei["predicted_type"].tolist()
    pd.testing.assert_frame_equal(raw(back), raw(nuclei), check_index_type=False)


def test_encode_needs_only_images_and_follows_the_network(found, monkeypatch):
    assert run("encode images --out out") == 0
    features = raw(expected())
    np.testing.assert_array_equal(pd.read_parquet("out")[features.columns], features)
    assert set(nf.encode_slides("images", out="out", mpp=0.25)["status"]) == {"skipped"}
    monkeypatch.setattr(detection, "finder_identity", lambda: "other weights")
    assert set(nf.encode_slides("images", out="out", mpp=0.25)["status"]) == {"written"}


def test_one_table_of_points_serves_every_image(found):
    points = nf.read_nuclei("images", "outlines").reset_index()[["image", "x", "y"]][::3].round(2)
    points.assign(type=np.resize(["a", "b"], len(points))).to_csv("points.csv", index=False)
    assert run("classify images points.csv --out out --format csv") == 0 and found == ["000", "001"]
    table = pd.concat(pd.read_csv(f"out/{name}.csv") for name in ("000", "001"))
    np.testing.assert_allclose(table[["x", "y"]], points[["x", "y"]])
    assert run("segment images --points points.csv --out outlined") == 0
    assert nf.read_nuclei("images", "outlined")["type"].tolist() == table["type"].tolist()


@pytest.mark.filterwarnings("ignore:.*match no nucleus")
@pytest.mark.parametrize("command", ["classify", "evaluate --encoders=manual"])
def test_no_slide_is_segmented_twice(found, command):
    assert run(f"{command} images --labels labels --out out") == 0 and found == ["000", "001"]


def test_a_report_takes_the_nuclei_that_its_models_run_found(found):
    assert run("cluster images/000.png --out out") == 0
    assert run("report images --model out/clusters.safetensors --out r.html") == 0 and found == ["000", "001"]
    assert len(list(Path("out").rglob("nuclei.npz"))) == 1


def test_classify_and_report_take_the_pretrained_encoder(found, capsys):
    assert [run("classify images outlines --labels labels --encoder pretrained --out out") for _ in range(2)] == [0, 0]
    assert capsys.readouterr().out.endswith("2 skipped\n")
    known = nf.label_nuclei(nf.read_nuclei("images/000.png", "out/000.geojson"), "labels/000.geojson").dropna(
        subset="label"
    )
    assert (known["type"] == known["label"]).mean() > 0.8
    assert run("report images/000.png outlines --encoder pretrained --out r.html") == 0
    assert "encoded by PretrainedEncoder" in Path("r.html").read_text()


def test_labels_and_pixel_sizes_are_asked_for(found, capsys):
    assert run("classify images --out out") == 1 and "--labels" in capsys.readouterr().err and not found
    assert main(["segment", "images", "--out", "out"]) == 1 and "states no pixel size" in capsys.readouterr().err


@pytest.mark.parametrize("mpp", [0.25, None])
def test_the_pretrained_encoder_needs_no_file(found, mpp):
    sizing = [] if mpp is None else ["--mpp", str(mpp)]
    assert main(["encode", "images/001.png", "outlines", "--encoder", "pretrained", "--out", "out", *sizing]) == 0
    assert main(["encode", "images", "outlines", "--encoder", "pretrained", "--out", "out", *sizing]) == 0
    nuclei = nf.read_nuclei("images", "outlines", mpp=mpp)
    encoder = nf.PretrainedEncoder().fit(nuclei.loc[["001"]])
    table = pd.read_parquet("out")[encoder.get_feature_names_out()]
    np.testing.assert_allclose(table, encoder.transform(nuclei), atol=1e-2)
