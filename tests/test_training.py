import copy
import itertools
import json
import math
import pickle
import signal

import numpy as np
import pytest
import torch
from sklearn.base import clone
from skorch.callbacks import Callback, Checkpoint, EarlyStopping, GradientNormClipping, LRScheduler
from torch import nn

import nuclei_features as nf
from nuclei_features.nn import Runtime, seeded
from nuclei_features.training import Optimisation, Schedule, train

KINDS = [nf.BTEncoder, nf.MoCoEncoder, nf.SupervisedEncoder]
QUICK = {"batch_size": 8, "width": 2, "context": False, "random_state": 0, "verbose": False}
X = torch.tensor(np.random.default_rng(0).normal(size=(48, 3))).float()


def linear():
    with seeded(0):
        return nn.Linear(3, 4)


def run(module, size, schedule, **options):
    batches = itertools.cycle(({"input": part}, torch.ones(size, 4)) for part in X.split(size))
    optimisation = Optimisation(lr=0.01, weight_decay=0.1, **options)
    return train(module, nn.MSELoss(), batches, schedule, optimisation, Runtime.on("cpu")).history


def test_it_equals_a_plain_loop():
    ours, plain = linear(), linear()
    history, losses = run(ours, 12, Schedule(4, epoch=2, one_cycle=False)), []
    optimizer = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1)
    for part in X.split(12):
        optimizer.zero_grad()
        losses.append((plain(part) - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    np.testing.assert_allclose(history["loss"], torch.stack(losses).detach(), rtol=1e-5)
    np.testing.assert_allclose(history["train_loss"], history.groupby("epoch")["loss"].transform("mean"))


def test_accumulated_batches_equal_one_large_batch():
    whole, parts, clipping = linear(), linear(), [GradientNormClipping(0.5)]
    first = run(whole, 12, Schedule(4, epoch=3), callbacks=clipping)
    second = run(parts, 4, Schedule(4, epoch=3), callbacks=clipping, accumulate=3)
    torch.testing.assert_close(whole.state_dict(), parts.state_dict())
    np.testing.assert_allclose(first[["step", "epoch", "loss"]], second[["step", "epoch", "loss"]], rtol=1e-5)


@pytest.mark.parametrize(("epoch", "n_epochs"), [(1, 3), (2.5, 4), (10 / 3, 6), (1.1, 10)])
def test_max_epochs_are_skorchs_epochs(epoch, n_epochs):
    history = run(linear(), 4, Schedule(math.ceil(epoch * n_epochs), epoch=epoch))
    assert history["epoch"].unique().tolist() == list(range(1, n_epochs + 1))


@pytest.mark.parametrize("kind", KINDS)
def test_drawing_ahead_on_a_thread_changes_no_result(kind, nuclei, monkeypatch):
    def features(has_cores):
        monkeypatch.setattr("nuclei_features.training._loop._has_cores_to_spare", lambda runtime: has_cores)
        return kind(max_epochs=3, **QUICK).fit_transform(nuclei[:16], [0, 1] * 8, domains=[0] * 8 + [1] * 8)

    np.testing.assert_array_equal(features(True), features(False))


def test_a_loss_is_taken_in_float32_whatever_the_network_runs_in():
    seen, criterion = [], nn.MSELoss()
    criterion.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].dtype))
    batches = itertools.repeat(({"input": X}, torch.ones(len(X), 4)))
    train(linear(), criterion, batches, Schedule(1), Optimisation(0.01, 0), Runtime.on("cpu", "bfloat16"))
    assert seen == [torch.float32]


def test_some_weights_can_learn_more_slowly():
    before, after = linear(), linear()
    run(after, 12, Schedule(1, one_cycle=False), lr_factors={"b*": 0.1})
    steps = [(new - old).abs().mean().item() for new, old in zip(after.parameters(), before.parameters(), strict=True)]
    assert steps == pytest.approx([0.01, 0.001], rel=0.06)


def test_a_users_scheduler_sets_the_learning_rate():
    halving = LRScheduler("StepLR", step_size=1, gamma=0.5)
    assert run(linear(), 4, Schedule(3, epoch=1), callbacks=[halving])["event_lr"].tolist() == [0.01, 0.005, 0.0025]


@pytest.mark.parametrize("kind", KINDS)
def test_early_stopping(kind, nuclei, tmp_path):
    stopping = EarlyStopping(monitor="train_loss", patience=2, threshold=1e6, threshold_mode="abs")
    encoder = clone(kind(max_epochs=50, callbacks=[stopping], **QUICK)).fit(nuclei[:16], [0, 1] * 8)
    assert encoder.history_["epoch"].tolist() == [1, 1, 2, 2, 3, 3]
    encoder.save(tmp_path / "file")
    for other in (nf.load(tmp_path / "file"), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_array_equal(other.transform(nuclei[:3]), encoder.transform(nuclei[:3]))
        assert other.history_.equals(encoder.history_)


@pytest.mark.parametrize("domains", [None, [0, 1] * 8])
def test_a_checkpoint_brings_back_the_best_epoch(domains, nuclei, tmp_path):
    class SecondIsBest(Callback):
        def on_epoch_end(self, net, **kwargs):
            net.history.record("best", len(net.history) <= 2)
            weights.append(copy.deepcopy(next(net.module_.parameters())))

    weights, checkpoint = [], Checkpoint("best", dirname=tmp_path, load_best=True)
    encoder = nf.BTEncoder(max_epochs=4, callbacks=[SecondIsBest(), checkpoint], **QUICK)
    encoder.fit(nuclei[:16], domains=domains)
    assert [torch.equal(encoder.network_.stem.weight, own) for own in weights] == [False, True, False, False]
    assert len(json.loads((tmp_path / "history.json").read_text())) == encoder.history_["epoch"].max() == 2


def test_a_checkpoint_can_pickle_the_net(tmp_path):
    module = linear()
    run(module, 4, Schedule(2), callbacks=[Checkpoint(None, f_pickle="net.pickle", dirname=tmp_path)])
    torch.testing.assert_close(pickle.loads((tmp_path / "net.pickle").read_bytes()).module_.weight, module.weight)


@pytest.mark.parametrize("callback", [EarlyStopping(), ("named", Checkpoint())])
def test_watching_a_validation_loss_is_refused_at_once(callback, nuclei):
    with pytest.raises(ValueError, match="give it monitor='train_loss"):
        nf.BTEncoder(callbacks=[callback]).fit(nuclei)


@pytest.mark.parametrize("hook", ["on_batch_end", "on_epoch_end"])
def test_ctrl_c_is_not_taken_for_early_stopping(hook):
    pressing = type("Pressing", (Callback,), {hook: lambda *args, **kwargs: signal.raise_signal(signal.SIGINT)})
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(linear(), 4, Schedule(4, epoch=2), callbacks=[pressing()])
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.fixture
def walk(monkeypatch):
    """Runs a schedule on a clock of its own, and gives each step's factor on the learning rate and the time taken."""
    clock = [0.0]
    monkeypatch.setattr("nuclei_features.training._schedule.time.monotonic", lambda: clock[0])

    def walk(schedule, reading=0, first_step=1):
        clock[0], factors = reading, []
        schedule.start()
        while schedule.progress < 1:
            clock[0] += 1 if factors else first_step
            factors.append(schedule.lr_factor)
            schedule.advance()
        return factors, clock[0]

    return walk


def test_the_schedule_is_compressed_to_the_deadline(walk):
    factors, seconds = walk(Schedule(10_000, deadline=100))
    assert 98 <= seconds <= 100 and max(factors) > 0.95 and factors[-1] < 0.01
    assert walk(Schedule(10_000, deadline=100, share=0.5), reading=20)[1] == pytest.approx(60, abs=1)


def test_a_deadline_never_leaves_a_network_untrained(walk):
    for reading, message in ((101, "max_time ran out 1 s before"), (95, "max_time left 5 s")):
        with pytest.raises(ValueError, match=message):
            walk(Schedule(500, deadline=100), reading)
    assert len(walk(Schedule(500, deadline=100), first_step=200)[0]) == 10
    assert len(walk(Schedule(500, deadline=100), reading=92)[0]) == 10
    assert len(walk(Schedule(4, deadline=100), reading=95)[0]) == 4


def test_max_time_that_reading_uses_up_is_an_error(nuclei):
    with pytest.raises(ValueError, match="raise max_time"):
        nf.BTEncoder(max_time=1e-4).fit(nuclei)
