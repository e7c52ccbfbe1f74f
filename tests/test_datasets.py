import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

from nuclei_features import extract_nuclei
from nuclei_features.datasets import load_consep, load_pannuke, load_tnbc, make_nuclei

from .helpers import raw


def test_consep(data):
    train, test = load_consep(data / "consep")
    assert (len(train), len(test)) == (15_555, 8_777)
    assert (test["type"] == "spindle").mean() == pytest.approx(0.383, abs=5e-4)
    stated = loadmat(data / "consep" / "Test" / "Labels" / "test_3.mat")["inst_centroid"]
    np.testing.assert_allclose(test.loc["test_3", ["x", "y"]], stated)


def test_make_nuclei_is_seeded():
    first, second, other = (make_nuclei(2, random_state=seed) for seed in (0, 0, 1))
    assert first.equals(second) and not first.equals(other)
    assert first["type"].nunique() == 3


def test_tnbc_layout(tmp_path, image):
    mask = np.zeros((64, 64), np.uint8)
    mask[:5, :5], mask[:5, 5:9], mask[20:25, :5], mask[30:35, :5], mask[40:45, :5] = 2, 3, 2, 8, 11
    for slide in ("01", "02", "09", "12"):
        for folder, array in (("Slide", image), ("GT", mask)):
            (tmp_path / f"{folder}_{slide}").mkdir()
            Image.fromarray(array).save(tmp_path / f"{folder}_{slide}" / f"{slide}_1.png")
    train, test = load_tnbc(tmp_path)
    assert (train["slide"].tolist(), train["type"].tolist()) == ([2, 2, 2], [2, 3, 2])
    assert test["slide"].tolist() == [1, 1, 1, 9, 9, 9]


def test_real_tnbc_images(data):
    train, test = load_tnbc(data / "formats" / "tnbc")
    assert (set(train["slide"]), set(test["slide"])) == ({4}, {1, 9})


def test_pannuke_layout(tmp_path, image, squares):
    masks = np.zeros((3, 64, 64, 6))
    masks[0, ..., 0], masks[0, ..., 3] = squares * (squares != 7), squares * (squares == 7)
    masks[2, :4, :4, 1], masks[2, 9:12, :4, 4], masks[..., 5] = 1, 1, 1
    for fold in (1, 2, 3):
        for name, array in (
            ("images", np.stack([image] * 3).astype(float)),
            ("masks", masks),
            ("types", ["Colon", "Skin", "Lung"]),
        ):
            folder = tmp_path / f"Fold {fold}" / ("masks" if name == "masks" else "images") / f"fold{fold}"
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{name}.npy", array)
    train, test = load_pannuke(tmp_path)
    assert (len(train), len(test)) == (10, 5)
    assert test["type"].tolist() == ["neoplastic", "dead", "neoplastic", "inflammatory", "epithelial"]
    assert test["tissue"].tolist() == ["Colon"] * 3 + ["Lung"] * 2
    assert test.loc["fold3_0"].index.tolist() == [2, 7, 300]
    np.testing.assert_array_equal(raw(test[:3]), raw(extract_nuclei(image, squares)))
