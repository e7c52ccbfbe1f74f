"""Points, from tables and from QuPath."""

import numpy as np
import pandas as pd
import pytest

import nuclei_features as nf
from nuclei_features.files.pairing import pair_files
from nuclei_features.files.points import find_points, holds_points
from nuclei_features.images import Image
from nuclei_features.mitosis import read_annotations

from .helpers import box, feature, write_features
from .scenes import CORNER, noise, write_slide_with_bounds

EXPECTED = [[10.5, 20, "Tumor"], [30, 40.25, None]]
EXPORT = (
    "Image\tObject ID\tObject type\tName\tClassification\tCentroid X µm\tCentroid Y µm\tArea µm^2\n"
    "a.scn - Series 1\tu0\tAnnotation\t\tStroma\t9\t9\t1\n"
    "a.scn - Series 1\tu1\tCell\t\tTumor\t2.75\t5.125\t1\n"
    "a.scn - Series 1\tu2\tDetection\t\tSubcellular spot: DAB object\t3\t3\t1\n"
    "a.scn - Series 1\tu3\tCell\t\t\t7.625\t10.1875\t1\n"
)


@pytest.fixture
def slide(tmp_path):
    return write_slide_with_bounds(tmp_path / "a.scn", noise(64, 64))


def rows(points, image, origin=None):
    image = Image(image, "a")
    table = image.locate(find_points(points, ["a"])["a"], origin)
    return table[["x", "y", "type"]].to_numpy(object, na_value=None).tolist()


def point(x, y, label=None):
    return feature({"type": "Point", "coordinates": [x, y]}, label, "annotation")


@pytest.mark.parametrize(
    "text",
    [
        "x,y,type\n10.5,20,Tumor\n30,40.25,\n",
        "\ufeffsep=;\r\nX;Y;Class\r\n10,5;20;Tumor\r\n;;\r\n30;40,25;\r\n",
        'Counts,,\n\n"Image", "Y", "X", "Label"\nC:\\in\\a.svs, 20, 10.5, Tumor\nb,1,1,x\nC:\\in\\a.svs,40.25,30\n',
        'x,y,type,\n"10,5",20,Tumor,\n30,"40,25",,\n',
        "y\tx\ttype\n20\t1.05e1\tTumor\t\n40.25\t30\t\t\n",
    ],
    ids=["plain", "spreadsheet", "title", "quoted", "tabs"],
)
def test_tables_count_from_the_first_pixels_centre(slide, text):
    slide.with_name("p.csv").write_bytes(text.encode())
    assert rows(slide.with_name("p.csv"), slide) == EXPECTED


def test_a_dataframe(image):
    table = pd.DataFrame(EXPECTED, pd.Index(["a", "a"], name="image"), ["X", "Y", "type"])
    assert rows(table, image) == rows(table.reset_index(drop=True), image) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.tsv", b"x\ty\tclass\t\n11\t20.5\tTumor\n30.5\t40.75\t\n"),
        ("p.tsv", b"x\ty\tname\tcolor\n11\t20.5\tTumor\t-256\n30.5\t40.75\t\t-256\n"),
        ("p.csv", b"X;Y;Name;Color;Note\n11;20,5;Tumor;-256;a\n30,5;40,75;;-256;b\n"),
        ("p.txt", EXPORT.encode()),
        ("p.txt", EXPORT.replace("µm", "Âµm").replace("\t", ",").encode()),
        ("p.txt", EXPORT.encode("cp1252")),
        ("p.geojson", None),
    ],
    ids=["qupath", "hover-next", "resaved", "export", "mangled", "windows", "geojson"],
)
def test_qupaths_points_count_from_the_corner_of_the_bounds(slide, name, content):
    path = slide.with_name(name)
    if content is None:
        write_features(
            path,
            feature(box(0, 0, 64, 64), None, "annotation"),
            point(11, 20.5, "Tumor"),
            point(30.5, 40.75, "Ignore*"),
        )
    else:
        path.write_bytes(content)
    assert holds_points(path) and rows(path, slide, "slide") == EXPECTED
    assert rows(path, slide) == [[x + CORNER[0], y + CORNER[1], label] for x, y, label in EXPECTED]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x;y\n1.234;5\n", "line 2 has x = '1.234'"),
        (b"x;y\n1,5;2.5\n", "line 2 has x = '1,5'"),
        (b"x,y\n1,5,2,5\n", "line 2 has more cells"),
        (b"x,y\n1,2\n1,5,2\n", "line 3 has more cells"),
        (b"x,y\n1,2\n\n3,\n", "line 4 lacks"),
        (b"x,y\n1,inf\n", "line 2 has y"),
        (b"x,y,type\n1,2,Tum\xf6r\n", "UTF-8"),
        (b"row,column\n1,2\n", "no column 'x'"),
        (b"x,y\n1,200\n", r"outside image a.*\(1, 200\)"),
        (b"x_um,y_um\n1,2\n", "no pixel size"),
        (b"image,x,y\nb,1,2\nc,1,2\n", "points are of b, c"),
    ],
)
def test_bad_points(tmp_path, image, content, message):
    (tmp_path / "p.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        rows(tmp_path / "p.csv", image)


def test_thousands_are_told_from_decimals_by_the_other_numbers(tmp_path):
    (tmp_path / "p.csv").write_text("x;y;type\n1.234;2.345,5;1\n1,125;7;2\n")
    assert find_points(tmp_path, ["a"])["a"].table.to_numpy().tolist() == [[1234, 2345.5, 1], [1.125, 7, 2]]


def test_a_folder_and_its_pairs(tmp_path, image):
    for name in "abcd":
        np.save(tmp_path / f"{name}.npy", image)
    (tmp_path / "a_points.csv").write_text("x,y\n1,1\n")
    (tmp_path / "rest.tsv").write_text("image\tx\ty\nb.npy\t2\t2\nd\t4\t4\ngone\t5\t5\n")
    (tmp_path / "notes.txt").write_text("nothing")
    write_features(tmp_path / "c.geojson", point(3, 3))
    with pytest.warns(UserWarning, match="left out: gone"):
        found = find_points(tmp_path, "abcd")
    assert {name: own.table["x"].item() for name, own in found.items()} == {"a": 1, "b": 2, "c": 3, "d": 4}
    write_features(tmp_path / "d.geojson", feature(box(0, 0, 5, 5)), point(3, 3))
    files = [pair.segmentation for pair in pair_files(tmp_path, tmp_path, points=True)]
    assert [path.name for path in files] == ["a_points.csv", "rest.tsv", "c.geojson", "d.geojson"]
    assert [holds_points(path) for path in files] == [True, True, True, False]


def test_a_table_of_points_labels_nuclei(tmp_path, image, squares):
    (tmp_path / "all.csv").write_text("image,x,y,class\na,5,5,p\nb,22,22,q\n")
    labels = nf.label_nuclei(nf.extract_nuclei(image, squares, name="a"), tmp_path)["label"]
    assert labels.fillna("none").tolist() == ["none", "p", "none"]


def test_mitoses_come_back_from_qupath(slide, tmp_path):
    found = pd.DataFrame({"x": [150.0, 160], "y": [200.0, 210], "probability": [0.9, 0.1]})
    found.attrs = {"corner": CORNER, "threshold": 0.5}
    nf.mitosis.write_qupath_points(found, tmp_path / "a.geojson")
    assert "[22.5,8.5]" in (tmp_path / "a.geojson").read_text()
    row = read_annotations(tmp_path / "a.geojson", tmp_path).loc["a"]
    assert row["points"].tolist() == [[150, 200]] and row["negatives"].tolist() == [[160, 210]]


def test_mitosis_columns_in_any_capitals(tmp_path):
    (tmp_path / "m.csv").write_text("Mitoses\nIMAGE;X;Y;Slide;Category\na;1,5;2;s1;2\nb;3;4;s2;1\n")
    table = read_annotations(tmp_path / "m.csv")
    assert table["slide"].tolist() == ["s1", "s2"] and table.loc["a", "negatives"].tolist() == [[1.5, 2]]
