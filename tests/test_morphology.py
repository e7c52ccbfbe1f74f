import subprocess
import sys

import mahotas
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from scipy.io import loadmat
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial.distance import cdist
from skimage import color, draw, measure
from skimage.data import immunohistochemistry

import nuclei_features as nf
from nuclei_features.datasets._synthetic import draw_image

from .helpers import blobs, full_masks


def measured(nuclei, *families, **params):
    encoder = nf.MorphologyEncoder(*families, standardize=False, **params)
    return encoder.set_output(transform="pandas").fit_transform(nuclei)


def densities(image, matrix=color.hed_from_rgb):
    """scikit-image's unit is six decades."""
    return 6 * color.separate_stains(image.clip(min=1), matrix)


def plain_shape(region, mpp):
    outline = np.vstack(measure.find_contours(np.pad(region.image_convex, 1), 0.5))
    corners = shapely.get_coordinates(shapely.MultiPoint(outline).convex_hull)
    normals = np.diff(corners, axis=0)[:, ::-1] * (1, -1)
    narrowest = (np.ptp(corners @ normals.T, axis=0) / np.hypot(*normals.T)).min()
    lengths = region.perimeter_crofton, region.axis_major_length, region.axis_minor_length, region.feret_diameter_max
    circularity = min(4 * np.pi * region.area / region.perimeter_crofton**2, 1)
    lengths = mpp * np.array([*lengths, narrowest])
    return [region.area * mpp**2, *lengths, region.solidity, region.eccentricity, circularity]


def plain_stains(stains, mask):
    depth = distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1][mask]
    rim, middle = (max(depth.max() * thirds / 3, 1) + 1e-9 for thirds in (1, 2))
    for values in stains[mask].T:
        zones = [values[depth <= rim].mean()]
        for is_inside in ((depth > rim) & (depth <= middle), depth > middle):
            zones.append(values[is_inside].mean() if is_inside.any() else zones[-1])
        yield from (values.mean(), values.std(), *np.percentile(values, [10, 25, 50, 75, 90]), *zones[::-1])


def plain_texture(stain, mask, mpp):
    """mahotas leaves out the level 0, so ours count from 1 here, which adds 2 to the sum average."""
    levels = np.where(mask, (stain / 0.05).astype(int).clip(max=31) + 1, 0)
    for um in (0.5, 1, 2):
        for distance in (max(round(um / mpp), 1), 0):
            matrices = [mahotas.features.texture.cooccurence(levels, way, distance=distance) for way in range(4)]
            if matrices := [matrix for matrix in matrices if matrix[1:, 1:].any()]:
                break
        values = mahotas.features.texture.haralick_features(
            matrices, ignore_zeros=True, return_mean=True, use_x_minus_y_variance=True
        )
        yield from values - 2 * (np.arange(13) == 5)


def plain_cytoplasm(stains, mask, labels, mpp):
    ring = stains[(distance_transform_edt(~mask) <= 2 / mpp) & (labels == 0)]
    return [len(ring) * mpp**2, *np.column_stack([ring.mean(axis=0), ring.std(axis=0)]).ravel()]


def plain_crowding(centre, centres, shape, mpp):
    distances = np.r_[np.sort(cdist([centre], centres)[0])[1:], np.full(10, np.hypot(*shape))] * mpp
    yield from distances[[0, 2, 9]]
    for radius in (25, 50):
        disc = shapely.Point(np.add(centre, 0.5) * mpp).buffer(radius, quad_segs=256)
        area = disc.intersection(shapely.box(0, 0, *np.multiply(shape, mpp))).area
        yield (distances[: len(centres) - 1] <= radius).sum() / area * 1e6


def plain_features(image, labels, mpp):
    stains, regions = densities(image), measure.regionprops(labels)
    for region in regions:
        yield [
            *plain_shape(region, mpp),
            *plain_stains(stains[region.slice], region.image),
            *plain_texture(stains[region.slice][..., 0], region.image, mpp),
            *plain_cytoplasm(stains, labels == region.label, labels, mpp),
            *plain_crowding(region.centroid, [other.centroid for other in regions], labels.shape, mpp),
        ]


def check(image, labels, mpp):
    found = measured(nf.extract_nuclei(image, labels, mpp=mpp))
    expected = pd.DataFrame(plain_features(image, labels, mpp), found.index, found.columns)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(("seed", "mpp"), list(enumerate([0.25, 0.5, 0.2325, 0.37, 1.3, 0.11])))
def test_equals_scikit_image_and_mahotas_on_random_shapes(seed, mpp):
    noise = np.random.default_rng(seed).integers(0, 256, (40, 48, 3), np.uint8)
    check(gaussian_filter(noise, (seed % 2, seed % 2, 0)), blobs(seed, 48)[:40], mpp)


def test_equals_them_on_a_large_nucleus_a_flat_one_and_one_in_two_parts():
    image, labels = immunohistochemistry()[:150, :170].copy(), np.zeros((150, 170), int)
    labels[draw.ellipse(70, 70, 60, 50, rotation=0.5)] = 1
    labels[5:20, 140:160], image[5:20, 140:160] = 2, (90, 60, 140)
    labels[100:104, 140:145] = labels[130:133, 160:162] = 3
    check(image, labels, 0.25)


def test_equals_them_on_real_tissue_and_agrees_with_its_20x_copy(data):
    image = Image.open(data / "consep/Train/Images/train_1.png").convert("RGB")
    labels = loadmat(data / "consep/Train/Labels/train_1.mat")["inst_map"].astype(int)
    check(np.asarray(image)[:200, :200], labels[:200, :200], 0.25)
    fine = measured(nf.extract_nuclei(np.asarray(image), labels, mpp=0.25, name="a"), ["shape", "stains"])
    copy = nf.extract_nuclei(np.asarray(image.reduce(2)), labels[::2, ::2], mpp=0.5, name="a")
    differences = (measured(copy, ["shape", "stains"]) - fine).abs().median() / fine.median()
    assert differences.filter(regex="um|ity|_mean|_q50").max() < 0.05


def test_two_stains_and_a_users_own_vectors():
    image, labels = immunohistochemistry()[:48, :48], blobs(0, 48)
    nuclei, vectors = nf.extract_nuclei(image, labels, mpp=0.5), color.rgb_from_hdx[:2]
    expected = measure.regionprops_table(labels, densities(image, color.hdx_from_rgb), ["intensity_mean"])
    expected = pd.DataFrame(expected).to_numpy()[:, :2] * np.linalg.norm(vectors, axis=1)
    own = measured(nuclei, "stains", stains={"blue": 3 * vectors[0], "Ki-67": list(vectors[1])})
    np.testing.assert_allclose(own[["blue_mean", "Ki-67_mean"]], expected, atol=1e-5)
    named = measured(nuclei, "stains", stains=["hematoxylin", "dab"])
    np.testing.assert_allclose(named.filter(like="_mean"), expected, atol=0.01)


def test_a_known_amount_of_stain_is_read_back(squares):
    image = np.full((64, 64, 3), 255 * 10 ** -(np.array([0.4, 0, 0.7]) @ color.rgb_from_hed)).round().astype(np.uint8)
    found = measured(nf.extract_nuclei(image, squares, mpp=0.5))
    np.testing.assert_allclose(found[["hematoxylin_mean", "eosin_mean", "dab_mean"]], [[0.4, 0, 0.7]] * 3, atol=0.01)
    assert found["area_um2"].tolist() == [9, 4, 16]


def test_each_image_is_measured_at_its_own_size_and_each_family_alone(image):
    tables = [nf.extract_nuclei(image, blobs(2), mpp=mpp, name=str(mpp)) for mpp in (0.25, 0.252, 0.5)]
    together = measured(pd.concat(tables))
    pd.testing.assert_frame_equal(together, pd.concat(map(measured, tables)))
    families = ["crowding", "texture", "shape", "cytoplasm", "stains"]
    apart = pd.concat([measured(pd.concat(tables), family, n_jobs=2) for family in families], axis=1)
    assert list(apart) == list(measured(tables[0], families))
    pd.testing.assert_frame_equal(apart[together.columns], together)


def test_a_crop_without_surroundings_has_an_empty_ring(image):
    found = measured([image], mpp=0.5)
    assert not found.filter(regex="cytoplasm|density").any(axis=None)
    np.testing.assert_allclose(found["nearest_1_um"], 32 * np.sqrt(2))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mpp": None}, "measures in µm.*pass mpp="),
        ({"families": "colour"}, "families is 'colour'.*'stains'"),
        ({"families": []}, "or a list of them"),
        ({"families": {"shape", "stains"}}, "or a list of them"),
        ({"stains": "dab"}, "two or three"),
        ({"stains": ["dab", "dab"]}, "too alike"),
        ({"stains": {"a": (1, 2), "b": (1, 0, 0)}}, "three numbers"),
        ({"texture_um": []}, "texture_um is empty"),
        ({"ring_um": 0}, "ring_um has 0"),
    ],
)
def test_bad_parameters(nuclei, params, message):
    with pytest.raises(ValueError, match=message):
        nf.MorphologyEncoder(**{"mpp": 0.5} | params).fit(nuclei)


def test_a_saved_one_measures_as_it_did_without_torch(tmp_path):
    nuclei = nf.datasets.make_nuclei(1, mpp=0.5, random_state=0)
    encoder = nf.MorphologyEncoder(stains={"a": (1, 1, 0.4), "b": (0.2, 1, 0.5)}, ring_um=4).fit(nuclei)
    encoder.set_params(ring_um=1).save(tmp_path / "e")
    program = (
        "import sys, nuclei_features as nf\n"
        "nuclei = nf.datasets.make_nuclei(1, mpp=0.5, random_state=0)\n"
        "next(nf.iter_crops(nuclei))\n"
        "print(abs(nf.load(sys.argv[1]).transform(nuclei)).sum(), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "e"], text=True)
    assert output.split() == [str(abs(encoder.transform(nuclei)).sum()), "False"]


@pytest.mark.parametrize("margin", [0, 70])
def test_crops_come_in_the_order_of_the_rows(image, margin, monkeypatch):
    monkeypatch.setattr("nuclei_features.views.crops.BATCH_PIXELS", 2000)
    images = {"a": image, "b": draw_image(64, np.random.default_rng(0))[0]}
    tables = [nf.extract_nuclei(pixels, blobs(3), name=name) for name, pixels in images.items()]
    nuclei = pd.concat(tables).sample(40, replace=True, random_state=0)
    crops = nf.iter_crops(nuclei, margin)
    for (name, _), whole, (pixels, mask) in zip(nuclei.index, full_masks(nuclei), crops, strict=True):
        top, left, bottom, right = measure.regionprops(whole.astype(int))[0].bbox
        window = np.s_[top : bottom + 2 * margin, left : right + 2 * margin]
        np.testing.assert_array_equal(mask, np.pad(whole, margin)[window], strict=True)
        mirrored = np.pad(images[name], ((margin, margin), (margin, margin), (0, 0)), "symmetric")
        np.testing.assert_array_equal(pixels, mirrored[window], strict=True)
        pixels[:] = 0  # which must not reach a later crop


def test_crops_of_nothing_and_with_a_bad_margin(nuclei):
    assert list(nf.iter_crops(nuclei[:0])) == []
    with pytest.raises(ValueError, match="margin"):
        nf.iter_crops(nuclei, -1)
