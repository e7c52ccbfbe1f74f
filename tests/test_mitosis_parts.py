from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn import functional

from nuclei_features.detection import read_on_glass
from nuclei_features.detection._merge import merge_votes
from nuclei_features.images import as_images, tiles_of
from nuclei_features.mitosis._holdout import split
from nuclei_features.mitosis._mining import mine
from nuclei_features.mitosis._places import Case, grid
from nuclei_features.mitosis._pools import Pools
from nuclei_features.mitosis._recipes import RECIPES
from nuclei_features.nn import DetectionLoss, GatedConcatenation, PointDetector, Runtime
from nuclei_features.nn._detector import Cells
from nuclei_features.views.augment import Augmentation


def dotted(shape, points, mpp=0.45):
    pixels = np.full((*shape, 3), (180, 150, 180), np.uint8)
    for x, y in points:
        pixels[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = 0
    return as_images([pixels], mpp, None)[0]


class DotFinder(torch.nn.Module):
    """Each cell of three maps points to the centre of the black pixels in it and its neighbours."""

    strides = (4, 8, 16)

    def forward(self, images):
        dark = (images[:, :1] < 0.3).float()
        places = torch.stack(torch.meshgrid(*map(torch.arange, images.shape[:1:-1]), indexing="xy"))[None].float()
        parts = []
        for stride in self.strides:
            sums = functional.avg_pool2d(torch.cat([dark, dark * places], 1), stride + 8, stride, 4).flatten(2)
            centres = functional.avg_pool2d(places, stride)[0].flatten(1).T
            logits = torch.where(functional.max_pool2d(dark, stride).flatten(1) > 0, 3.0, -9.0)
            points = (sums[:, 1:] / sums[:, :1]).mT
            parts.append((logits, points, centres[None], torch.full((1, len(centres)), stride)))
        logits, points, centres, strides = (torch.cat(part, 1) for part in zip(*parts, strict=True))
        return Cells(logits, points, centres[0], strides[0])


def scanner(recipe):
    return RECIPES[recipe].scanner(DotFinder().eval(), 0.45)


def detect(image, recipe="fast", n_views=4, size=768):
    tiles = tiles_of(image.at(0.45).shape, size)
    return RECIPES[recipe].cascade(DotFinder().eval(), 0.45).detect(image, tiles, n_views, "cpu")


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("n_views", [1, 4])
@pytest.mark.parametrize("size", [64, 768])
def test_each_point_is_found_once_whatever_the_tiles(recipe, n_views, size):
    points = np.array([[63, 63], [128, 31], [64, 127], [20, 96], [96, 95], [161, 130], [127, 64]])
    image = dotted((150, 177), points)
    found, area = detect(image, recipe, n_views, size)
    assert len(found) == len(points) and cdist(points, found[:, :2]).min(axis=1).max() < 0.01
    assert area == pytest.approx(150 * 177 * 0.45e-3**2) and found[:, 2] == pytest.approx(1 / (1 + np.exp(-3)))


def test_points_at_the_edge_are_found_once():
    image = dotted((100, 100), [[0, 0], [98, 50], [40, 93]])
    found = detect(image)[0][:, :2]
    assert len(found) == 3 and cdist([[0, 0], [98, 50], [40, 93]], found).min(axis=1).max() < 1


@pytest.mark.parametrize("region", [(-5, -7, 20, 30), (10, 20, 90, 95), (3, 3, 9, 9), (-9, -9, 99, 99)])
def test_glass_lies_beyond_the_edge(region):
    pixels = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)
    padded = np.pad(pixels, ((100, 100), (100, 100), (0, 0)), constant_values=255)
    top, left, bottom, right = np.add(region, 100)
    found = read_on_glass(as_images([pixels], 0.5)[0].at(0.5), *region)
    np.testing.assert_array_equal(found, padded[top:bottom, left:right])


def test_points_come_back_in_the_images_own_pixels():
    image = dotted((60, 90), [[20, 30], [70, 15]], mpp=0.9)
    found = detect(image)[0][:, :2]
    np.testing.assert_allclose(sorted(found.tolist()), [[20, 30], [70, 15]], atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_tiles_cover_an_image_once(seed):
    shape = tuple(np.random.default_rng(seed).integers(1, 2000, 2))
    cover = np.zeros(shape, int)
    for top, left, bottom, right in tiles_of(shape):
        cover[top:bottom, left:right] += 1
    assert (cover == 1).all()


def test_merging():
    votes = np.array([[0, 0, 0.6, 0], [4, 0, 0.2, 0], [2, 0, 0.8, 1], [15, 0, 0.5, 1], [50, 0, 0.4, 0]])
    np.testing.assert_allclose(merge_votes(votes, 2, 10, 0), [[1.5, 0, 0.7], [15, 0, 0.25], [50, 0, 0.2]])
    np.testing.assert_allclose(merge_votes(votes, 2, 10, 20), [[1.5, 0, 0.7], [50, 0, 0.2]])


@pytest.mark.parametrize("side", [64, 320])
def test_augmented_points_stay_on_their_mitoses(side):
    points, random = np.array([[6, 40], [30, 55], [80, 80]]), np.random.default_rng(0)
    patches = Pools(
        [Case.checked(dotted((400, 400), points), points.astype(float), None)],
        replace(RECIPES["fast"], patch=0.45 * side, shift=7),
        0.45,
    )
    patches.add("mitoses", 0, np.repeat(points, 4, axis=0))
    changes = Augmentation(turn=180, flip=True, zoom=0.1).draw(12, random)
    for image, own in zip(*patches.augmented(patches.places["mitoses"], changes, random), strict=True):
        dark, own = np.argwhere(image[0].numpy() < 0.35)[:, ::-1], own[own[:, 0].isfinite()].numpy()
        gaps = cdist(dark, own)
        assert gaps.min(axis=1).max() < 2.6
        for i in np.flatnonzero((np.abs(own - side / 2) < side / 2 - 4).all(axis=1)):
            assert dark[gaps[:, i] < 3].mean(axis=0) == pytest.approx(own[i], abs=0.6)


def test_the_grid_keeps_the_third_with_most_mitoses():
    case = Case.checked(dotted((200, 300), []), np.array([[250.0, 150], [260, 160], [20, 20]]), None)
    assert grid(case, 45).tolist() == [[250, 150], [50, 50]]


def test_mining_finds_false_alarms_in_annotated_images_only():
    image = dotted((100, 100), [[20, 20], [70, 60]])
    cases = [Case.checked(image, None, None), Case.checked(image, np.array([[22.0, 21]]), None)]
    mined = mine(cases, scanner("fast"), Runtime.on("cpu"), np.random.default_rng(0))
    assert [case.negatives.round().tolist() for case in mined] == [[], [[70, 60]]]


@pytest.mark.parametrize("seed", range(10))
def test_whole_slides_are_held_out(seed):
    random = np.random.default_rng(seed)
    slides = np.arange(60) % 10
    points = [np.zeros((n, 2)) for n in random.integers(0, 6, 60)]
    held = split([Case(None, own, own) for own in points], np.c_[slides % 2, slides], None, random).held_out
    share = sum(len(points[i]) for i in np.flatnonzero(held)) / sum(map(len, points))
    assert not set(slides[held]) & set(slides[~held]) and 0.05 < share <= 0.18


@pytest.mark.parametrize("points", [[[10, 20], [50, 30], [90, 25]], [[30, 0], [31, 58]], [[3, 3], [4, 3]]])
def test_a_single_image_is_cut_into_strips(points):
    case = Case.checked(dotted((60, 100), points), np.array(points, float), None)
    _, (kept,), (strip,) = split([case], np.empty((1, 0)), None, None)
    assert len(kept.known) == len(points) - 1 and len(strip.known) == 1
    assert np.prod(kept.image.shape) + np.prod(strip.image.shape) == 6000
    for part in (kept, strip):
        assert not part.image.at(0.45).around(part.known[-1], 1).any()


def test_the_gate_starts_open_and_scales_only_the_earlier_input():
    gate, u, v = GatedConcatenation(2), torch.ones(1, 1, 1, 1), torch.full((1, 2, 1, 1), 3.0)
    assert gate(u, v).flatten().tolist() == [1, 3, 3]
    gate.gate.data = torch.tensor([-99.0, 99])
    assert gate(u, v).flatten().tolist() == [1, 0, 6]


def test_the_papers_network_has_the_size_of_yolov5s():
    network = PointDetector()
    assert sum(w.numel() for w in network.parameters()) == pytest.approx(7.02e6, rel=0.005)
    assert network.strides == [8, 16, 32] and network(torch.zeros(2, 3, 64, 96)).logits.shape == (2, 96 + 24 + 6)


def test_the_loss_is_least_for_the_right_answer():
    network = PointDetector({"blocks": (1, 1, 1)}, 8)
    cells, points = network(torch.zeros(2, 3, 64, 64)), torch.tensor([[[20.0, 41]], [[np.inf, np.inf]]])
    near = (cells.centres - points).abs().amax(dim=2) <= 12.5
    right = cells._replace(logits=torch.where(near, 20.0, -20), points=points[:1].expand_as(cells.points))
    loss = DetectionLoss(25)
    assert loss(right, points).tolist() == pytest.approx([0, 0], abs=1e-6)
    assert (loss(right._replace(logits=-right.logits), points) > 10).all()
    assert (loss(right._replace(points=right.points + 5), points) > 0.05).tolist() == [True, False]
    loss(cells, points).sum().backward()
    assert all(w.grad.isfinite().all() for w in network.parameters())
