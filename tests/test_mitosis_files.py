import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from nuclei_features.files.geojson import read_features
from nuclei_features.mitosis import (
    match_points,
    mitoses_per_2mm2,
    read_annotations,
    score_points,
    write_qupath_points,
    write_submission,
)
from nuclei_features.mitosis._metric import best_threshold


def table(*rows, **attrs):
    found = pd.DataFrame(rows, columns=["x", "y", "probability"], dtype=float)
    found.attrs = attrs
    return found


def test_each_true_point_in_turn_takes_the_nearest_unused():
    assert match_points([[0, 0], [20, 0]], [[-25, 0], [10, 0]], 0.25).tolist() == [1, -1]
    assert match_points([[20, 0], [0, 0]], [[-25, 0], [10, 0]], 0.25).tolist() == [1, 0]
    assert match_points([[0, 0], [500, 0]], [[18, 24], [530.01, 0]], 0.25).tolist() == [0, -1]
    assert match_points([[0, 0]], [], 0.25).tolist() == [-1] and not len(match_points([], [[0, 0]], 0.25))


def test_counts_are_summed_over_images():
    found = [table((0, 0, 0.9), (1, 0, 0.8)), table((9, 9, 0.7)), table((5, 5, 0.1)), table((5, 5, 1))]
    scores = score_points([[[0, 0]], [], [[5, 5], [99, 99]], None], found, mpp=0.25, threshold=0.5)
    assert scores[["hits", "false_alarms", "misses", "f1"]].tolist() == [1, 2, 2, pytest.approx(1 / 3)]
    assert score_points([[]], [table(mpp=0.25)])["f1"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_scikit_learns_times_the_share_found(seed):
    random = np.random.default_rng(seed)
    places, is_true = np.c_[100 * np.arange(40), np.zeros(40)], random.random(40) < 0.5
    probabilities, truth = (random.random(40) + is_true / 3).round(1), np.vstack([places[is_true], [[0, 900]]])
    scores = score_points([truth], [table(*np.c_[places, probabilities])], mpp=0.25)
    expected = average_precision_score(is_true, probabilities) * is_true.sum() / len(truth)
    assert scores["average_precision"] == pytest.approx(expected)


def test_the_threshold_lies_midway_in_a_gap():
    assert best_threshold([[[0, 0]]], [table((0, 0, 0.9), (99, 0, 0.3), mpp=0.25)]) == pytest.approx(0.6, abs=0.02)


def test_midog(data):
    images = read_annotations(data / "formats" / "midog" / "MIDOG++.json")
    counts = [images[name].dropna().map(len).sum() for name in ("points", "negatives")]
    assert counts == [11_937, 14_349] and images["points"].isna().sum() == 50
    assert images.loc["001.tiff", "negatives"][0].tolist() == [4361, 371]
    assert images["tumor_type"].iloc[0] == "human breast cancer" and np.vstack(images["points"].dropna()).min() >= 0


def test_real_table(data):
    images = read_annotations(data / "mitosis" / "mitoses.csv", data / "mitosis" / "frames")
    assert len(images) == 196 and images["points"].map(len).sum() == 478 and images["slide"].nunique() == 9


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
def test_table(tmp_path, separator):
    for name in ("001", "a.b", "NA", "plain"):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.png")
    text = (
        "\ufeffImage,X,Y,category,slide,note\r\n001,1,2,1,07,p\r\n001,3,4,2,07,q\r\n\r\na.b.png,5,6,,8,\r\nNA,,,,9,\r\n"
    )
    (tmp_path / "p.csv").write_bytes((text + "gone,1,1,1,9,\r\n,,,,,\r\n").replace(",", separator).encode())
    with pytest.warns(UserWarning, match="1 images .* left out: gone"):
        images = read_annotations(tmp_path / "p.csv", tmp_path)
    assert images["points"].map(np.ndarray.tolist, "ignore").dropna().to_dict() == {
        "001": [[1, 2]],
        "a.b": [[5, 6]],
        "NA": [],
    }
    assert images.loc["plain", "points"] is None and images.loc["001", "negatives"].tolist() == [[3, 4]]
    assert images.loc["001", "slide"] == "07" and "note" not in images


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "image,x\na,1\n", "no column 'y'"),
        ("p.csv", "image,x,y\na,1,\n", "line 2 lacks"),
        ("p.csv", "image,x,y\na,1,two\n", "line 2 has y = 'two'"),
        ("p.csv", "image;x;y\na;1,178;2\n", "decimal point"),
        ("p.csv", "image,x,y,category\na,1,2,3\n", "category 3"),
        ("p.json", "[]", "not MIDOG's"),
        (
            "p.json",
            '{"images": [{"id": 1, "file_name": "a"}], '
            '"annotations": [{"image_id": 1, "category_id": 1, "bbox": [90, 90, 50, 50]}]}',
            "not COCO's",
        ),
        ("p.xml", "", "must be MIDOG's"),
    ],
)
def test_bad_annotations(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_annotations(tmp_path / name)


def test_writers_and_count(tmp_path):
    found = table((4000, 2000, 0.9), (0, 0, 0.2), mpp=0.25, threshold=0.5, tissue_mm2=0.5)
    write_submission(found, tmp_path / "s.json")
    assert json.loads((tmp_path / "s.json").read_text()) == {
        "type": "Multiple points",
        "version": {"major": 1, "minor": 0},
        "points": [
            {"point": [1, 0.5, 0], "probability": 0.9, "name": "mitotic figure"},
            {"point": [0, 0, 0], "probability": 0.2, "name": "non-mitotic figure"},
        ],
    }
    write_qupath_points(found, tmp_path / "q.geojson")
    first = next(read_features(tmp_path / "q.geojson"))
    assert first.geometry["coordinates"] == [4000.5, 2000.5] and first.label == "mitotic figure"
    assert mitoses_per_2mm2(found) == 4 and mitoses_per_2mm2(found, tissue_mm2=4, threshold=0) == 1
    with pytest.raises(ValueError, match="pass mpp="):
        write_submission(table(), tmp_path / "s.json")
