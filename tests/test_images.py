"""Pixel values, pixel size, resampling and tissue."""

import os

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow
from PIL import ImageOps

import nuclei_features as nf
from nuclei_features.files.fingerprint import fingerprint
from nuclei_features.images import (
    Image,
    apply_filter,
    as_images,
    filter_taps,
    pixel_sizes,
    tiles_of,
    tissue_area,
    tissue_mm2,
    tissue_tiles,
)
from nuclei_features.masks import Segmentation, masks_from_labels
from nuclei_features.table import ImageSource, as_nuclei, make_table

from .helpers import raw
from .scenes import noise, resolution, write_pyramid

TILINGS = pytest.mark.parametrize("tile", [None, (16, 16)])


def whole(image):
    opened = Image(image)
    return opened.read(0, 0, *opened.shape)


@TILINGS
@pytest.mark.parametrize(
    ("white", "options"),
    [
        (65535, {}),
        (4095, {"ome": True, "metadata": {"SignificantBits": 12}}),
        (255, {"ome": True, "metadata": {"SignificantBits": 8}}),
        (16383, {"extratags": [(281, "H", 3, (16383,) * 3)]}),
        (65535, {"extratags": [(281, "H", 3, (65000,) * 3)]}),
    ],
)
def test_the_header_gives_the_scale(tmp_path, image, tile, white, options):
    tifffile.imwrite(tmp_path / "a.tif", np.rint(image / 255 * white).astype(np.uint16), tile=tile, **options)
    np.testing.assert_array_equal(whole(tmp_path / "a.tif"), image)


def test_a_deep_png_has_the_scale_of_its_array(tmp_path):
    deep = np.random.default_rng(0).integers(0, 2**16, (8, 8, 3), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    np.testing.assert_array_equal(whole(tmp_path / "a.png"), np.rint(deep / 257))


@TILINGS
def test_a_dim_image_reads_dim_however_it_is_stored(tmp_path, image, tile):
    tifffile.imwrite(tmp_path / "a.tif", image.astype(np.uint16), tile=tile)
    for source in (tmp_path / "a.tif", image.astype(np.uint16)):
        with pytest.warns(UserWarning, match="nearly black"):
            np.testing.assert_array_equal(whole(source), np.rint(image / 257))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "tiled.tif"])
def test_transparency_is_white_as_in_pillow(tmp_path, image, name):
    rgba = np.dstack([image, noise(64, 64, 1)[..., 0]])
    rgba[:8] = 0
    if name == "a.png":
        Pillow.fromarray(rgba).save(tmp_path / name)
    else:
        tifffile.imwrite(tmp_path / name, rgba, tile=(16, 16) if name == "tiled.tif" else None)
    expected = Pillow.alpha_composite(Pillow.new("RGBA", (64, 64), "white"), Pillow.fromarray(rgba))
    np.testing.assert_allclose(whole(tmp_path / name), np.asarray(expected)[..., :3], atol=1)
    assert (whole(rgba)[:8] == 255).all()


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_missing_tiles_are_white(tmp_path, dtype):
    tiles = iter([np.zeros((16, 16, 3), dtype), None])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(16, 32, 3), dtype=dtype, tile=(16, 16), compression="zlib")
    assert whole(tmp_path / "a.tif")[0, [15, 16], 0].tolist() == [0, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_upright_as_in_pillow(tmp_path, orientation):
    exif, stored = Pillow.Exif(), noise(32, 48)
    exif[274] = orientation
    for name in ("a.jpg", "a.png"):
        Pillow.fromarray(stored).save(tmp_path / name, exif=exif)
        np.testing.assert_array_equal(whole(tmp_path / name), ImageOps.exif_transpose(Pillow.open(tmp_path / name)))
    tifffile.imwrite(tmp_path / "a.tif", stored, tile=(16, 16), extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(whole(tmp_path / "a.tif"), whole(tmp_path / "a.png"))


def write_channel_files(folder, image):
    places = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(3)
    )
    channels = "".join(f'<Channel ID="Channel:0:{c}" SamplesPerPixel="1"/>' for c in range(3))
    for c in range(3):
        header = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{c}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="64" SizeY="64" '
            f'SizeC="3" SizeZ="1" SizeT="1">{channels}{places}</Pixels></Image></OME>'
        )
        tifffile.imwrite(folder / f"{c}.ome.tif", image[..., c], tile=(32, 32), description=header, metadata=None)


def test_channels_in_separate_files(tmp_path, image):
    write_channel_files(tmp_path, image)
    np.testing.assert_array_equal(whole(tmp_path / "0.ome.tif"), image)
    opened = Image(tmp_path / "0.ome.tif")
    (tmp_path / "2.ome.tif").unlink()
    with pytest.raises(ValueError, match=r"0\.ome\.tif has changed"):
        opened.read(0, 0, 1, 1)
    with pytest.raises(ValueError, match="channels is missing"):
        whole(tmp_path / "0.ome.tif")


def write_planes(path, planes, axes="CYX", **metadata):
    tifffile.imwrite(path, planes, photometric="minisblack", ome=True, metadata={"axes": axes, **metadata})
    return path


def test_named_channels_are_put_in_order(tmp_path, image):
    path = write_planes(
        tmp_path / "a.qptiff", image.transpose(2, 0, 1)[::-1], Channel={"Name": ["Blue", "Green", "Red"]}
    )
    np.testing.assert_array_equal(whole(path), image)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (4, {}, "4 channel"),
        (2, {}, "2 channel"),
        (3, {"Channel": {"Name": ["DAPI", "CD8", "x"]}}, "fluorescence"),
        (3, {"Channel": {"Fluor": ["a", "b", "c"]}}, "fluorescence"),
        (3, {"axes": "ZYX"}, "3-D stacks"),
    ],
)
def test_what_is_not_brightfield_is_refused(tmp_path, n, options, message):
    with pytest.raises(ValueError, match=message):
        whole(write_planes(tmp_path / "a.tif", np.ones((n, 32, 32), np.uint8), **options))


def test_a_fourth_sample_is_padding_or_refused(tmp_path, image):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([image, 0 * image[..., 0]]), extrasamples=[0], photometric="rgb")
    np.testing.assert_array_equal(whole(tmp_path / "a.tif"), image)
    tifffile.imwrite(tmp_path / "b.tif", np.dstack([image, image[..., 0]]), extrasamples=[0], photometric="rgb")
    with pytest.raises(ValueError, match="fourth channel"):
        whole(tmp_path / "b.tif")


@pytest.fixture
def sized(tmp_path, image):
    for name, mpp in {"half": 0.5, "print": 352.8}.items():
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", image, metadata={"PhysicalSizeX": mpp})
    (tmp_path / "bad.tif").write_text("no image")
    return [tmp_path / name for name in ("half.ome.tif", "print.ome.tif", "bad.tif")]


def test_mpp_is_for_images_that_state_none(sized, image):
    half, _, bad = sized
    assert pixel_sizes([*sized, image], None) == [0.5, None, None, None]
    assert pixel_sizes([*sized, image], 0.25) == [0.5, 0.25, 0.25, 0.25]
    assert pixel_sizes([half], 0.505) == [0.5] and pixel_sizes([half], 0.25, True) == [0.25]
    assert [own.mpp for own in as_images([half, image], None, 0.3)] == [0.5, 0.3]
    for images, mpp in (([half], 0.25), ([half, bad], 0.25), ([half, image], [0.25, 0.3])):
        with pytest.raises(ValueError, match=r"half\.ome\.tif states 0\.5.*override_mpp=True"):
            pixel_sizes(images, mpp)


@pytest.mark.parametrize("mpp", [40, 10, 0.001, 0, float("nan"), "0.25"])
def test_an_implausible_size_is_refused(image, squares, mpp):
    for call in (lambda: nf.extract_nuclei(image, squares, mpp=mpp), lambda: pixel_sizes([image], mpp)):
        with pytest.raises(ValueError, match="not the magnification"):
            call()


def test_a_size_can_be_given_to_those_without(image, squares):
    both = [nf.extract_nuclei(image, squares, name=name, mpp=mpp) for name, mpp in (("a", None), ("b", 0.5))]
    assert [as_nuclei(table).with_mpp(0.25).sources[0].image.mpp for table in both] == [0.25, 0.5]


@pytest.mark.parametrize("scale", [0.5, 0.93, 0.3, 2])
def test_resampling_is_pillows_bilinear_filter(scale):
    pixels = noise(100, 200)
    scaled = Image(pixels).scaled(scale)
    expected = np.asarray(Pillow.fromarray(pixels).resize(scaled.shape[::-1], Pillow.Resampling.BILINEAR))
    np.testing.assert_allclose(scaled.read(0, 0, *scaled.shape)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1)


def test_halving_equals_the_general_filter():
    pixels = noise(50, 70)
    expected = apply_filter(pixels, *filter_taps(1, 24, 0.5), *filter_taps(2, 33, 0.5))
    np.testing.assert_array_equal(Image(pixels).scaled(0.5).read(1, 2, 24, 33), expected)


@pytest.mark.parametrize("name", ["a.svs", "a.ome.tif"])
def test_the_pyramid_is_read_only_on_request(tmp_path, name):
    levels = [noise(515, 770), noise(128, 192, 1)]
    image = Image(write_pyramid(tmp_path / name, levels))
    assert [image.at(mpp, pyramid=True).level for mpp in (0.25, 0.5, 0.85, 0.95, 4)] == [0, 0, 0, 1, 1]
    assert image.at(1).level == 0
    np.testing.assert_array_equal(image.at(1.01, pyramid=True).read(0, 0, 60, 60), levels[1][:60, :60])
    scaled = image.at(1.3, pyramid=True)
    np.testing.assert_array_equal(scaled.read(31, 17, 120, 90), scaled.read(-9, -3, 130, 150)[40:129, 20:93])


@pytest.mark.parametrize(
    ("colour", "grain", "is_tissue"),
    [
        ((215, 215, 215), 0, False),
        ((200, 200, 200), 5, False),
        ((226, 224, 212), 2, False),
        ((0, 0, 0), 0, False),
        ((243, 229, 240), 0, True),
        ((215, 215, 235), 0, True),
        ((190, 160, 130), 0, True),
    ],
)
def test_glass_is_flat_and_grey(colour, grain, is_tissue):
    pixels = np.random.default_rng(0).normal(colour, grain, (70, 90, 3)).clip(0, 255).astype(np.uint8)
    assert tissue_area(pixels) == (70 * 90 if is_tissue else 0)


def test_glass_tiles_are_skipped_but_not_a_lone_nucleus(tmp_path):
    pixels = np.full((2048, 2048, 3), 215, np.uint8)
    pixels[:256, :256], pixels[1800:1824, 1800:1824] = (230, 190, 220), (90, 60, 140)
    coarse = np.asarray(Pillow.fromarray(pixels).reduce(16))
    image = Image(write_pyramid(tmp_path / "a.svs", [pixels, coarse]))
    scaled = image.at(0.5, pyramid=True)
    assert list(tissue_tiles(scaled, tiles_of(scaled.shape, 256))) == [(0, 0, 256, 256), (768, 768, 1024, 1024)]
    assert tissue_mm2(image) == pytest.approx(0.064**2 + 0.016**2)


def test_a_table_of_masks_in_memory(tmp_path, image, squares):
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(32, 32), **resolution(0.5))
    masks, expected = masks_from_labels([squares])[0], raw(nf.extract_nuclei(image, squares))
    tables = [make_table(ImageSource(Image(own), masks), Segmentation(masks)) for own in (image, tmp_path / "a.tif")]
    image[:] = 0
    for table in tables:
        np.testing.assert_array_equal(raw(table), expected)


def test_a_replaced_tiled_tiff_is_noticed_and_a_touched_one_is_not(tmp_path, image):
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(32, 32))
    opened = Image(tmp_path / "a.tif")
    opened.read(0, 0, 8, 8)
    os.utime(tmp_path / "a.tif", (1, 1))
    np.testing.assert_array_equal(opened.read(0, 0, 64, 64), image)
    tifffile.imwrite(tmp_path / "a.tif", image // 2, tile=(32, 32))
    with pytest.raises(ValueError, match=r"a\.tif has changed"):
        opened.read(0, 0, 8, 8)


@pytest.mark.parametrize(("name", "part"), [("a.mrxs", "a/Data0001.dat"), ("a.vms", "b.jpg"), ("a.dcm", "b.dcm")])
def test_data_files_are_part_of_a_slide(tmp_path, name, part):
    (tmp_path / "a").mkdir()
    (tmp_path / name).write_text("ImageFile(1,0)=b.jpg\n")
    (tmp_path / part).write_text("one")
    before = fingerprint(tmp_path / name)
    (tmp_path / part).write_text("two")
    assert fingerprint(tmp_path / name) != before


def test_a_large_tile_is_decoded_once(tmp_path, monkeypatch):
    labels = np.zeros((2048, 2048), np.uint8)
    labels[100::400, 100::400] = 1
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2048, 2048, 3), np.uint8), tile=(2048, 2048))
    np.save(tmp_path / "a.npy", labels)
    nuclei, calls = nf.read_nuclei(tmp_path, tmp_path), []
    stored = as_nuclei(nuclei).sources[0].image.picture.levels[0]._stored
    (decode,) = stored._decoders
    monkeypatch.setattr(stored, "_decoders", [lambda *args: calls.append(1) or decode(*args)])
    assert len(raw(nuclei)) == 25 and len(calls) == 1
