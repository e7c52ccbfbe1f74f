"""The tissue network as `PretrainedEncoder`'s default, and the scenes that it is run on."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from benchmarks import tables
from nuclei_features.datasets._synthetic import draw_image
from nuclei_features.nn import PATHOLOGY, Runtime, shipped_calibration, shipped_network, window_means
from nuclei_features.training import draw_patches
from nuclei_features.views.augment import Augmentation
from nuclei_features.views.grid import area_of, group_points, region_seen
from pretraining import sets


def test_the_weights_are_small_enough_for_a_package():
    assert PATHOLOGY.stat().st_size < 15e6


@pytest.mark.parametrize("in_bytes", [False, True])
def test_scenes_give_what_one_run_over_the_image_gives(in_bytes, monkeypatch):
    monkeypatch.setattr(Runtime, "has_int8", in_bytes)
    network = Runtime.on("cpu").prepared(shipped_network(), shipped_calibration()) if in_bytes else shipped_network()
    image, labels, _ = draw_image(448, np.random.default_rng(0))
    nuclei = nf.extract_nuclei(image[:112], labels[:112], mpp=0.5, kind="instances")
    mirrored = torch.from_numpy(np.pad(image[:112], [(32, 32), (32, 32), (0, 0)], "symmetric")).permute(2, 0, 1) / 255
    points = torch.tensor(nuclei[["x", "y"]].to_numpy()) + 32
    with torch.no_grad():
        expected = network.tissue(mirrored[None], torch.zeros(len(points), dtype=torch.long), points)
    encoder = nf.PretrainedEncoder(inject_size=False, tile_size=100).fit(nuclei)
    np.testing.assert_allclose(encoder.transform(nuclei), expected, atol=1e-5)
    np.testing.assert_allclose(encoder.transform(nuclei[7:8]), expected[7:8], atol=1e-5)


def test_the_fit_learns_nothing_and_downloads_nothing(monkeypatch):
    monkeypatch.setattr("nuclei_features.nn._weights._locate", None)
    first, second = (nf.datasets.make_nuclei(1, size=84, mpp=mpp, random_state=0) for mpp in (0.25, 0.6))
    features = [nf.PretrainedEncoder().fit(table).transform(first) for table in (first, second)]
    np.testing.assert_array_equal(*features)
    assert nf.PretrainedEncoder(n_components=3).fit_transform(first).shape == (len(first), 5)


@pytest.mark.parametrize("encoder", [nf.PretrainedEncoder(), nf.BTEncoder(max_epochs=1, width=2, random_state=0)])
def test_an_unknown_pixel_size_is_estimated_once(encoder, tmp_path):
    image, labels, _ = draw_image(84, np.random.default_rng(0))
    large = image.repeat(2, 0).repeat(2, 1), labels.repeat(2, 0).repeat(2, 1)
    with pytest.warns(UserWarning, match=r"to have 0\.25 µm"):
        encoder.fit(nf.extract_nuclei(*large)).save(tmp_path / "encoder")
    expected = encoder.transform(nf.extract_nuclei(image, labels, mpp=0.25))
    np.testing.assert_array_equal(nf.load(tmp_path / "encoder").transform(nf.extract_nuclei(image, labels)), expected)


def test_real_nuclei_keep_their_features_under_a_shift_and_their_class_under_a_stain(data):
    fields = sets.brca(data / "brca", "validation")
    encoder, known = nf.PretrainedEncoder(), tables.table_of(fields[1:5])
    probe = KNeighborsClassifier(20).fit(encoder.fit_transform(known), known["type"])
    field, table = fields[0], tables.table_of(fields[:1])
    features = encoder.transform(table)

    moved = sets.Field(
        "moved",
        np.pad(field.pixels, [(3, 0), (6, 0), (0, 0)], "symmetric"),
        0.5,
        field.points + np.array([6, 3]),
        field.types,
    )
    assert (
        np.mean(
            pairwise_distances_argmin(encoder.transform(tables.table_of([moved])), features) == np.arange(len(table))
        )
        >= 0.99
    )
    paler = sets.Field(
        "paler", (255 * (field.pixels / 255) ** [0.6, 0.8, 0.5]).astype(np.uint8), 0.5, field.points, field.types
    )
    assert np.mean(probe.predict(encoder.transform(tables.table_of([paler]))) == probe.predict(features)) > 0.85
    assert probe.score(features, table["type"]) > table["type"].value_counts(normalize=True).max() + 0.1


def test_a_window_mean_is_the_weighted_sum_that_defines_it():
    random = np.random.default_rng(0)
    cells, points = random.normal(size=(2, 3, 9, 7)), random.uniform(0, 6, (20, 2))
    found = window_means(torch.tensor(cells), torch.arange(20) % 2, torch.tensor(points), 2.5)
    for i, (x, y) in enumerate(points):
        down, across = (
            np.cos(np.pi / 2 * np.clip((np.arange(n) - at) / 2.5, -1, 1)) ** 2 for n, at in ((9, y), (7, x))
        )
        np.testing.assert_allclose(found[i], down @ cells[i % 2] @ across / down.sum() / across.sum(), atol=1e-5)


@pytest.mark.parametrize("n", [3, 40, 3000])
def test_groups_hold_each_point_once_and_leave_little_to_see(n):
    points = np.random.default_rng(n).uniform(0, 3000, (n, 2)).repeat(2, axis=0)
    groups = group_points(points, 1000, partial(region_seen, reach=100, stride=16, shape=(3000, 3000)))
    assert sorted(np.concatenate([rows for rows, _ in groups])) == list(range(2 * n))
    assert all(np.ptp(points[rows], axis=0).max() <= 1000 for rows, _ in groups)
    assert sum(area_of(region) for _, region in groups) <= min(n * 240**2, 1.5 * 3000**2)


def test_a_patch_shows_the_image_where_it_says():
    random = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(random.normal(size=(50, 60, 3)), (3, 3, 0))
    image = (128 + 100 * smooth / np.abs(smooth).max()).astype(np.uint8)
    changes = Augmentation(turn=180, flip=True, zoom=0.2).draw(4, random)
    patches = draw_patches([image] * 4, random.uniform(0, 50, (4, 2)), 32, changes)
    grid = np.mgrid[:32, :32][::-1].reshape(2, -1).T
    for i, patch in enumerate(patches.images):
        places = patches.origins[i] + grid @ patches.axes[i].T
        np.testing.assert_allclose(patches.locate(i, places), grid, atol=1e-9)
        expected = ndimage.map_coordinates(image[..., 1] / 255, places.T[::-1], order=3, mode="reflect")
        np.testing.assert_allclose(patch[1].ravel(), expected, atol=0.01)
