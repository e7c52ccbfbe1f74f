"""From images and points to nuclei, with the weights in the package."""

import pickle

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.spatial import KDTree
from skimage.measure import points_in_poly

import nuclei_features as nf
from benchmarks.segmentation_metrics import detection_f1, panoptic_quality
from nuclei_features.datasets._synthetic import draw_image
from nuclei_features.detection import _nuclei_scan, find_shapes, polygons
from nuclei_features.nn import Runtime
from pretraining import sets

MPP = 0.4


@pytest.fixture(scope="module")
def scene():
    image, labels, _ = draw_image(224, np.random.default_rng(0))
    return image, labels, nf.extract_nuclei(image, labels)[["x", "y"]].to_numpy()


@pytest.fixture(scope="module")
def found(scene):
    return nf.find_nuclei(scene[0], mpp=MPP)


def masks_of(table):
    return table["nucleus"].array.sources[0].masks


def centres(table):
    return table[["x", "y"]].to_numpy()


def test_drawn_nuclei_are_found_and_outlined(scene, found):
    assert list(found) == ["nucleus", "x", "y", "predicted_type", "type_probability"]
    assert detection_f1([scene[2]], [centres(found)], 3) > 0.9 and panoptic_quality(scene[1], masks_of(found)) > 0.6
    assert set(found["predicted_type"]) <= {"epithelial", "immune", "stromal"}
    assert found["type_probability"].between(1 / 3, 1).all()


def test_real_nuclei_that_the_weights_never_saw(data):
    (field,) = [field for field in sets.consep(data / "consep", "validation") if field.name == "train_9"]
    table = nf.find_nuclei(field.pixels, mpp=field.mpp)
    assert detection_f1([field.points], [centres(table)], 12) > 0.75
    assert panoptic_quality(field.instances, masks_of(table)) > 0.45


@pytest.mark.parametrize("factor", [0.5, 1.7, 3])
def test_outlines_are_in_the_images_own_pixels(scene, found, factor):
    side = round(224 * factor)
    table = nf.find_nuclei(np.array(Image.fromarray(scene[0]).resize((side, side))), mpp=MPP * 224 / side)
    distances, nearest = KDTree((centres(table) + 0.5) * 224 / side - 0.5).query(centres(found))
    assert np.median(distances) < 0.5
    assert np.median(masks_of(table).areas[nearest] / masks_of(found).areas) == pytest.approx(factor**2, rel=0.15)


@pytest.mark.parametrize("with_points", [False, True])
@pytest.mark.parametrize("in_bytes", [False, True])
def test_the_tiles_do_not_show(scene, with_points, in_bytes, monkeypatch):
    monkeypatch.setattr(Runtime, "has_int8", in_bytes)
    monkeypatch.setattr(Runtime, "fastest", lambda self: self)
    image = np.hstack([scene[0][:100]] * 4)
    points = pd.DataFrame(scene[2][scene[2][:, 1] < 99], columns=["x", "y"]) if with_points else None
    whole = nf.find_nuclei(image, points=points, mpp=MPP)
    monkeypatch.setattr(_nuclei_scan, "TILE", 128)
    monkeypatch.setattr(_nuclei_scan, "TILE_IN_FLOATS", 128)
    tiled = nf.find_nuclei(image, points=points, mpp=MPP)
    assert masks_of(tiled).key == masks_of(whole).key
    pd.testing.assert_frame_equal(tiled, whole, atol=1e-4)


def test_an_edge_makes_no_nuclei(scene):
    image, labels, _ = scene
    for cut in (37, 50, 61):
        x, y = centres(nf.find_nuclei(image[cut:, cut:], mpp=MPP)).round().astype(int).T
        owners = labels[cut:, cut:][y, x]
        assert owners.all() and len(set(owners)) == len(owners)


@pytest.mark.parametrize("colour", [255, 215, 0, (230, 180, 210)])
def test_a_blank_image_has_no_rows(colour, found):
    table = nf.find_nuclei(np.full((150, 90, 3), colour, np.uint8), mpp=MPP)
    assert table.empty and list(table) == list(found)


def test_each_point_gets_one_row(scene, found):
    image, labels, true = scene
    glass = np.argwhere(labels[:20] == 0)[0, ::-1]
    places = np.vstack([true[[7, 2, 2]] + 1.2, glass, [223.4, 223.4]])
    points = pd.DataFrame({"x": places[:, 0], "y": places[:, 1], "type": ["a", "b", "c", None, "a"]}, [4, 0, 2, 1, 3])
    table = nf.find_nuclei(image, points=points, mpp=MPP)
    np.testing.assert_allclose(centres(table), places)
    assert table["type"].fillna("").tolist() == ["a", "b", "c", "", "a"] and table.index.is_unique

    masks, same = masks_of(table), KDTree(centres(found)).query(true[7])[1]
    np.testing.assert_array_equal(masks.dense(0), masks_of(found).dense(same))
    assert np.linalg.norm(masks.centroids[:5] - places, axis=1).max() < 4
    assert len(masks) >= len(found) - 2  # the others are there, as neighbours


def test_files_folders_and_pyramids(scene, found, tmp_path):
    image = scene[0]
    Image.fromarray(image).save(tmp_path / "a.png")
    with tifffile.TiffWriter(tmp_path / "b.tif") as tiff:
        # Only the second level shows nuclei, so they are found only if it is the one that is read.
        options = {"tile": (64, 64), "resolutionunit": 3}
        tiff.write(np.full((448, 448, 3), 255, np.uint8), subifds=1, resolution=(2e4 / MPP,) * 2, **options)
        tiff.write(image, subfiletype=1, **options)
    table = nf.find_nuclei(tmp_path, mpp=MPP)
    np.testing.assert_array_equal(centres(table.loc["a"]), centres(found))
    np.testing.assert_allclose(centres(table.loc["b"]), 2 * centres(found) + 0.5, atol=1)

    (tmp_path / "points.csv").write_text("image,x,y\nb,10,20\na,9,9\nb,300,30\n")
    table = nf.find_nuclei(tmp_path, points=tmp_path / "points.csv", mpp=MPP)
    assert table.index.tolist() == [("b", 1), ("a", 1), ("b", 2)] and table["x"].tolist() == [10, 9, 300]


def test_the_table_is_as_any_other(scene, found, tmp_path):
    encoder = nf.ManualEncoder().fit(found)
    nf.write_geojson(found, tmp_path / "a.geojson", classes="predicted_type")
    Image.fromarray(scene[0]).save(tmp_path / "a.png")
    again = nf.read_nuclei(tmp_path / "a.png", tmp_path / "a.geojson", mpp=MPP)
    np.testing.assert_array_equal(encoder.transform(again), encoder.transform(pickle.loads(pickle.dumps(found))))
    assert again["type"].tolist() == found["predicted_type"].tolist()


def test_bad_input_is_named(scene):
    with pytest.raises(ValueError, match="mpp"):
        nf.find_nuclei(scene[0])
    with pytest.raises(ValueError, match="colour"):
        nf.find_nuclei(scene[0][..., 0], mpp=MPP)
    with pytest.raises(ValueError, match="outside"):
        nf.find_nuclei(scene[0], points=pd.DataFrame({"x": [300], "y": [3]}), mpp=MPP)


def test_exact_maps_give_two_touching_discs_back():
    y, x = np.mgrid[:60, :70]
    true = np.array([[25.0, 30], [39, 30]])
    ways = true[:, :, None, None] - [x, y]
    distances = np.linalg.norm(ways, axis=1)
    nearest = distances.min(axis=0)
    maps = np.float32([3 - nearest, 5 * (9 - nearest), *np.where(distances[0] < distances[1], *ways)])
    found, radii = find_shapes(maps, np.empty((0, 2)))
    np.testing.assert_array_equal(found, true)
    for outline, own in zip(polygons(found, radii), distances, strict=True):
        inside, expected = points_in_poly(np.c_[x.ravel(), y.ravel()], outline), ((own < 9) & (own == nearest)).ravel()
        assert (inside & expected).sum() / (inside | expected).sum() > 0.92
