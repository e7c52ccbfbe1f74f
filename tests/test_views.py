import numpy as np
import pytest
import torch
from PIL import Image
from skimage.draw import ellipse
from torch.nn import functional

from nuclei_features import extract_nuclei, images
from nuclei_features.datasets import make_nuclei
from nuclei_features.views import colour
from nuclei_features.views.augment import PAPER, no_changes
from nuclei_features.views.lookalikes import find_lookalikes
from nuclei_features.views.render import render
from nuclei_features.views.resample import at_pixel_size
from nuclei_features.views.tiles import iter_tiles, sample_tiles
from nuclei_features.views.windows import Framing, Windows, cut_windows

from .helpers import blobs


def views(image, labels, changes=None, **options):
    (tile,) = iter_tiles(extract_nuclei(image, labels)["nucleus"].array, None)
    return render(cut_windows(tile, Framing(**options)), np.arange(len(tile.rows)), changes)


def channels_first(array):
    return torch.tensor(array / 255, dtype=torch.float32).permute(2, 0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_sample_is_the_mirrored_box_resized(image, seed):
    from skimage.measure import regionprops

    labels, padded = blobs(seed), np.pad(image, ((5, 5), (5, 5), (0, 0)), "symmetric")
    found = views(image, labels)
    for region, x, size in zip(regionprops(labels), found["x"], found["sizes"], strict=True):
        top, left, bottom, right = region.bbox
        crop = np.dstack([padded[top : bottom + 10, left : right + 10], np.pad(region.image, 5) * 255])
        expected = functional.interpolate(channels_first(crop)[None], 32, mode="bilinear")[0]
        # At its rim, torch repeats the crop's last pixel where we read the tissue beyond it.
        torch.testing.assert_close(x[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], atol=1e-5, rtol=0)
        assert size.tolist() == list(region.image.shape)


def test_context_is_the_shrunk_window_with_all_masks(image, squares):
    found = views(image, squares, context=64)["context"][0]
    window = np.pad(np.dstack([image, (squares > 0) * 255]), ((9, 0), (9, 0), (0, 0)), "symmetric")[:64, :64]
    torch.testing.assert_close(found, functional.avg_pool2d(channels_first(window), 2), atol=0.51 / 255, rtol=0)


def test_geometry_updates_the_size(image):
    labels = np.zeros((64, 64), int)
    labels[20:30, 10:40] = 1
    plain, none = views(image, labels), no_changes(1)
    quarter = views(image, labels, none._replace(turn=np.array([np.pi / 2])))
    torch.testing.assert_close(quarter["x"], plain["x"].rot90(1, (2, 3)), atol=1e-4, rtol=0)
    assert quarter["sizes"].tolist() == [[30, 10]]
    turned = views(image, labels, none._replace(turn=np.array([2.0])))
    cos, sin = abs(np.cos(2)), abs(np.sin(2))
    np.testing.assert_allclose(turned["sizes"], [[10 * cos + 30 * sin, 10 * sin + 30 * cos]], rtol=1e-6)
    flipped = views(image, labels, none._replace(flips=np.array([[1.0, -1.0]])))
    torch.testing.assert_close(flipped["x"], plain["x"].flip(3), atol=1e-5, rtol=0)
    assert views(image, labels, none._replace(zoom=np.array([[0.8, 0.9]])))["sizes"].tolist() == [[8, 27]]


@pytest.mark.parametrize("angle", [0.3, 1.0, 2.4])
def test_aligned_boxes_follow_the_long_axis(image, angle):
    labels = np.zeros((64, 64), int)
    labels[ellipse(32, 32, 6, 20, rotation=angle)] = 1
    np.testing.assert_allclose(views(image, labels, align=True)["sizes"], [[12, 40]], atol=1)


def test_each_of_the_papers_changes_has_an_even_chance():
    changes = PAPER.draw(4000, np.random.default_rng(0))
    cropped = changes.zoom.prod(axis=1)
    for happened in (
        changes.turn != 0,
        *(changes.flips < 0).T,
        cropped < 1,
        changes.hue != 0,
        changes.colour_factors[:, 2] == 0,
    ):
        assert happened.mean() == pytest.approx(0.5, abs=0.03)
    assert cropped.min() >= 0.8 and (np.abs(changes.shift) <= (1 - changes.zoom) / 2).all()


def test_stains_scale_as_beer_lambert_says():
    def mixed(h, e):
        return torch.tensor(np.exp(-colour.STAINS @ [h, e, 0]), dtype=torch.float32).view(1, 3, 1, 1)

    torch.testing.assert_close(colour.scale_stains(mixed(0.5, 0.4), np.array([[2, 0.5, 1]])), mixed(1, 0.2))
    noise = torch.rand(2, 3, 4, 4, generator=torch.Generator().manual_seed(0)).clamp(min=0.01)
    torch.testing.assert_close(colour.scale_stains(noise, np.ones((2, 3))), noise)


def test_colour_jitter_equals_pillow(image):
    from PIL import ImageEnhance

    for column, enhancer in enumerate((ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)):
        factors = np.where(np.arange(3) == column, 0.6, 1)[None]
        found = colour.jitter_colours(channels_first(image)[None], factors, np.zeros(1))[0]
        expected = channels_first(np.asarray(enhancer(Image.fromarray(image)).enhance(0.6)))
        torch.testing.assert_close(found, expected, atol=2 / 255, rtol=0)


@pytest.mark.parametrize("scale", [0.375, 0.5, 1.5])
def test_resampling_equals_pillow_in_any_region(image, squares, scale):
    source = at_pixel_size(extract_nuclei(image, squares, mpp=scale)["nucleus"].array.sources[0], 1)
    whole = source.read(0, 0, *source.shape)
    expected = np.asarray(Image.fromarray(image).resize(source.shape, Image.Resampling.BILINEAR), int)
    assert np.abs(whole - expected)[2:-2, 2:-2].max() <= 1
    np.testing.assert_array_equal(source.read(3, 7, 20, 19), whole[3:20, 7:19])
    assert source.masks.dense(2).sum() == pytest.approx(64 * scale**2, rel=0.1)


def test_sampling_takes_a_share_of_each_image(nuclei):
    tiles = list(sample_tiles(nuclei["nucleus"].array, None, 40, np.random.default_rng(0)))
    rows = np.concatenate([tile.rows for tile in tiles])
    assert len(set(rows)) == len(rows) == 40
    assert nuclei.iloc[rows].groupby("image").size().between(8, 12).all()


def test_lookalikes_are_mostly_of_the_same_type():
    nuclei = make_nuclei(2, random_state=0)
    tiles = list(iter_tiles(nuclei["nucleus"].array, None))
    found = find_lookalikes(tiles, Windows.concatenate([cut_windows(tile, Framing(align=True)) for tile in tiles]))
    types, images = nuclei["type"].to_numpy(), nuclei["nucleus"].array.codes
    assert (found != np.arange(len(nuclei))[:, None]).all() and (images[found] == images[:, None]).all()
    assert (types[found] == types[:, None]).mean() > 0.9


def test_unmasking_blanks_only_the_mask(image, squares):
    plain = views(image, squares)
    changed = views(image, squares, no_changes(3)._replace(masked=np.zeros((3, 2), bool)))
    assert not changed["x"][:, 3].any() and torch.equal(changed["x"][:, :3], plain["x"][:, :3])


@pytest.mark.parametrize("seed", range(5))
def test_any_region_is_mirrored_as_numpy_pads(seed):
    random = np.random.default_rng(seed)
    image = random.integers(0, 256, (*random.integers(1, 9, 2), 3), np.uint8)
    padded = np.pad(image, ((20, 20), (20, 20), (0, 0)), "symmetric")
    for (top, left), size in zip(random.integers(-20, 11, (200, 2)), random.integers(1, 11, (200, 2)), strict=True):
        region = images.Image(image).read(top, left, top + size[0], left + size[1])
        np.testing.assert_array_equal(region, padded[top + 20 :, left + 20 :][: size[0], : size[1]])
