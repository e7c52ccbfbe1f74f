import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import roifile
import shapely
from PIL import Image
from scipy.ndimage import binary_fill_holes

from nuclei_features import extract_nuclei, images, read_nuclei, write_geojson

from .helpers import areas, blobs, box, feature, full_masks, write_features


@pytest.fixture
def png(tmp_path, image):
    Image.fromarray(image).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def blank(side):
    return images.Image(np.broadcast_to(np.uint8(255), (side, side, 3)), "a")


def stars(seed):
    """Overlapping polygons, some of which leave the image."""
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    unit = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = random.uniform(1, 63, (8, 1, 2)) + random.uniform(4, 14, (8, 12, 1)) * unit
    return shapely.polygons(rings.astype(np.float32))


def as_geojson(path, polygons):
    return write_features(path.with_suffix(".geojson"), *(feature(p.__geo_interface__) for p in polygons))


def as_xml(path, polygons):
    regions = ("".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in p.exterior.coords) for p in polygons)
    body = "".join(f'<Region Type="0"><Vertices>{vertices}</Vertices></Region>' for vertices in regions)
    path.with_suffix(".xml").write_text(
        f"<Annotations><Annotation><Regions>{body}</Regions></Annotation></Annotations>"
    )
    return path.with_suffix(".xml")


def as_rois(path, polygons):
    rois = [roifile.ImagejRoi.frompoints(np.array(p.exterior.coords), name=f"r{i}") for i, p in enumerate(polygons)]
    roifile.roiwrite(path.with_suffix(".zip"), rois)
    return path.with_suffix(".zip")


def as_geoparquet(path, polygons):
    geo = {"version": "1.1.0", "primary_column": "shape", "columns": {"shape": {"encoding": "WKB"}}}
    pq.write_table(
        pa.table({"shape": shapely.to_wkb(polygons)}, metadata={"geo": json.dumps(geo)}), path.with_suffix(".parquet")
    )
    return path.with_suffix(".parquet")


@pytest.mark.parametrize("write", [as_geojson, as_xml, as_rois, as_geoparquet])
@pytest.mark.parametrize("seed", range(5))
def test_a_pixel_is_inside_if_shapely_says_its_centre_is(png, write, seed, monkeypatch):
    monkeypatch.setattr("nuclei_features.files.outlines.BATCH_SIZE", 3)
    polygons, (y, x) = stars(seed), np.mgrid[:64, :64] + 0.5
    np.testing.assert_array_equal(
        full_masks(read_nuclei(png, write(png, polygons))), shapely.contains_xy(polygons[:, None, None], x, y)
    )


@pytest.mark.parametrize("seed", range(15))
def test_masks_survive_geojson(png, image, seed):
    nuclei = extract_nuclei(image, blobs(seed) * 3, name="a")
    write_geojson(nuclei, png.with_suffix(".geojson"))
    shapes = shapely.get_parts(shapely.from_geojson(png.with_suffix(".geojson").read_text()))
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).tolist() == areas(nuclei)
    again = read_nuclei(png, png.with_suffix(".geojson"))
    assert again.index.equals(nuclei.index)
    np.testing.assert_array_equal(full_masks(again), full_masks(nuclei))


def test_touching_squares_twice(png, image):
    labels = np.zeros((64, 64), int)
    labels[4:8, 4:8], labels[4:8, 8:12] = 1, 2
    nuclei = extract_nuclei(image, labels, types={1: "Tumor", 2: None})
    for name in ("once.geojson", "twice.geojson.gz"):
        write_geojson(nuclei, png.with_name(name), classes="type")
        nuclei = read_nuclei(png, png.with_name(name))
        np.testing.assert_array_equal(full_masks(nuclei), [labels == 1, labels == 2])
        assert nuclei["type"].fillna("none").tolist() == ["Tumor", "none"]


def test_odd_objects(png):
    def polygon(*ring):
        return {"type": "Polygon", "coordinates": [ring]}

    parts = {
        "type": "MultiPolygon",
        "coordinates": [box(20, 0, 22, 2)["coordinates"], box(24, 0, 27, 3)["coordinates"]],
    }
    path = write_features(
        png.with_suffix(".geojson"),
        feature(polygon([0, 0], [10, 10], [10, 0], [0, 10], [0, 0]), id="bow"),
        feature(polygon([1, 1], [5, 5]), id="two"),
        feature(parts, id="multi"),
        feature(box(0, 0, 64, 64), "Tumor", "annotation", id="region"),
        feature(box(30, 30, 50, 50), kind="cell", nucleusGeometry=box(35, 35, 40, 40), id="cell"),
        feature(box(70, 70, 80, 80), id="away"),
        feature(box(60.1, 60.1, 60.4, 60.4), id="speck"),
    )
    with pytest.warns(UserWarning) as caught:
        nuclei = read_nuclei(png, path)
    assert dict(zip(nuclei["object_id"], areas(nuclei), strict=True)) == {
        "bow": 50,
        "multi": 13,
        "cell": 25,
        "speck": 1,
    }
    assert sorted(str(warning.message).split("skipped ")[1] for warning in caught) == [
        "1 objects without an area: object 1 (id two)",
        "1 outlines that lie outside the image: object 5 (id away)",
        "1 region annotations: object 3 (id region)",
    ]


FEATURES = [feature(box(1, 1, 5, 5), "Tumör", id=9), feature(box(9, 9, 11, 11), "b", id=4)]
TEXT = json.dumps({"name": "x", "features": FEATURES, "type": "FeatureCollection"}, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.geojson", ("\ufeff" + TEXT.replace("\n", "\r\n")).encode()),
        ("a.geojson.gz", gzip.compress(TEXT.encode())),
        ("a.json", json.dumps(FEATURES).encode()),
        ("a.json", "\n".join(map(json.dumps, FEATURES)).encode()),
        (
            "a.json",
            TEXT.replace('"objectType"', '"measurements": [{"name": "m", "value": NaN}], "objectType"').encode(),
        ),
        ("a.json", TEXT.replace("detection", "annotation").encode()),
    ],
    ids=["bom", "gzip", "list", "lines", "nan", "drawn"],
)
def test_geojson_as_users_save_it(png, name, content, monkeypatch):
    monkeypatch.setattr("nuclei_features.files.json_stream.CHUNK", 32)
    png.with_name(name).write_bytes(content)
    nuclei = read_nuclei(png.parent, png.parent)
    assert nuclei.index.tolist() == [("a", 4), ("a", 9)]
    assert (areas(nuclei), nuclei["type"].tolist()) == ([4, 16], ["b", "Tumör"])


def test_every_truncation_is_an_error(png):
    for end in range(0, len(TEXT), 17):
        png.with_suffix(".json").write_text(TEXT[:end], encoding="utf-8")
        with pytest.raises(ValueError, match=r"a\.json"):
            read_nuclei(png, png.with_suffix(".json"))


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (box(500, 500, 510, 510), "miss the image.*another scale"),
        (box(0, 0, 1e9, 5), "1024 px"),
        (box(0, 0, float("nan"), 5), "finite"),
        ({"type": "Polygon", "coordinates": [[[i % 7, i % 5] for i in range(100_001)]]}, "100,000 vertices"),
    ],
)
def test_limits(png, geometry, message):
    with pytest.raises(ValueError, match=message):
        read_nuclei(png, write_features(png.with_suffix(".json"), feature(geometry)))


def test_no_outlines_give_no_rows(png):
    assert len(read_nuclei(png, write_features(png.with_suffix(".json")))) == 0


def test_hovernet_json_equals_its_mat(data):
    image, outlines, mat = (data / "formats" / "hovernet" / f"demo_HNE.{suffix}" for suffix in ("png", "json", "mat"))
    first, second = read_nuclei(image, outlines), read_nuclei(image, mat)
    assert len(first) == 188
    pd.testing.assert_series_equal(first["type"], second["type"])
    for contour, mask in zip(full_masks(first), full_masks(second), strict=True):
        assert (contour == mask).all() or (contour == binary_fill_holes(mask)).all()  # a contour has no holes


def test_imagescope_areas_are_its_own(data):
    from xml.etree import ElementTree

    stem = data / "formats" / "imagescope" / "TCGA-5P-A9K0-01Z-00-DX1_3"
    stated = [float(region.get("Area")) for region in ElementTree.parse(f"{stem}.xml").iter("Region")]
    for suffix in ("svs", "tif"):
        nuclei = read_nuclei(f"{stem}.{suffix}", f"{stem}.xml")
        np.testing.assert_allclose(sorted(areas(nuclei)), sorted(stated), rtol=0.05)
        assert set(nuclei["type"]) <= {"Epithelial", "Lymphocyte", "Neutrophil", "Macrophage"}


@pytest.mark.parametrize("name", ["cell_detections.geojson", "old_style_list.geojson"])
def test_qupath_cells_give_their_nuclei(data, name):
    from nuclei_features.masks import read_segmentation

    path = data / "formats" / "qupath" / name
    found, cells = read_segmentation(path, blank(10**5)), json.loads(path.read_text())
    cells = cells["features"] if isinstance(cells, dict) else cells
    expected = [shapely.geometry.shape(cell["nucleusGeometry"]).area for cell in cells]
    np.testing.assert_allclose([found.masks.dense(i).sum() for i in range(len(cells))], expected, rtol=0.01)
    assert set(found.columns["type"]) == {"Other"}


def test_real_imagej_archive(data):
    from nuclei_features.masks import read_segmentation

    path = data / "formats" / "imagej" / "EduROIs.zip"
    found, rois = read_segmentation(path, blank(5000)), roifile.roiread(path)
    assert found.masks.boxes.tolist() == [[roi.top, roi.left, roi.bottom, roi.right] for roi in rois]
