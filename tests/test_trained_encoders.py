import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from nuclei_features.datasets import make_nuclei
from nuclei_features.datasets._synthetic import draw_image
from nuclei_features.nn import ResNet, shipped_network
from nuclei_features.views import batches
from nuclei_features.views.render import render
from nuclei_features.views.windows import Windows

KINDS = [nf.BTEncoder, nf.MoCoEncoder, nf.SupervisedEncoder]


class WithTeacher(nf.BTEncoder):
    def __init__(self, *, teacher=None, lr=0.01):
        super().__init__(lr=lr, width=2, max_epochs=1)
        self.teacher = teacher


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [33, 10])
def test_small_sets_train(kind, n, nuclei):
    def weights(lr):
        encoder = kind(context=False, batch_size=32, max_epochs=1, lr=lr, weight_decay=0, random_state=0)
        return encoder.fit(nuclei[:n], np.arange(n) % 2).network_.stem.weight

    assert not torch.allclose(weights(1e-9), weights(1e-2), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_one_nucleus_cannot_train(kind, nuclei):
    with pytest.raises(ValueError, match="at least 2"):
        kind().fit(nuclei[:1], ["a"])


def restained(seed, n_images):
    """Nuclei whose types show only in their pixels: all masks are one square, and each image has its own colours."""
    random, tables = np.random.default_rng(seed), []
    for _ in range(n_images):
        image, labels, types = draw_image(112, random)
        centres = nf.extract_nuclei(image, labels, kind="instances")[["y", "x"]].round().astype(int)
        squares = np.zeros_like(labels)
        for (_, i), (y, x) in centres.iterrows():
            squares[y - 7 : y + 8, x - 7 : x + 8] = i
        colours = (255 * (image / 255) ** np.exp(random.uniform(-0.6, 0.6, 3))).astype(np.uint8)
        tables.append(nf.extract_nuclei(colours, squares, types=types, mpp=0.5, kind="instances"))
    return pd.concat(tables)


def gain_from_training(encoder, columns):
    """In kNN accuracy on other images, over the same network with the weights that it starts from."""
    train, test, scores = restained(0, 12), restained(1, 16), []
    for own in (clone(encoder).set_params(lr=1e-12, max_epochs=3), encoder):
        own.set_output(transform="pandas").fit(train, train["type"])
        known, unknown = (own.transform(table).filter(regex=columns) for table in (train, test))
        scores.append(KNeighborsClassifier(15).fit(known, train["type"]).score(unknown, test["type"]))
    return scores[1] - scores[0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_close_up_learns(kind):
    encoder = kind(context=False, inject_size=False, max_epochs=60, batch_size=32, width=8, random_state=0)
    if kind is nf.BTEncoder:  # in small batches its result varies with the CPU's rounding
        encoder.set_params(max_epochs=160, batch_size=84, random_state=2)
    assert gain_from_training(encoder, r"_\d") > 0.05


def test_the_surroundings_learn(monkeypatch):
    monkeypatch.setattr("nuclei_features.encoders._patch_sample.SIDE", 64)
    encoder = nf.SupervisedEncoder(weights=None, max_epochs=16, batch_size=48, width=2, random_state=0)
    assert gain_from_training(encoder, "context") > 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_where_the_surroundings_start_and_whether_they_learn(kind, nuclei, resnet_file, monkeypatch):
    def change(weights, start):
        encoder = kind(weights=weights, max_epochs=1, batch_size=16, width=2).fit(nuclei[:32], np.arange(32) % 2)
        return (encoder.model_.surroundings.network.backbone.conv1.weight - start.conv1.weight).abs().max()

    imagenet, shipped = ResNet((2, 2, 2)), shipped_network().tissue.backbone
    before = shipped.conv1.weight.clone()
    monkeypatch.setattr("nuclei_features.encoders._context.pretrained_resnet", lambda *args: imagenet)
    assert 0 < change("imagenet", imagenet) < 0.01
    assert 0 < change("pathology", shipped) < 0.01 if kind is nf.SupervisedEncoder else not change("pathology", shipped)
    assert torch.equal(shipped.conv1.weight, before)


def test_without_pretrained_weights_none_are_read(nuclei, monkeypatch):
    monkeypatch.setattr("nuclei_features.encoders._context.pretrained_resnet", None)
    monkeypatch.setattr("nuclei_features.encoders._context.LEAST_ROWS", 20)
    encoder = nf.BTEncoder(weights=None, max_epochs=1, batch_size=16, width=2).fit(nuclei[:32])
    own, shipped = encoder.model_.surroundings.network.state_dict(), shipped_network().tissue.state_dict()
    assert not any(torch.allclose(own[name], shipped[name], atol=1e-3) for name in own if own[name].ndim > 1)
    np.testing.assert_allclose(encoder.transform(nuclei[3:4]), encoder.transform(nuclei)[3:4], atol=1e-5)


def test_context_in_pixels_sets_the_wide_view():
    nuclei = make_nuclei(1, size=140, mpp=0.25, random_state=0)
    usual, wide = (nf.BTEncoder(context=c, max_epochs=1, width=2, random_state=0).fit(nuclei) for c in (True, 400))
    assert (usual.context_, wide.context_) == (192, 400)
    assert np.abs(usual.transform(nuclei) - wide.transform(nuclei)).max() > 1e-3


def test_supervised_skips_missing_labels(nuclei):
    y = nuclei["type"].where(np.arange(len(nuclei)) % 3 > 0)
    encoder = nf.SupervisedEncoder(context=False, max_epochs=1, random_state=0)
    expected = encoder.fit(nuclei[y.notna()], y.dropna()).transform(nuclei)
    for labels in (y, y.astype("category"), y.astype("string"), y.tolist()):
        np.testing.assert_array_equal(encoder.fit(nuclei, labels).transform(nuclei), expected)


def test_a_diverging_loss_is_an_error_that_keeps_the_earlier_fit(nuclei):
    encoder = nf.BTEncoder(max_epochs=5, width=4).fit(nuclei)
    before = encoder.transform(nuclei)
    with pytest.raises(FloatingPointError, match="lower lr"):
        encoder.set_params(lr=1e30).fit(nuclei)
    np.testing.assert_array_equal(encoder.transform(nuclei), before)


def test_changing_parameters_does_not_change_a_fit(nuclei):
    encoder = nf.BTEncoder(max_epochs=1, width=4).fit(nuclei)
    before = encoder.transform(nuclei)
    encoder.set_params(recipe="paper", inject_size=False, context=False)
    np.testing.assert_array_equal(encoder.transform(nuclei), before)


def test_collapse_is_a_warning():
    with pytest.warns(UserWarning, match="collapsed"):
        nf.BTEncoder(max_epochs=1).fit(np.full((8, 16, 16, 3), 128, np.uint8))


def test_ctrl_c_is_not_swallowed(nuclei):
    def interrupt(encoder, progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nf.BTEncoder(max_epochs=8, width=4).fit(nuclei, monitor=interrupt)


def test_watching_and_a_generous_time_limit_change_nothing(nuclei):
    seen, encoder = [], nf.BTEncoder(max_epochs=8, width=4, random_state=0)
    expected = encoder.fit_transform(nuclei)
    encoder.set_params(max_time=1e4).fit(nuclei, monitor=lambda e, at: seen.append((at, len(e.transform(nuclei[:2])))))
    assert seen == [(0.25, 2), (0.5, 2), (0.75, 2)]
    np.testing.assert_array_equal(encoder.transform(nuclei), expected)


def test_max_time_ends_an_endless_fit(nuclei):
    assert (
        10 <= len(nf.BTEncoder(max_epochs=10**7, max_time=2, width=2, batch_size=4).fit(nuclei[:20]).history_) < 10**4
    )


def test_a_subclass_can_add_a_parameter(nuclei):
    encoder = clone(WithTeacher(teacher="hers", lr=0.02))
    assert encoder.get_params() == {"teacher": "hers", "lr": 0.02}
    copy = pickle.loads(pickle.dumps(encoder.fit(nuclei[:8])))
    np.testing.assert_array_equal(copy.transform(nuclei[:3]), encoder.transform(nuclei[:3]))
    assert copy.teacher == "hers" and copy.width == 2


def test_memory_for_training_is_bounded_by_bytes(nuclei, monkeypatch):
    monkeypatch.setattr("nuclei_features.encoders._sample.BYTES_A_NUCLEUS", 10)
    made, blank = [], Windows.blank
    monkeypatch.setattr(Windows, "blank", lambda *args: made.append(blank(*args)) or made[-1])
    nf.BTEncoder(max_epochs=1, width=2).fit(nuclei)
    assert len(made[0]) < len(nuclei) and made[0].patches.nbytes == pytest.approx(2e5, rel=0.2)


def test_a_crowded_tile_is_cut_in_pieces_with_the_same_result(nuclei, monkeypatch):
    encoder, sizes = nf.BTEncoder(max_epochs=1, width=2, random_state=0), []
    expected = encoder.fit_transform(nuclei)
    monkeypatch.setattr(batches, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(batches, "render", lambda own, rows: sizes.append(len(own)) or render(own, rows))
    np.testing.assert_allclose(encoder.fit_transform(nuclei), expected, atol=1e-5)
    assert max(sizes) < 20


@pytest.mark.parametrize(
    "setting",
    [
        {"depth": 0},
        {"batch_size": 1},
        {"lr": 0},
        {"max_time": -1},
        {"recipe": "x"},
        {"device": "abacus"},
        {"context": -5},
        {"weights": "imagenet21k"},
    ],
)
def test_bad_settings_are_named(setting, nuclei):
    with pytest.raises(ValueError, match=next(iter(setting))):
        nf.BTEncoder(**setting).fit(nuclei)


def test_the_median_pixel_size_is_by_nucleus(image, squares):
    tables = [nf.extract_nuclei(image, squares, mpp=mpp) for mpp in (0.25, 0.5, 1)]
    assert nf.ManualEncoder().fit(pd.concat([tables[0][:1], tables[1][:1], tables[2]])).mpp_ == 1


def test_paper_encoders(nuclei):
    encoders = nf.paper_encoders(max_epochs=1)
    assert len(encoders) == 15
    for name in ("Manual", "Supervised + SD-CL + size", "BT + size", "MoCo + SD-CL"):
        features = encoders[name].fit_transform(nuclei[:30], nuclei["type"][:30])
        assert features.shape[1] == 128 or (name == "Manual" and features.shape[1] < 68)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("kind", KINDS)
def test_cuda_fit_moves_to_the_cpu(kind, nuclei):
    encoder = kind(sdcl=True, max_epochs=2).fit(nuclei, nuclei["type"])
    np.testing.assert_allclose(encoder.transform(nuclei), encoder.set_params(device="cpu").transform(nuclei), atol=1e-4)
