import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from skimage.draw import disk
from skimage.measure import label, regionprops_table

from nuclei_features import ManualEncoder, extract_nuclei
from nuclei_features.masks import masks_from_labels

from .helpers import areas, blobs, full_masks, raw


def test_ids_areas_and_types_line_up(image, squares):
    before = image.copy(), squares.copy()
    nuclei = extract_nuclei(image, squares, types={2: "a", 7: "b", 300: "c"}, name="000")
    assert nuclei.index.tolist() == [("000", 2), ("000", 7), ("000", 300)]
    assert nuclei.index.get_level_values("id").dtype == np.int64
    assert areas(nuclei) == [36, 16, 64]
    assert nuclei["type"].tolist() == ["a", "b", "c"]
    assert (image == before[0]).all() and (squares == before[1]).all()


def test_later_edits_of_the_callers_image_change_nothing(image, squares):
    nuclei = extract_nuclei(image, squares)
    before = raw(nuclei)
    image[:] = 0
    pd.testing.assert_frame_equal(raw(nuclei), before)


@pytest.mark.parametrize(
    "convert", [lambda m: m, lambda m: m.astype(int), lambda m: m * np.uint8(255), lambda m: m * np.uint16(65535)]
)
def test_binary_masks_are_split(image, convert):
    mask = np.zeros((64, 64), bool)
    for centre in (10, 30, 50):
        mask[disk((centre, centre), 5)] = True
    assert len(extract_nuclei(image, convert(mask))) == 3
    assert len(extract_nuclei(image, convert(mask), kind="instances")) == 1


@pytest.mark.parametrize("seed", range(15))
def test_patches_and_centroids_equal_scikit_image(image, seed):
    classes = (blobs(seed) > 0) * np.random.default_rng(seed).integers(1, 3, (8, 8)).repeat(8, 0).repeat(8, 1)
    expected = label(classes)
    nuclei = extract_nuclei(image, classes, kind="classes")
    assert ((full_masks(nuclei) * np.arange(1, len(nuclei) + 1)[:, None, None]).sum(axis=0) == expected).all()
    properties = regionprops_table(expected, classes, ["centroid", "intensity_max"])
    np.testing.assert_allclose(nuclei[["y", "x", "type"]], pd.DataFrame(properties))
    assert (
        masks_from_labels(np.array_split(classes, 7), "classes")[0].key
        == masks_from_labels([classes], "classes")[0].key
    )


def test_class_map_gives_the_commonest_class(image, squares):
    types = np.where(squares > 0, 3.0, 0)
    types[4:8, 4:5], types[20:26, 20:25], types[40:48, 40:47] = 5, 5, 0
    assert extract_nuclei(image, squares, types=types)["type"].tolist() == [5, 3, 3]


def test_float_masks(image, squares):
    assert areas(extract_nuclei(image, squares.astype(float))) == [36, 16, 64]
    with pytest.raises(ValueError, match=r"1\.5.*interpolated"):
        extract_nuclei(image, np.where(squares == 7, 1.5, squares))


def test_huge_ids_cost_nothing(image, squares):
    nuclei = extract_nuclei(image, squares.astype(np.int64) * 2**40)
    assert nuclei.index.get_level_values("id").tolist() == [2 * 2**40, 7 * 2**40, 300 * 2**40]


def test_scattered_id_is_refused_but_a_cut_nucleus_is_not():
    image, labels = np.zeros((400, 400, 3), np.uint8), np.zeros((400, 400), int)
    labels[5:15, 5:15], labels[50:60, 50:60] = 3, 4
    labels[10] = 0
    assert areas(extract_nuclei(image, labels)) == [90, 100]
    labels[380:390, 380:390] = 4
    with pytest.raises(ValueError, match=r"id 4 .*wrapped.*class map.*kind='classes'"):
        extract_nuclei(image, labels)
    assert len(extract_nuclei(image, labels, kind="classes")) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((128, 128, 3), np.uint8)}, r"\(64, 64\).*\(128, 128\)"),
        ({"image": np.zeros((64, 64), np.uint8)}, "colour image"),
        ({"image": np.full((64, 64, 3), 200.0)}, "between 0 and 1"),
        ({"image": np.full((64, 64, 3), np.nan)}, "nan"),
        ({"labels": np.full((64, 64), -1)}, "-1"),
        ({"types": [1, 2, 3]}, "mapping"),
        ({"types": {"2": "a"}}, "none of the ids"),
        ({"mpp": 0}, "mpp"),
        ({"kind": "ids"}, "kind"),
        ({"image": np.zeros((8, 2000, 3), np.uint8), "labels": np.ones((8, 2000))}, "limit is 1024"),
    ],
)
def test_bad_input_names_its_cause(image, squares, change, message):
    with pytest.raises(ValueError, match=message):
        extract_nuclei(**({"image": image, "labels": squares} | change))


def test_pixel_formats_give_the_same_features(image, squares):
    expected = raw(extract_nuclei(image, squares))
    for other in (
        np.dstack([image, squares]).astype(np.uint8),
        image.astype(np.uint16) * 257,
        image / 255,
        image.astype(int),
    ):
        pd.testing.assert_frame_equal(raw(extract_nuclei(other, squares)), expected)


def test_two_images_with_one_name_stay_apart(image, squares):
    first, second = extract_nuclei(image, squares, name="a"), extract_nuclei(255 - image, squares, name="a")
    both = pd.concat([first, second, extract_nuclei(image, squares, name="a")]).reset_index(drop=True)
    assert len(both["nucleus"].array.sources) == 2
    np.testing.assert_array_equal(raw(both), np.vstack([raw(first), raw(second), raw(first)]))


def test_pickle_holds_only_the_sources_in_use(nuclei):
    one = nuclei.loc[["synthetic_1"]]
    assert len(pickle.dumps(one)) < len(pickle.dumps(nuclei)) / 3
    restored = pickle.loads(pickle.dumps(nuclei))
    pd.testing.assert_frame_equal(raw(restored), raw(nuclei))
    assert joblib.hash(restored["nucleus"].array) == joblib.hash(nuclei["nucleus"].array)


def test_using_a_table_does_not_change_its_hash(image, squares):
    nuclei = extract_nuclei(image, squares)
    before = joblib.hash(nuclei["nucleus"].array)
    nuclei["nucleus"].array.sources[0].masks.draw(0, 0, 9, 9)
    assert joblib.hash(nuclei["nucleus"].array) == before


def test_missing_element_names_its_row(nuclei):
    with pytest.raises(ValueError, match=r"row 1 \(index \('other', 5\)\)"):
        ManualEncoder().fit(nuclei.reindex([nuclei.index[0], ("other", 5)]))


def test_no_pixels_leak_into_text(nuclei, tmp_path):
    for text in (repr(nuclei[:3]), nuclei[:3].to_csv(), nuclei[:3].to_json()):
        assert len(text) < 700
    with pytest.raises(TypeError, match="drop"):
        nuclei.to_parquet(tmp_path / "nuclei.parquet")


def test_crops_are_sources_of_their_own(image, squares):
    mask = squares == 2
    np.testing.assert_array_equal(raw([(image, mask)]), raw(extract_nuclei(image, mask)))
    assert areas([image[:5, :7], image[:9]]) == [35, 576]
    assert areas(np.stack([image, image])) == [4096, 4096]
    assert areas([(image, squares)]) == [116]
    with pytest.raises(ValueError, match="crop 1: its mask is empty"):
        raw([(image, mask), (image, squares == 1)])
    with pytest.raises(ValueError, match=r"\(3, 4\)"):
        raw(np.zeros((3, 4)))
