import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image
from skimage.draw import disk
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch.callbacks import Checkpoint, EarlyStopping

import nuclei_features as nf
from nuclei_features.cli import main
from nuclei_features.images import as_images
from nuclei_features.nn import Runtime

from .helpers import make_mitosis_lab

TABLE = nf.datasets.make_mitoses(8, size=128, random_state=0)
IMAGES, POINTS, SLIDES = (list(TABLE[name]) for name in ("pixels", "points", "slide"))


def with_look_alikes(table):
    """The images with discs as dark as their mitoses. Without those, even an untrained network ranks mitoses first."""
    random, images = np.random.default_rng(0), [image.copy() for image in table["pixels"]]
    for image, points in zip(images, table["points"], strict=True):
        darkest = image[disk(points[0, ::-1], 6)].min(axis=0)
        for place in random.uniform(10, len(image) - 10, (len(image) ** 2 // 2000, 2)):
            if np.linalg.norm(points - place, axis=1).min() > 28:
                image[disk(place[::-1], random.uniform(4, 8))] = darkest
    return images


@pytest.fixture(scope="module")
def quick(resnet_file):
    return nf.MitosisDetector(
        mpp=0.45, resolution=0.45, backbone=resnet_file, max_epochs=1, batch_size=8, random_state=0, verbose=False
    )


@pytest.fixture(scope="module")
def detector(quick):
    table = nf.datasets.make_mitoses(12, size=192, random_state=2)
    return (
        clone(quick).set_params(max_epochs=12, lr=0.003).fit(with_look_alikes(table), table["points"], table["slide"])
    )


def test_it_learns_and_carries_over_to_unseen_slides(detector):
    assert detector.score(IMAGES, POINTS) > 0.9 and detector.validation_["f1"] > 0.9
    assert 0 < detector.held_out_.sum() < 6
    assert list(detector.predict(IMAGES[:1])[0]) == ["x", "y", "probability"]
    assert detector.predict(IMAGES[:1], threshold=1)[0].empty and detector.predict([]) == []


def test_the_network_gains_by_its_training(detector, quick):
    def precision(scanner):
        """Average precision, which needs no threshold. Every cell votes, or an untrained network would be silent."""
        scanner, found = replace(scanner, least_vote=0), []
        for image in as_images(with_look_alikes(TABLE), 0.45):
            points = scanner.scan(image, scanner.tiles(image), 1, Runtime.on("cpu"))[0]
            found.append(pd.DataFrame(points, columns=["x", "y", "probability"]))
        return nf.mitosis.score_points(POINTS, found, mpp=0.45)["average_precision"]

    trained, untrained = detector.cascade_, clone(quick).set_params(lr=1e-12).fit(IMAGES, POINTS).cascade_
    assert precision(trained.judge) > 0.9 and precision(untrained.judge) < 0.5


def test_a_slide_at_another_pixel_size_states_it_itself(detector, tmp_path):
    large = np.asarray(Image.fromarray(np.hstack(IMAGES)).resize((2048, 256)))
    points = np.vstack([own + np.array([128 * i, 0]) for i, own in enumerate(POINTS)]) * 2 + 0.5
    tifffile.imwrite(tmp_path / "a.tif", large, tile=(128, 128), resolution=(1e4 / 0.225,) * 2, resolutionunit=3)
    from_file, from_array = detector.predict([tmp_path / "a.tif", large], mpp=[None, 0.225])
    np.testing.assert_allclose(from_file, from_array, atol=0.01)
    assert nf.mitosis.score_points([points], [from_file])["f1"] > 0.85
    assert from_file.attrs["tissue_mm2"] == pytest.approx(2048 * 256 * 0.225e-3**2, rel=0.02)


def test_a_stated_pixel_size_is_replaced_only_when_asked(detector, quick, tmp_path):
    paths = [tmp_path / "a.tif"]
    tifffile.imwrite(paths[0], IMAGES[0], resolution=(1e4 / 0.9,) * 2, resolutionunit=3)
    for call in (lambda: detector.predict(paths, mpp=0.45), lambda: clone(quick).fit(paths, POINTS[:1])):
        with pytest.raises(ValueError, match="override_mpp=True"):
            call()
    assert [own.attrs["mpp"] for own in detector.predict([*paths, IMAGES[0]], mpp=0.5)] == pytest.approx([0.9, 0.5])
    np.testing.assert_array_equal(detector.predict(paths, override_mpp=True)[0], detector.predict(IMAGES[:1])[0])


def test_points_and_domains_are_matched_by_their_index(detector, quick):
    table = TABLE.assign(held=np.arange(8) >= 6)
    assert detector.score(table["pixels"], table["points"][::-1]) == detector.score(IMAGES, POINTS)
    first, second = (
        clone(quick).fit(table["pixels"], own["points"], own["slide"], held_out=own["held"])
        for own in (table, table[::-1])
    )
    torch.testing.assert_close(first.network_.state_dict(), second.network_.state_dict(), rtol=0, atol=0)


def test_tiny_and_blank_images(detector):
    x, y = POINTS[0][0].astype(int)
    small = IMAGES[0][y - 14 : y + 15, x - 14 : x + 15]
    tiny, blank, cut = detector.predict([IMAGES[0][:1, :1], np.full((90, 90, 3), 255, np.uint8), small])
    assert tiny.empty and blank.empty and np.isnan(nf.mitosis.mitoses_per_2mm2(blank))
    assert cut[["x", "y"]].to_numpy() == pytest.approx(np.array([[14, 14]]), abs=5)


def test_saving_and_pickling(detector, tmp_path):
    detector.save(tmp_path / "d")
    for copy in (nf.load(tmp_path / "d"), pickle.loads(pickle.dumps(detector))):
        pd.testing.assert_frame_equal(copy.predict(IMAGES[:1])[0], detector.predict(IMAGES[:1])[0])


def test_a_seed_repeats_the_fit_and_leaves_global_generators_alone(quick):
    before = torch.get_rng_state()
    first, second = (clone(quick).set_params(domain_weight=1).fit(IMAGES, POINTS, SLIDES) for _ in range(2))
    torch.testing.assert_close(first.network_.state_dict(), second.network_.state_dict(), rtol=0, atol=0)
    assert torch.equal(before, torch.get_rng_state()) and first.spread_.shape == (1,)


def test_held_out_images_are_not_trained_on(quick):
    held = np.arange(8) >= 6
    first, same, other = (
        next(clone(quick).fit(images, POINTS, held_out=held).network_.parameters())
        for images in (IMAGES, IMAGES[:6] + IMAGES[:2], IMAGES[6:] + IMAGES[2:])
    )
    assert torch.equal(first, same) and not torch.allclose(first, other)


@pytest.mark.parametrize(
    ("points", "domains", "n_kinds"),
    [
        ([*POINTS[:5], [], None, None], [[slide, i < 7] for i, slide in enumerate(SLIDES)], 2),
        (POINTS, ["one"] * 8, 0),
        (POINTS, None, 0),
    ],
)
def test_any_annotations_and_domains(quick, points, domains, n_kinds):
    detector = clone(quick).set_params(domain_weight=1, accumulate=2)
    detector.fit(IMAGES, points, domains, negatives=[[[5, 5]]] * 8, held_out=np.arange(8) == 0)
    assert not np.isin(detector.spread_.round(6), [0.005, 0.0075]).any()  # that of 2 or 4 untrained prototypes
    assert len(detector.spread_) == n_kinds and 0 < detector.threshold_ < 1


def test_one_image_smaller_than_a_patch(quick):
    assert clone(quick).fit([IMAGES[0][:30, :40]], [[[10, 10], [30, 12]]]).held_out_.tolist() == [False]


def test_the_papers_settings():
    detector = nf.paper_detector(mpp=0.45, resolution=1, max_epochs=1, batch_size=2, accumulate=2, verbose=False)
    detector.fit(IMAGES[:3], [POINTS[0], POINTS[1], None], SLIDES[:3])
    assert detector.network_.strides == [8, 16, 32] and len(detector.history_) == 1 and len(detector.spread_) == 1
    assert all(joint.gate.any() for joint in detector.network_.neck.gates)  # they start at 0


def test_max_time_that_reading_uses_up_is_an_error(quick):
    with pytest.raises(ValueError, match="raise max_time"):
        clone(quick).set_params(max_time=1e-3).fit(IMAGES, POINTS)


def test_callbacks_see_the_main_network(quick, tmp_path):
    stopping = EarlyStopping(monitor="train_loss", patience=1, threshold=1e6, threshold_mode="abs")
    detector = clone(quick).set_params(max_epochs=4, callbacks=[Checkpoint(None, dirname=tmp_path), stopping])
    assert detector.fit(IMAGES, POINTS).history_["epoch"].max() == 2
    torch.testing.assert_close(torch.load(tmp_path / "params.pt"), detector.network_.state_dict(), check_stride=False)


def test_its_networks_are_prepared_once(detector, monkeypatch):
    expected = detector.predict(IMAGES[:1])[0]
    monkeypatch.delattr("nuclei_features.nn._runtime.fold_batch_norms")
    pd.testing.assert_frame_equal(detector.predict(IMAGES[:1])[0], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [[[5, 500]], *POINTS[1:]]}, r"outside image 0, .* such as \(5, 500\)"),
        ({"negatives": [[[-9, 5]]] * 8}, "negatives lie outside"),
        ({"points": POINTS[1:]}, "points has 7 entries, but there are 8 images"),
        ({"points": [[1, 2, 3]] * 8}, r"points\[0\] has shape"),
        ({"points": [[[1, np.nan]]] * 8}, "missing or infinite"),
        ({"points": [[]] * 8}, "0 mitoses"),
        ({"domains": SLIDES[1:]}, "domains has shape"),
        ({"domains": [None, *SLIDES[1:]]}, "row 0 of domains"),
        ({"images": IMAGES[0]}, r"\[image\]"),
        ({"images": [image[..., 0] for image in IMAGES]}, "image 0: .*colour image"),
        ({"mpp": 40}, "not the magnification"),
        ({"mpp": 4}, "too coarse"),
        ({"mpp": -1}, "positive"),
        ({"held_out": [True] * 8}, "other images have no mitosis"),
        ({"held_out": list(range(8))}, "True or False"),
    ],
)
def test_bad_input(quick, change, message):
    detector = clone(quick)
    with pytest.raises((ValueError, TypeError), match=message):
        detector.fit(**{"images": IMAGES, "points": POINTS} | change)
    with pytest.raises(NotFittedError):
        detector.predict(IMAGES)


def test_an_unknown_pixel_size_is_not_guessed():
    with pytest.raises(ValueError, match="image 0 states no pixel size"):
        nf.MitosisDetector().fit(IMAGES, POINTS)


def test_picture(detector):
    found = detector.predict(IMAGES[:2])
    figure = nf.plot.hits_and_misses(IMAGES[:2], [POINTS[0], [[1, 1]]], found)
    assert [label.get_text()[-1] for label in figure.axes[0].get_yticklabels()] == ["1", "1", "1"]
    assert nf.plot.hits_and_misses(IMAGES[:1], [[]], [found[0][:0]]).axes


def test_commands(detector, resnet_file, tmp_path, capsys):
    frames, annotations = map(str, make_mitosis_lab(tmp_path))
    saved, out = str(tmp_path / "d.safetensors"), tmp_path / "out"
    fit = ["mitosis", "fit", frames, annotations, "--out", saved, "--mpp", "0.45", "--set", f"backbone={resnet_file}"]
    assert main([*fit, "--set", "max_epochs=1", "--held-out", "slide=slide_1", "--only", "slide=slide_0,slide_1"]) == 0
    assert nf.load(saved).held_out_.tolist() == [False, True] * 2
    assert main([*fit, "--domains", "lab"]) == 1 and "no column 'lab'" in capsys.readouterr().err

    detector.save(saved)
    detect = ["mitosis", "detect", frames, "--detector", saved, "--out", str(out)]
    assert main(detect) == 1 and "states no pixel size" in capsys.readouterr().err
    (tmp_path / "frames" / "broken.png").write_text("no picture")
    assert main([*detect, "--mpp", "0.45"]) == 1 and "broken is left out" in capsys.readouterr().err
    counts = pd.read_csv(out / "mitoses.counts.csv", index_col="image")
    points = json.loads((out / "synthetic_0.midog.json").read_text())["points"]
    assert len(counts) == 8 and counts["mitoses"].sum() == pytest.approx(8, abs=1)
    assert sum(point["name"] == "mitotic figure" for point in points) == counts.loc["synthetic_0", "mitoses"]
    assert counts["hotspot_mitoses"].tolist() == counts["mitoses"].tolist() and (counts["hotspot_right"] == 128).all()
    assert len(json.loads((out / "synthetic_0.hotspot.geojson").read_text())["features"]) == 1

    for name in ("=1+1", "007", "=1+1", "007"):  # later runs add to the counts, or replace their own rows
        Image.fromarray(IMAGES[0]).save(tmp_path / f"{name}.png")
        assert main([*detect[:2], str(tmp_path / f"{name}.png"), *detect[3:], "--mpp", "0.45"]) == 0
    assert pd.read_csv(out / "mitoses.counts.csv")["image"].tolist() == [*counts.index, "'=1+1", "007"]
