"""The default detector, which starts from the weights in the package, on real frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nuclei_features as nf
from nuclei_features.mitosis import read_annotations, score_points
from nuclei_features.mitosis._metric import best_threshold
from nuclei_features.nn import MITOSIS

MPP, SIDE = 0.227, 400


def around_mitoses(frames):
    """A small image around the first mitosis of each frame, with all its points."""
    images, points = [], []
    for path, own in zip(frames["path"], frames["points"], strict=True):
        with Image.open(path) as frame:
            corner = np.clip(own[0] - SIDE // 2, 0, np.subtract(frame.size, SIDE)).astype(int)
            images.append(np.asarray(frame.crop(np.r_[corner, corner + SIDE].tolist()).convert("RGB")))
        points.append(own[((own >= corner) & (own < corner + SIDE)).all(axis=1)] - corner)
    return images, points


@pytest.fixture(scope="module")
def frames(data):
    table = read_annotations(data / "mitosis" / "mitoses.csv", data / "mitosis" / "frames")
    return {slide: around_mitoses(own[:12]) for slide, own in table.groupby("slide") if slide in ("H04", "H15")}


@pytest.fixture(scope="module")
def detector(frames):
    return nf.MitosisDetector(mpp=MPP, max_epochs=10, random_state=0, verbose=False).fit(*frames["H04"])


def test_the_weights_are_small():
    assert MITOSIS.stat().st_size <= 10**7


def test_a_few_steps_on_one_slide_find_anothers_mitoses(detector, frames):
    images, points = frames["H15"]
    assert len(detector.history_) < 40 and detector.screen_ is None
    assert score_points(points, detector.predict(images, threshold=0))["average_precision"] > 0.75


def test_a_nucleus_that_the_edge_cuts_is_no_alarm(detector, frames):
    """Strips through tissue without mitoses have ten times the edge of a whole image."""
    strips = [image[top : top + 40] for image in frames["H15"][0] for top in (0, 40, 80)]
    assert sum(map(len, detector.predict(strips, threshold=0.5))) <= 1


def test_8_bits_and_floats_find_the_same(detector, frames, monkeypatch):
    images, cascade = frames["H15"][0], detector.cascade_
    if cascade.judge.calibration is None:
        pytest.skip("this CPU has no 8-bit kernels")
    in_8_bits = [own[:1] for own in detector.predict(images, threshold=0)]
    monkeypatch.setattr(detector, "cascade_", replace(cascade, judge=replace(cascade.judge, calibration=None)))
    in_floats = [own[:1] for own in detector.predict(images, threshold=0)]
    np.testing.assert_allclose(pd.concat(in_8_bits)["probability"], pd.concat(in_floats)["probability"], atol=0.1)


def test_slack_takes_the_lowest_threshold_that_is_nearly_the_best():
    truth = np.column_stack([100.0 * np.arange(50), np.zeros(50)])
    alarms = pd.DataFrame({"x": truth[:, 0], "y": 500.0, "probability": [0.5] + [0.2] * 49})
    found = pd.concat([pd.DataFrame(truth, columns=["x", "y"]).assign(probability=0.9), alarms])
    found.attrs["mpp"] = 0.25
    assert 0.5 < best_threshold([truth], [found]) < 0.9
    assert 0.2 < best_threshold([truth], [found], slack=0.03) < 0.35  # which lets one false alarm in
