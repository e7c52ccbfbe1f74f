"""What the field's tools write: their frames, their objects, their classes and their ids."""

import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import sparse

import nuclei_features as nf
from nuclei_features.export import write_geoparquet as export_geoparquet

from .helpers import areas, blobs, box, feature, full_masks, raw, write_features
from .scenes import (
    CORNER,
    contour,
    noise,
    resolution,
    ring,
    write_geoparquet,
    write_json,
    write_pyramid,
    write_slide_with_bounds,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*skipped")
UUID = "7d444840-9dc0-41d1-b245-5ffdce74fad2"


@pytest.fixture
def png(tmp_path):
    Image.fromarray(noise(300, 300)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def slide(tmp_path):
    return write_slide_with_bounds(tmp_path / "a.scn", noise(128, 128))


def read(image, *features, **options):
    return nf.read_nuclei(image, write_features(image.with_suffix(".geojson"), *features), **options)


def square(left, top, side=10):
    return box(left, top, left + side, top + side)


def several(*corners):
    return {"type": "MultiPolygon", "coordinates": [[ring(*corner)] for corner in corners]}


def places(nuclei):
    return nuclei[["x", "y"]].to_numpy().tolist()


def geometries(path):
    return [shapely.geometry.shape(own["geometry"]) for own in json.loads(path.read_text())["features"]]


def layer(*regions, name="", attribute=""):
    body = f"<Attributes>{attribute}</Attributes><Regions>{''.join(regions)}</Regions>"
    return f'<Annotation Name="{name}">{body}</Annotation>'


def region(vertices, kind="0", tag="Vertex", text=""):
    body = "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in vertices)
    return f'<Region Type="{kind}" Text="{text}"><Vertices>{body}</Vertices></Region>'


def read_xml(image, *layers, suffix=".xml"):
    image.with_suffix(suffix).write_text(f"<Annotations>{''.join(layers)}</Annotations>")
    return nf.read_nuclei(image, image.with_suffix(suffix))


def test_each_format_is_read_in_its_own_frame(slide):
    x, y = np.add(CORNER, (10, 20)).tolist()
    labels = np.zeros((128, 128), np.uint8)
    labels[20:30, 10:20] = 1
    np.save(slide.with_name("bounds.npy"), labels)
    np.save(slide.with_name("whole.npy"), np.pad(labels, ((192, 192), (128, 256))))
    parquet = write_geoparquet(
        slide.with_suffix(".parquet"), pd.DataFrame({"geometry": [shapely.Polygon(ring(x, y)).wkb]})
    )
    hovernet = write_json(slide.with_suffix(".json"), {"mag": None, "nuc": {"1": {"contour": contour(x, y)}}})
    files = [parquet, hovernet, slide.with_name("bounds.npy"), slide.with_name("whole.npy")]
    tables = [nf.read_nuclei(slide, path) for path in files] + [read_xml(slide, layer(region(ring(x, y))))]
    for origin, outline in ((None, square(10, 20)), ("slide", square(x, y))):
        tables.append(read(slide, feature(outline), origin=origin))
    for nuclei in tables:
        assert places(nuclei) == [[x + 4.5, y + 4.5]]
        assert raw(nuclei)["nucleus_mean_red"].item() == pytest.approx(noise(128, 128)[20:30, 10:20, 0].mean() / 255)


def test_labels_and_results_are_in_qupaths_frame(slide, tmp_path):
    nuclei = read(slide, feature(square(10, 20)), feature(square(50, 50)), feature(square(90, 90)))
    marks = feature({"type": "Point", "coordinates": [15, 25]}, "p"), feature(square(45, 45, 20), "r", "annotation")
    labelled = nf.label_nuclei(nuclei, write_features(tmp_path / "marks.geojson", *marks))
    assert labelled["label"].fillna("none").tolist() == ["p", "r", "none"]
    for origin, (x, y) in ((None, (0, 0)), ("slide", CORNER)):
        nf.write_geojson(nuclei, tmp_path / "out.geojson", origin=origin)
        assert geometries(tmp_path / "out.geojson")[0].bounds == (x + 10, y + 20, x + 20, y + 30)


def test_outlines_on_unscanned_glass_name_the_other_origin(slide):
    cells = [feature(square(CORNER[0] + x, CORNER[1] + y, 12)) for x in range(0, 100, 20) for y in range(0, 100, 20)]
    with pytest.raises(ValueError, match=r"a\.geojson.*not scanned.*origin='slide'"):
        read(slide, *cells)
    assert len(read(slide, *cells, origin="slide")) == 25


def test_outlines_in_microns_are_refused_but_a_segmented_corner_is_not(png):
    def grid(side):
        return [feature(square(side * i, side * j, side)) for i in range(5) for j in range(4)]

    with pytest.raises(ValueError, match=r"2\.0 µm across"):
        read(png, *grid(7), mpp=0.25)
    assert len(read(png, *grid(16), mpp=0.25)) == 20 and len(read(png, *grid(7)[1:], mpp=0.25)) == 19


@pytest.mark.parametrize(("mag", "side"), [(20, 5), (40, 10), (80, 20)])
@pytest.mark.parametrize("name", ["a.svs", "a.tif"])
@pytest.mark.parametrize("order", [1, -1])
def test_hovernets_magnification(tmp_path, mag, side, name, order):
    path = tmp_path / name
    write_pyramid(path, [noise(128, 128)]) if name == "a.svs" else tifffile.imwrite(
        path, noise(128, 128), **resolution(0.23)
    )
    members = [("mag", mag), ("nuc", {"1": {"contour": contour(8 * side, 6 * side, side)}})]
    nuclei = nf.read_nuclei(path, write_json(tmp_path / "a.json", dict(members[::order])))
    assert places(nuclei) == [[84.5, 64.5]] and areas(nuclei) == [100]


@pytest.mark.parametrize("chunk", [32, 2**20])
def test_cellvits_classes_are_taken_apart(png, chunk, monkeypatch):
    monkeypatch.setattr("nuclei_features.files.json_stream.CHUNK", chunk)
    classes = {"a": several((0, 0), (11, 0)), "b": several((0, 50), (200, 50), (100, 200)), "c": several((50, 20))}
    nuclei = read(png, *(feature(parts, name, "annotation", id=UUID) for name, parts in classes.items()))
    assert "".join(nuclei["type"]) == "aabbbc" and areas(nuclei) == [100] * 6 and "object_id" not in nuclei


@pytest.mark.parametrize("type_map", [{"Background": 0, "Dead": 4}, {"4": "Dead"}])
@pytest.mark.parametrize("sort", [sorted, list])
def test_cellvits_json_in_its_own_folder(png, tmp_path, type_map, sort):
    content = {"wsi_metadata": {}, "type_map": type_map, "cells": [{"contour": contour(5, 5), "type": 4}]}
    (tmp_path / "out" / "a" / "cell_detection").mkdir(parents=True)
    write_json(tmp_path / "out" / "a" / "cell_detection" / "cells.json", dict(sort(content.items())))
    nuclei = nf.read_nuclei(png, tmp_path / "out")
    assert nuclei["type"].tolist() == ["Dead"] and areas(nuclei) == [100]


def test_lobes_stay_one_nucleus_and_distant_parts_do_not(png, tmp_path):
    lobes, scattered = several((0, 0), (12, 0)), several((0, 50), (200, 50))
    assert areas(read(png, feature(lobes, "a"), feature(scattered, "a"))) == [200, 100, 100]
    assert areas(read(png, feature(lobes, "a", "annotation"), feature(square(50, 50), "a", "annotation"))) == [200, 100]
    holed = shapely.box(100, 100, 110, 110) - shapely.box(102, 102, 104, 104)
    shapes = [shapely.geometry.shape(lobes), None, shapely.geometry.shape(scattered), holed, shapely.box(0, 90, 3, 93)]
    table = pd.DataFrame({"geometry": shapely.to_wkb(shapes), "Class": list("abcde")})
    nuclei = nf.read_nuclei(png, write_geoparquet(tmp_path / "a.parquet", table))
    assert areas(nuclei) == [200, 100, 100, 96, 9] and "".join(nuclei["type"]) == "accde"


NUCLEUS = feature(square(20, 20))


@pytest.mark.parametrize(
    "features",
    [
        [NUCLEUS, feature(square(50, 50, 30), kind="cell")],
        [NUCLEUS, feature(square(50, 50, 3), "Subcellular spot: DAB object")],
        [NUCLEUS, feature(square(50, 50) | {"plane": {"c": -1, "z": 1, "t": 0}})],
        [feature(square(20, 20), "Nuclei"), feature(square(15, 15, 20), "Cells")],
        [feature(square(20, 20), kind="annotation"), feature(square(10, 10, 40), kind="annotation")],
        [feature(square(20, 20), kind="annotation"), feature(square(100, 100, 40), "Region*", "annotation")],
        [feature(square(20, 20), kind="tile")],
        [feature({"type": "Polygon", "coordinates": ring(20, 20)})],
        [feature({"type": "MultiPolygon", "coordinates": [ring(20, 20)]})],
        [
            feature(square(10, 10, 30), nucleusGeometry=square(20, 20))
            | {"properties": {"objectType": "cell", "childObjects": [feature(square(12, 12, 3))]}}
        ],
    ],
    ids=["cell", "spot", "plane", "instanseg", "box", "ignored", "hover-next", "ring", "polygon", "child"],
)
def test_one_row_for_the_one_nucleus(png, features):
    nuclei = read(png, *features)
    assert places(nuclei) == [[24.5, 24.5]] and areas(nuclei) == [100] and "type" not in nuclei


def test_a_loop_around_drawn_nuclei_is_a_region_but_a_nucleus_around_its_nucleolus_is_not(png):
    loop, nucleus = region([(0, 0), (90, 90)], "2"), region([(200, 200), (230, 230)], "2")
    small = [region(ring(30, 30)), region(ring(50, 50)), region(ring(210, 210, 8)), region(ring(205, 212, 2))]
    assert areas(read_xml(png, layer(loop, nucleus, *small, region(ring(0, 0, 5000))))) == pytest.approx(
        [707, 100, 100, 64, 4], 0.02
    )


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([feature(square(5, 5, 30), kind="cell")], "no nucleus, only 1 outlines of whole cells"),
        ([feature(square(0, 0, 2000), "Tumor", "annotation")], "no nucleus, only 1 region"),
        ([feature({"type": "Point", "coordinates": [5, 5]})], r"find_nuclei\(images, points="),
    ],
)
def test_objects_without_a_nucleus_are_an_error(png, features, message):
    with pytest.raises(ValueError, match=message):
        read(png, *features)


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"classification": {"name": "Positive", "parentClass": {"name": "Tumor"}}}, "Tumor: Positive"),
        ({"classification": {"name": "Tumor: Positive", "parentClass": {"name": "Tumor"}}}, "Tumor: Positive"),
        ({"classification": {"names": ["Tumor", "Positive"]}}, "Tumor: Positive"),
        ({"classification": '{ "name": "Tumor", "color": [ 1, 2, 3 ] }'}, "Tumor"),
        ({"classification": {"name": "Ignore*"}}, None),
        ({"Cell Type": "Tumor"}, "Tumor"),
        ({"class": 3}, 3),
        ({"type": "Polygon"}, None),
    ],
)
def test_a_class_is_read_alike_from_geojson_and_geoparquet(png, properties, expected):
    properties = properties | {"objectType": "detection"}
    table = pa.Table.from_pylist([properties | {"geometry": shapely.box(0, 0, 9, 9).wkb}])
    parquet = write_geoparquet(png.with_suffix(".parquet"), table)
    for nuclei in (read(png, NUCLEUS | {"properties": properties}), nf.read_nuclei(png, parquet)):
        assert list(nuclei.get("type", [None])) == [expected]


@pytest.mark.parametrize(
    ("name", "attribute", "text", "expected"),
    [
        ("Layer 2", 'Name="Lymphocyte" Value=""', "", "Lymphocyte"),
        ("Tumor", 'Name="Description" Value=""', "", "Tumor"),
        ("", 'Name="Description" Value="Tumor"', "", "Tumor"),
        ("Layer 1", 'Name="Description" Value=""', "Tumor", "Tumor"),
        ("", 'Name="Description" Value=""', "12", None),
    ],
)
def test_imagescopes_class_is_the_name_that_a_person_gave(png, name, attribute, text, expected):
    nuclei = read_xml(png, layer(region(ring(5, 5), text=text), name=name, attribute=f"<Attribute {attribute}/>"))
    assert list(nuclei.get("type", [None])) == [expected]


def test_halo_and_asap(png):
    regions = [region(ring(5, 5), "Polygon", "V"), region([(50, 50), (60, 55)], "Rectangle", "V")]
    assert areas(read_xml(png, layer(*regions, region([(1, 1), (9, 9)], "Ruler", "V")), suffix=".annotations")) == [
        100,
        50,
    ]
    shuffled = "".join(
        f'<Coordinate Order="{i}" X="{ring(5, 5)[i][0]},25" Y="{ring(5, 5)[i][1]}"/>' for i in (0, 2, 1, 3)
    )
    coordinates = f"<Coordinates>{shuffled}</Coordinates>"
    body = "".join(
        f'<Annotation Name="{kind}" Type="{kind}" PartOfGroup="{group}">{coordinates}</Annotation>'
        for kind, group in (("Polygon", "Tumor"), ("Spline", "None"), ("PointSet", "None"))
    )
    png.with_suffix(".xml").write_text(f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>")
    nuclei = nf.read_nuclei(png, png.with_suffix(".xml"))
    assert areas(nuclei) == [100, 100] and nuclei["type"].fillna("-").tolist() == ["Tumor", "-"]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([9, 5], name="nucleus"),
        pd.RangeIndex(1, 3, name="label"),
        pd.Index([UUID, "b"]),
        pd.Index(["007", "8"]),
    ],
)
def test_an_id_survives_geoparquet_and_geojson(png, tmp_path, index):
    table = pd.DataFrame({"geometry": [shapely.box(x, 0, x + 9, 9).wkb for x in (0, 20)]}, index)
    nuclei = nf.read_nuclei(png, write_geoparquet(tmp_path / "a.parquet", table))
    for name in ("once.geojson", "twice.geojson"):
        nf.write_geojson(nuclei.sort_values("x"), tmp_path / name)
        assert [own["id"] for own in json.loads((tmp_path / name).read_text())["features"]] == index.tolist()
        nuclei = nf.read_nuclei(png, tmp_path / name)


@pytest.mark.parametrize("seed", range(3))
def test_masks_survive_geoparquet(png, seed):
    nuclei = nf.extract_nuclei(noise(300, 300), np.pad(3 * blobs(seed), (0, 236)), name="a").assign(type="=a")
    export_geoparquet(nuclei, png.with_suffix(".parquet"))
    again = nf.read_nuclei(png, png.with_suffix(".parquet"))
    pd.testing.assert_frame_equal(again.drop(columns="nucleus"), nuclei.drop(columns="nucleus"))
    np.testing.assert_array_equal(full_masks(again), full_masks(nuclei))


def test_lobes_and_uuids_survive_geoparquet(png):
    export_geoparquet(read(png, feature(several((0, 0), (50, 0)), id=UUID)), png.with_suffix(".parquet"))
    again = nf.read_nuclei(png, png.with_suffix(".parquet"))
    assert areas(again) == [200] and again["object_id"].tolist() == [UUID]


@pytest.mark.parametrize("options", [{"byte_order": 0}, {"output_dimension": 3}, {"flavor": "iso"}])
def test_every_form_of_wkb(png, options):
    shapes = shapely.force_3d([shapely.box(0, 0, 4, 4), shapely.box(9, 9, 14, 14)])
    column = [shapely.to_wkb(shapes[0], **options), shapely.force_2d(shapes[1]).wkb, shapely.Polygon().wkb]
    assert areas(
        nf.read_nuclei(png, write_geoparquet(png.with_suffix(".parquet"), pa.table({"geometry": column})))
    ) == [16, 25]


def test_geoarrow(png):
    table = pa.table({"geometry": [[[{"x": float(x), "y": float(y)} for x, y in ring(5, 20)]]]})
    assert places(nf.read_nuclei(png, write_geoparquet(png.with_suffix(".parquet"), table, "polygon"))) == [[9.5, 24.5]]


def test_qupaths_zip_and_sparse_labels(png, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.geojson.zip", "w") as archive:
        archive.writestr("a.geojson", json.dumps([feature(square(20, 20), "Tumor")]))
    assert nf.read_nuclei(tmp_path, tmp_path)["type"].tolist() == ["Tumor"]
    sparse.save_npz(tmp_path / "b.npz", sparse.coo_matrix(([7, 7], ([23, 23], [24, 25])), (300, 300)))
    nuclei = nf.read_nuclei(png, tmp_path / "b.npz")
    assert places(nuclei) == [[24.5, 23]]
    assert nf.label_nuclei(nuclei, tmp_path / "a.geojson.zip")["label"].to_dict() == {("a", 7): "Tumor"}


@pytest.mark.filterwarnings("error")
def test_instansegs_files(png, tmp_path):
    both = np.zeros((2, 300, 300), np.int32)
    both[0, 20:30, 20:30], both[1, 15:35, 15:35] = 4, 4
    tifffile.imwrite(tmp_path / "a_instanseg_prediction.tiff", both)
    tifffile.imwrite(tmp_path / "a_instanseg_prediction_overlay.tiff", noise(300, 300))
    (tmp_path / "a_instanseg_prediction.geojson").write_text(f"[{json.dumps(NUCLEUS)},\n]")
    assert areas(nf.read_nuclei(tmp_path, tmp_path)) == [100]
    assert areas(nf.read_nuclei(png, tmp_path / "a_instanseg_prediction.geojson")) == [100]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"info": {}, "images": [], "annotations": []}', "COCO"),
        ("a.json", '{"version": "5", "shapes": []}', "LabelMe"),
        ("a.json", '{"1": [2, [30, 40]]}', "class_inst.json"),
        ("a.qpdata", "", "QuPath's own"),
        ("a.xml", "<session/>", "not supported"),
        ("a.csv", "x,y\n1,2\n", "find_nuclei"),
    ],
)
def test_other_formats_are_named(png, name, content, message):
    png.with_name(name).write_text(content)
    with pytest.raises(ValueError, match=message) as caught:
        nf.read_nuclei(png, png.with_name(name))
    assert "corrupt" not in str(caught.value)


@pytest.mark.parametrize("start", ['{"features":[{"a":[', '{"features":[{"geometry":{"coordinates":[', "["])
def test_a_gzip_that_expands_is_refused(png, start, monkeypatch):
    monkeypatch.setattr("nuclei_features.files.archives.ALWAYS_ALLOWED", 2**16)
    png.with_suffix(".gz").write_bytes(gzip.compress(start.encode() + b"[]," * 2**20))
    with pytest.raises(ValueError, match="unpacks to"):
        nf.read_nuclei(png, png.with_suffix(".gz"))


def test_subfolders_and_unread_formats_are_named(png, tmp_path):
    write_features(tmp_path / "a.geojson", NUCLEUS)
    for name in ("batch/b.png", "notes/b.docx", "c.isyntax"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.warns(UserWarning, match=r"left out: batch/ .*, c\.isyntax \(Philips[^,]*, which is not supported\)$"):
        assert len(nf.read_nuclei(tmp_path, tmp_path)) == 1
