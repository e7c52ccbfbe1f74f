import json

import anndata
import numpy as np
import pandas as pd
import pytest

import nuclei_features as nf
from nuclei_features.export import write_geoparquet, write_parts
from nuclei_features.table import match_rows

from .helpers import box, feature, raw, write_features


@pytest.fixture
def table(image, squares):
    """Ids 2, 7 and 300, at 20 to 26, 4 to 8 and 40 to 48 on both axes."""
    return nf.extract_nuclei(image, squares, name="007", types={2: "=1+1", 7: None, 300: "b"})


def point(label, *at):
    return feature({"type": "MultiPoint", "coordinates": [[a, a] for a in at]}, label, "annotation")


def region(label, first, last):
    return feature(box(first, first, last, last), label, "annotation")


@pytest.mark.parametrize(
    ("features", "expected", "warning"),
    [
        ([point("a", 5, 49)], "-aa", None),
        ([feature(box(0, 0, 30, 30), "c", "cell", nucleusGeometry=box(20, 20, 26, 26))], "c--", None),
        ([region("r", 0, 30), point("a", 5)], "ra-", None),
        ([region("inner", 0, 10), region("outer", 0, 64), region(None, 0, 64)], "oio", None),
        ([region("a", 0, 30), region("b", 15, 64)], "-ab", r"1 nuclei have conflicting.*\(22, 22\)"),
        ([point("a", 5, 21), point("b", 6), point("a", 24)], "a--", "1 nuclei have conflicting"),
        ([point("a", 5, 33), region("b", 55, 60)], "-a-", r"2 annotations match no nucleus, at \(33, 33\)"),
        ([region(None, 0, 64)], "---", "has a class"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_labels(table, tmp_path, features, expected, warning):
    write_features(tmp_path / "007.geojson", *features)
    if warning:
        with pytest.warns(UserWarning, match=warning):
            labelled = nf.label_nuclei(table, tmp_path)
    else:
        labelled = nf.label_nuclei(table, tmp_path)
    assert "".join(labelled["label"].fillna("-").str[0]) == expected and "label" not in table


def test_a_point_on_an_unselected_nucleus_labels_no_other(table, tmp_path):
    path = write_features(tmp_path / "any.geojson", point("a", 5))
    assert nf.label_nuclei(table.iloc[[2, 0]], path)["label"].isna().all()


def test_misnamed_annotations_are_an_error(table, tmp_path):
    write_features(tmp_path / "7.geojson", point("a", 5))
    with pytest.raises(ValueError, match=r"007\.geojson"):
        nf.label_nuclei(table, tmp_path)


def test_geojson_properties_follow_the_index(table, tmp_path):
    measurements = pd.DataFrame({"m": [1.5, np.nan, 3]}, table.index)[::-1]
    nf.write_geojson(table, tmp_path / "out", classes=table["type"][::-1], measurements=measurements)
    features = json.loads((tmp_path / "out" / "007.geojson").read_text())["features"]
    assert [f["properties"]["measurements"] for f in features] == [{"m": 1.5}, {}, {"m": 3}]
    assert [f["properties"].get("classification", {}).get("name") for f in features] == ["=1+1", None, "b"]
    with pytest.raises(ValueError, match="2 rows"):
        nf.write_geojson(table, tmp_path / "out", classes=["a", "b"])


def test_several_images_need_a_folder(nuclei, tmp_path):
    with pytest.raises(ValueError, match="folder"):
        nf.write_geojson(nuclei, tmp_path / "all.geojson")


def test_tables(table, tmp_path, monkeypatch):
    monkeypatch.setattr("nuclei_features.export._table.ROWS_AT_A_TIME", 2)
    features = raw(table)
    for name in ("t.parquet", "t.csv"):
        nf.write_table(table.reset_index(drop=True), tmp_path / name, features=features)
    stored = pd.read_parquet(tmp_path / "t.parquet").set_index(["image", "id"])
    pd.testing.assert_frame_equal(stored[features.columns], features)
    text = pd.read_csv(tmp_path / "t.csv", dtype={"image": str}).set_index(["image", "id"])
    np.testing.assert_allclose(text.loc[features.index, features.columns], features, rtol=1e-6)
    assert (stored["type"].iloc[0], text["type"].iloc[0]) == ("=1+1", "'=1+1")


def test_anndata_can_be_stored(table, tmp_path):
    nf.to_anndata(table, raw(table)).write_h5ad(tmp_path / "a.h5ad")
    stored = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert stored[:, "nucleus_area"].X.ravel().tolist() == [36, 16, 64]
    assert stored.obs["id"].tolist() == [2, 7, 300] and stored.obsm["spatial"][1].tolist() == [5.5, 5.5]


def test_classes_that_are_also_column_names(table, tmp_path):
    nf.write_geojson(table, tmp_path / "a.json", classes=["x", "y", "x"], measurements=["x"])
    properties = [feature["properties"] for feature in json.loads((tmp_path / "a.json").read_text())["features"]]
    assert [(p["classification"]["name"], p["measurements"]["x"]) for p in properties] == [
        ("x", 22.5),
        ("y", 5.5),
        ("x", 43.5),
    ]


@pytest.mark.parametrize(
    "reindex",
    [lambda t: t, lambda t: t.reset_index(), lambda t: t.reset_index(drop=True), lambda t: t.set_axis(list("abc"))],
)
def test_whatever_has_an_index_is_matched_by_it(table, reindex):
    own = reindex(table)
    for values in (own["x"], table["x"], table["x"].swaplevel(), own[["x"]]):
        for rows in (own.sort_values("x"), own.iloc[[2, 2, 0]]):
            assert np.ravel(match_rows(rows, values, "y")).tolist() == rows["x"].tolist()


def test_row_numbers_are_positions_unless_the_table_has_some(table):
    numbered = pd.Series([5, 6, 7])
    assert match_rows(table[::-1], numbered, "y").tolist() == [5, 6, 7]
    assert match_rows(table[1:], numbered[1:], "y").tolist() == [6, 7]
    for rows, values in ((table.reset_index()[1:], numbered[:2]), (table, table["x"][1:]), (table, numbered[::-1])):
        with pytest.raises(ValueError, match="index of y"):
            match_rows(rows, values, "y")


def test_writers_put_values_beside_their_nuclei(table, tmp_path):
    table = table.reset_index()
    features, resorted = raw(table), table.sort_values("x")
    nf.write_table(resorted, tmp_path / "t.parquet", features=features)
    nf.write_geojson(resorted, tmp_path / "t.geojson", measurements={"area": features["nucleus_area"]})
    written = json.loads((tmp_path / "t.geojson").read_text())["features"]
    assert [own["properties"]["measurements"]["area"] for own in written] == [16, 36, 64]
    assert pd.read_parquet(tmp_path / "t.parquet")["nucleus_area"].tolist() == [16, 36, 64]
    assert nf.to_anndata(resorted, features)[:, "nucleus_area"].X.ravel().tolist() == [16, 36, 64]


def test_writers_spare_a_tables_inputs(table, image, tmp_path):
    np.save(tmp_path / "007.npy", image)
    nf.write_geojson(table, tmp_path)
    write_geoparquet(table, tmp_path / "007.parquet")
    (tmp_path / "link").symlink_to(tmp_path)
    for name, write in (
        ("007.geojson", lambda nuclei: nf.write_geojson(nuclei, tmp_path / "link")),
        ("007.parquet", lambda nuclei: nf.write_table(nuclei, tmp_path / "007.parquet")),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match="would be lost"):
            write(nf.read_nuclei(tmp_path / "007.npy", tmp_path / name))
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_a_table_in_parts_states_its_pixel_sizes(image, squares, tmp_path, name):
    table = nf.extract_nuclei(image, squares, mpp=0.5)
    write_parts([(part, raw(table)) for part in (table[:1], table[1:])], tmp_path / name, features_mpp=0.25)
    stored = (pd.read_csv if name == "t.csv" else pd.read_parquet)(tmp_path / name)
    assert stored[["nucleus_area", "mpp", "features_mpp"]].to_numpy().tolist() == [[n, 0.5, 0.25] for n in (36, 16, 64)]


def test_anndata_has_what_spatial_plots_look_up(image, squares, tmp_path, monkeypatch):
    monkeypatch.setattr("nuclei_features.export._anndata.MAX_SIDE", 32)
    table = nf.extract_nuclei(image, squares, name="a", mpp=0.5)
    nf.to_anndata(table, raw(table), features_mpp=0.25).write_h5ad(tmp_path / "a.h5ad")
    stored = anndata.read_h5ad(tmp_path / "a.h5ad")
    library = stored.uns["spatial"]["a"]
    assert library["images"]["hires"].shape == (32, 32, 3) and stored.obs["image"].dtype == "category"
    assert library["scalefactors"] == {"tissue_hires_scalef": 0.5, "spot_diameter_fullres": pytest.approx(6.77, 0.01)}
    assert stored.obs[["mpp", "features_mpp"]].iloc[0].tolist() == [0.5, 0.25]


def test_a_tables_number_and_qupaths_text_are_one_label(tmp_path, image, squares):
    nuclei = pd.concat([nf.extract_nuclei(image, squares, name=name) for name in "ab"])
    (tmp_path / "a.csv").write_text("x,y,class\n5,5,1\n22,22,2\n")
    point = {"geometry": {"type": "Point", "coordinates": [5, 5]}, "properties": {"classification": "1"}}
    (tmp_path / "b.geojson").write_text(json.dumps([point]))
    assert nf.label_nuclei(nuclei, tmp_path)["label"].value_counts().to_dict() == {"1": 2, "2": 1}
