"""The measures of the segmentation benchmark, on cases worked by hand."""

import numpy as np
import pytest

import nuclei_features as nf
from benchmarks.segmentation_metrics import count_matches, detection_f1, panoptic_quality


def masks_of(labels):
    return (
        nf.extract_nuclei(np.zeros((*labels.shape, 3), np.uint8), labels, kind="instances")["nucleus"]
        .array.sources[0]
        .masks
    )


def test_matching_is_one_to_one_and_not_greedy():
    # The closest pair, (2, 1.1), would leave both of the others alone.
    assert count_matches(np.array([[0, 0], [2, 0]]), np.array([[1.1, 0], [3.4, 0]]), 1.5) == 2
    assert count_matches(np.array([[0, 0]]), np.array([[0, 0], [0, 1]]), 1.5) == 1
    assert count_matches(np.array([[0, 0]]), np.array([[0, 2]]), 1.5) == 0


def test_f1_pools_the_images():
    true, found = (
        [np.array([[0, 0], [9, 9]]), np.array([[5, 5]])],
        [np.array([[0, 1]]), np.array([[5, 5], [0, 0], [9, 0]])],
    )
    assert detection_f1(true, found, 2) == pytest.approx(2 * 2 / (3 + 4))


def test_panoptic_quality():
    true, found = np.zeros((2, 4, 20), int)
    true[:, :4], true[:, 6:10], true[:, 12:16] = 1, 2, 3
    found[:, :3], found[:, 6:8], found[:, 12:16], found[:, 18:] = 1, 2, 3, 4  # IoU 3/4, just 1/2, 1, and a false one
    assert panoptic_quality(true, masks_of(found)) == pytest.approx((0.75 + 1) / (2 + (2 + 1) / 2))
    assert panoptic_quality(true, masks_of(true)) == 1
