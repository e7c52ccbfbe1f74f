import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from skimage import feature, measure, morphology

from nuclei_features import ManualEncoder, extract_nuclei, features, read_nuclei
from nuclei_features.table import as_nuclei
from nuclei_features.views.tiles import iter_tiles

from .helpers import blobs, raw


def plain_region(crop, mask):
    grey = crop @ [0.2125, 0.7154, 0.0721] / 255
    channels = [grey[mask], *(crop[mask].T / 255)]
    values = [mask.sum(), *map(np.mean, channels), *map(np.std, channels)]
    for radius in (1, 3):
        with warnings.catch_warnings(action="ignore"):  # of patterns on floats
            codes = feature.local_binary_pattern(grey, 6 * radius, radius, "ror")
        values.extend(np.percentile(codes[mask], range(10, 100, 10)))
    opened = grey
    for radius in range(1, 6):
        before, opened = opened, morphology.opening(opened, morphology.disk(radius), mode="ignore")
        values.append((before - opened)[mask].sum() / grey[mask].sum())
    return values


def plain_features(image, labels):
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)), "symmetric")
    for region in measure.regionprops(labels):
        top, left, bottom, right = region.bbox
        major = region.axis_major_length
        yield [
            *(right - left, bottom - top, region.axis_minor_length / major if major else 0),
            region.perimeter**2 / (4 * np.pi * region.area),
            *plain_region(image[region.slice], region.image),
            *plain_region(
                padded[top : bottom + 8, left : right + 8],
                morphology.dilation(np.pad(region.image, 4), morphology.disk(4)),
            ),
        ]


@pytest.mark.parametrize("seed", range(10))
def test_equals_scikit_image_on_random_shapes(seed):
    image, labels = np.random.default_rng(seed).integers(0, 256, (48, 48, 3), np.uint8), blobs(seed, 48)
    np.testing.assert_allclose(
        raw(extract_nuclei(image, labels)), list(plain_features(image, labels)), rtol=1e-5, atol=1e-6
    )


def test_equals_the_papers_program(data):
    expected = pd.read_csv(data / "consep_manual_features.csv", index_col=["image", "id"])
    folders = {name: data / "consep" / name.split("_")[0].title() for name in expected.index.unique("image")}
    found = raw(pd.concat(read_nuclei(f / "Images" / f"{name}.png", f / "Labels") for name, f in folders.items()))
    assert list(found) == list(expected)
    close = np.isclose(found.loc[expected.index], expected, rtol=1e-4, atol=1e-6)
    is_lbp = expected.columns.str.contains("lbp")
    assert close[:, ~is_lbp].all()
    assert close[:, is_lbp].mean() >= 0.999


def test_standardises_by_the_fit(nuclei):
    features = ManualEncoder().fit_transform(nuclei)
    np.testing.assert_allclose(features.mean(axis=0), 0, atol=1e-4)
    assert set(features.std(axis=0).round(3)) <= {0, 1}


def test_threads_change_nothing(nuclei):
    np.testing.assert_array_equal(*(ManualEncoder(n_jobs=n).fit_transform(nuclei) for n in (1, 3)))


def test_torch_is_never_imported(tmp_path):
    program = (
        "import sys, nuclei_features as nf\n"
        "nuclei = nf.datasets.make_nuclei(1)\n"
        "nf.NeighborhoodEncoder(nf.ManualEncoder()).fit(nuclei).save(sys.argv[1])\n"
        "nf.load(sys.argv[1]).transform(nuclei)\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "e"], text=True) == "False\n"


@pytest.mark.parametrize("mpp", [0.2325, 0.125, 0.37])
def test_resampled_features_do_not_depend_on_where_a_nucleus_lies(image, mpp):
    def placed(top, left):
        margins = ((top, 9), (left, 9))
        pixels, labels = np.pad(image, (*margins, (0, 0)), constant_values=230), np.pad(blobs(1), margins)
        return extract_nuclei(pixels, labels, mpp=mpp)

    encoder = ManualEncoder(standardize=False).fit(extract_nuclei(image, blobs(1), mpp=0.25))
    np.testing.assert_array_equal(encoder.transform(placed(20, 20)), encoder.transform(placed(23, 37)))


def test_at_a_whole_scale_a_nucleus_is_measured_as_in_the_resampled_image(image):
    nuclei = as_nuclei(extract_nuclei(image, blobs(1), mpp=0.5))
    (own,), (resampled,) = iter_tiles(nuclei, None), iter_tiles(nuclei, 0.25)
    np.testing.assert_array_equal(features.measure(own, 2.0), features.measure(resampled))
