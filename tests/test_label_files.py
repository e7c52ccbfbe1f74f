import os
import pickle

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from nuclei_features import ManualEncoder, _cache, extract_nuclei, read_nuclei
from nuclei_features.files import fingerprint

from .helpers import areas, raw


@pytest.fixture
def png(tmp_path, image):
    Image.fromarray(image).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def ids(nuclei):
    return nuclei.index.get_level_values("id").tolist()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("m.png", lambda path, m: Image.fromarray(m.astype(np.uint16)).save(path)),
        ("m.TIF", lambda path, m: tifffile.imwrite(path, m.astype(np.uint32), compression="lzw", rowsperstrip=7)),
        ("m.tiff", lambda path, m: tifffile.imwrite(path, m.astype(">f4"), tile=(16, 48))),
        ("m.npy", np.save),
        ("m.npz", np.savez_compressed),
        ("m.mat", lambda path, m: savemat(path, {"inst_map": m.astype(float)})),
    ],
)
def test_label_formats(png, image, squares, name, write):
    write(png.with_name(name), squares)
    expected = raw(extract_nuclei(image, squares, name="a"))
    pd.testing.assert_frame_equal(raw(read_nuclei(png, png.with_name(name))), expected)


def test_png_ids_are_exact(png, tmp_path):
    labels = np.zeros((64, 64), np.uint16)
    labels[0, [0, 10, 20, 30]] = 1, 255, 256, 1000
    Image.fromarray(labels).save(tmp_path / "deep.png")
    assert ids(read_nuclei(png, tmp_path / "deep.png")) == [1, 255, 256, 1000]
    labels[0, [0, 10, 20, 30]] = 1, 2, 3, 0
    palette = Image.fromarray(labels.astype(np.uint8))
    palette.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    palette.save(tmp_path / "palette.png")
    assert ids(read_nuclei(png, tmp_path / "palette.png")) == [1, 2, 3]


@pytest.mark.parametrize(
    "write",
    [
        lambda path, x: tifffile.imwrite(path, x.astype(np.uint16) * 257),
        lambda path, x: tifffile.imwrite(
            path, np.moveaxis(x, 2, 0), photometric="rgb", planarconfig="separate", tile=(32, 32)
        ),
        lambda path, x: tifffile.imwrite(path, np.moveaxis(x, 2, 0), photometric="minisblack", tile=(16, 16), ome=True),
        lambda path, x: tifffile.imwrite(path, (x / 255).astype(np.float32), photometric="rgb"),
    ],
)
def test_tiff_layouts(tmp_path, image, squares, write):
    write(tmp_path / "a.tif", image)
    np.save(tmp_path / "a.npy", squares)
    np.testing.assert_array_equal(
        raw(read_nuclei(tmp_path / "a.tif", tmp_path / "a.npy")), raw(extract_nuclei(image, squares))
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (4e4, 4e4), "resolutionunit": "CENTIMETER"}, 0.25),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}}, 0.5),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}, 0.5),
        ({}, None),
    ],
)
def test_pixel_size_from_metadata(tmp_path, image, squares, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", image, **options)
    np.save(tmp_path / "a.npy", squares)
    assert ManualEncoder().fit(read_nuclei(tmp_path, tmp_path)).mpp_ == pytest.approx(expected)
    assert ManualEncoder().fit(read_nuclei(tmp_path, tmp_path, mpp=2, override_mpp=True)).mpp_ == 2


def test_nuclei_across_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr("nuclei_features.masks._segmentation.STRIP_PIXELS", 1000)
    image, labels = (np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8), np.zeros((256, 256), np.uint8))
    for top, left in ((0, 0), (59, 20), (123, 123), (246, 246)):
        labels[top : top + 10, left : left + 10] = 255
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(64, 64))
    tifffile.imwrite(tmp_path / "a_masks.tif", labels, tile=(64, 64))
    nuclei = read_nuclei(tmp_path, tmp_path)
    assert areas(nuclei) == [100] * 4
    assert nuclei[["x", "y"]].iloc[2].tolist() == [127.5, 127.5]
    np.testing.assert_array_equal(raw(nuclei), raw(extract_nuclei(image, labels)))


def test_mat_types(png, tmp_path):
    labels = np.zeros((64, 64))
    labels[:4, :4], labels[9:12, 9:12] = 1, 3

    def types(**content):
        savemat(tmp_path / "m.mat", {"inst_map": labels, **content})
        return read_nuclei(png, tmp_path / "m.mat")["type"].tolist()

    assert types(inst_type=[[4], [2]]) == types(inst_type=[[4], [9], [2]]) == [4, 2]
    assert types(inst_type=[[2], [4]], inst_uid=[[3], [1]]) == [4, 2]
    assert types(type_map=2 * labels) == [2, 6]
    with pytest.raises(ValueError, match=r"m\.mat: inst_type has 4 entries"):
        types(inst_type=[[1]] * 4)


def test_folders(tmp_path, image, squares):
    for name, labels in (("000", squares), ("001", 0 * squares), ("v1.2", squares)):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
        np.save(tmp_path / f"{name}.npy", labels)
    Image.fromarray(image).save(tmp_path / "alone.png")
    (tmp_path / "._000.png").write_bytes(b"left by macOS")
    with pytest.warns(UserWarning, match=r"no partner.*alone\.png"):
        nuclei = read_nuclei(tmp_path, tmp_path, max_per_image=2)
    assert nuclei.index.get_level_values("image").tolist() == ["000", "000", "v1.2", "v1.2"]
    assert len(read_nuclei(tmp_path / "001.png", tmp_path)) == 0
    np.savez(tmp_path / "000.npz", squares)
    with pytest.raises(ValueError, match="share a stem"):
        read_nuclei(tmp_path, tmp_path)


def test_file_sources_are_small_and_notice_changes(png, squares):
    np.save(png.with_suffix(".npy"), squares)
    nuclei = read_nuclei(png, png.with_suffix(".npy"))
    stored = pickle.dumps(nuclei)
    assert len(stored) < 3000
    _cache.clear()
    assert areas(pickle.loads(stored)) == [36, 16, 64]
    _cache.clear()
    np.save(png.with_suffix(".npy"), squares == 7)
    with pytest.raises(ValueError, match=r"a\.npy has changed"):
        raw(nuclei)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(("name", "message"), [("a_seg.npy", "_masks"), ("b.npy", "objects"), ("c.npz", "Object")])
def test_nothing_is_unpickled(png, tmp_path, name, message):
    (np.savez if name.endswith("z") else np.save)(tmp_path / name, np.array([Trap(tmp_path / "ran")], object))
    with pytest.raises(ValueError, match=message):
        read_nuclei(png, tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "suffix", ["png", "tif", "npy", "npz", "mat", "geojson", "json.gz", "xml", "zip", "parquet", "txt"]
)
@pytest.mark.parametrize("content", [b"", b"not what the suffix says" * 20])
def test_wrong_content_names_the_file(png, suffix, content):
    path = png.with_name(f"bad.{suffix}")
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot read .*bad.{suffix}: ."):
        read_nuclei(png, path)


@pytest.mark.parametrize("name", ["cut.png", "cut.tif", "cut.svs"])
def test_truncated_image_names_the_file(tmp_path, image, squares, name):
    path = tmp_path / name
    Image.fromarray(image).save(path) if name.endswith("png") else tifffile.imwrite(path, image, tile=(16, 16))
    path.write_bytes(path.read_bytes()[:5000])
    np.save(tmp_path / "m.npy", squares)
    with pytest.raises(ValueError, match=name):
        raw(read_nuclei(path, tmp_path / "m.npy"))


def test_untiled_limit(png, monkeypatch):
    monkeypatch.setattr("nuclei_features.images._plain.MAX_UNTILED_PIXELS", 1000)
    with pytest.raises(ValueError, match="tiled TIFF"):
        read_nuclei(png, png)


@pytest.mark.parametrize(
    ("name", "mpp"), [("1065626.svs", 0.5026), ("CMU-1-Small-Region.svs", 0.499), ("OS-1-detail.ome.tif", 0.2271)]
)
def test_real_slides_equal_tifffile(data, name, mpp):
    from nuclei_features.images import open_image

    path = data / "formats" / "slides" / name
    pixels = open_image(path)
    assert pixels.mpp == pytest.approx(mpp, abs=1e-4)
    with tifffile.TiffFile(path) as tiff:
        assert pixels.shape == tiff.series[0].shape
    if name != "1065626.svs":  # whose JPEG 2000 colour space tifffile leaves as it is
        assert (
            np.abs(
                pixels.levels[0].read(500, 900, 800, 1100) - tifffile.imread(path)[500:800, 900:1100].astype(int)
            ).mean()
            < 1
        )


def test_a_scanners_file_named_tif_reads_as_the_slide(data, tmp_path):
    from nuclei_features.images import open_image

    (tmp_path / "a.tif").symlink_to(data / "formats" / "slides" / "1065626.svs")
    renamed, original = open_image(tmp_path / "a.tif"), open_image((tmp_path / "a.tif").resolve())
    assert renamed.mpp == original.mpp
    np.testing.assert_array_equal(
        renamed.levels[0].read(5000, 5000, 5050, 5050), original.levels[0].read(5000, 5000, 5050, 5050)
    )


def test_cmyk_is_not_taken_for_rgba(tmp_path, image):
    Image.fromarray(image).convert("CMYK").save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="save it as RGB"):
        read_nuclei(tmp_path / "a.tif", tmp_path / "a.tif")


def test_a_remembered_fingerprint_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "SETTLED", -1)
    path = tmp_path / "a"
    path.write_text("one")
    first = fingerprint.fingerprint(path)
    path.write_text("two")
    os.utime(path, (1, 1))
    assert fingerprint.fingerprint(path) != first
