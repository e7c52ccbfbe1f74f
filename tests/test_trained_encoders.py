import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nuclei_features as nf
from nuclei_features.datasets import make_nuclei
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
        encoder = kind(batch_size=32, max_epochs=1, lr=lr, weight_decay=0, random_state=0)
        return encoder.fit(nuclei[:n], np.arange(n) % 2).network_.stem.weight

    assert not torch.allclose(weights(1e-9), weights(1e-2), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_one_nucleus_cannot_train(kind, nuclei):
    with pytest.raises(ValueError, match="at least 2"):
        kind().fit(nuclei[:1], ["a"])


@pytest.mark.parametrize("kind", KINDS)
def test_the_network_learns(kind, nuclei):
    encoder, test = (kind(max_epochs=30, batch_size=32, width=8, random_state=0), make_nuclei(3, random_state=1))
    model = make_pipeline(encoder, KNeighborsClassifier(5)).fit(nuclei, nuclei["type"])
    assert model.score(test, test["type"]) > 0.85
    losses = encoder.history_["loss"]
    assert losses[-10:].mean() < losses[:20].mean() or kind is nf.MoCoEncoder  # whose queue is still filling


def test_supervised_skips_missing_labels(nuclei):
    y = nuclei["type"].where(np.arange(len(nuclei)) % 3 > 0)
    encoder = nf.SupervisedEncoder(max_epochs=1, random_state=0)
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
    monkeypatch.setattr("nuclei_features.encoders._sample.BYTES_A_NUCLEUS", 20)
    made, blank = [], Windows.blank
    monkeypatch.setattr(Windows, "blank", lambda *args: made.append(blank(*args)) or made[-1])
    nf.BTEncoder(max_epochs=1, width=2).fit(nuclei)
    assert len(made[0]) < len(nuclei) and made[0].patches.nbytes + made[0].context.nbytes == pytest.approx(4e5, rel=0.2)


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
