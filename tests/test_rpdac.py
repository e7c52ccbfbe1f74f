from itertools import pairwise, repeat

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch import nn

from nuclei_features._domains import balanced_rows, encode_domains
from nuclei_features.nn import RPDAC, Runtime, seeded
from nuclei_features.training import Adaptation, Optimisation, Schedule, train
from nuclei_features.views.colour import STAINS
from nuclei_features.views.stains import DomainStains, mean_stains


@pytest.fixture
def case():
    with seeded(0):
        classifier = RPDAC(14, [3, 2])
        for prototypes in classifier.prototypes:
            assert torch.equal(prototypes, 0.1 * torch.eye(len(prototypes)))
            prototypes.data += torch.rand_like(prototypes)
        maps = [torch.randn(5, c, side, side, requires_grad=True) for c, side in ((2, 8), (4, 4), (8, 2))]
    return classifier, maps, torch.tensor([[0, 1], [2, 0], [1, 1], [2, 1], [0, 0]])


def test_losses_equal_the_papers_equations(case):
    classifier, maps, domains = case
    first = second = 0
    for k, (positions, p) in enumerate(zip(classifier(maps), classifier.prototypes, strict=True)):
        assert positions.shape == (5, len(p)) and (positions >= 0).all()
        for z, own in zip(positions, domains[:, k], strict=True):
            first += (0.9 * torch.dist(z, p[own]) ** 2 + 0.1 * torch.dist(p[own], torch.eye(len(p))[own]) ** 2) / 5
            second += sum(torch.dist(z, other) ** 2 for other in p) / len(p) / 5
    torch.testing.assert_close(classifier.classifier_loss(maps, domains), first)
    torch.testing.assert_close(classifier.confusion_loss(maps), second)


def test_each_loss_reaches_only_its_own_side(case):
    classifier, maps, domains = case
    classifier.confusion_loss(maps).backward()
    assert all(m.grad.any() for m in maps) and all(w.grad is None for w in classifier.parameters())
    maps = [m.detach().requires_grad_() for m in maps]
    classifier.classifier_loss(maps, domains).backward()
    assert all(m.grad is None for m in maps) and all(w.grad.any() for w in classifier.parameters())


def test_prototypes_of_domains_that_look_the_same_end_up_together():
    with seeded(0):
        classifier, domains = RPDAC(2, [3]), torch.arange(60)[:, None] % 3
        optimizer = torch.optim.Adam(classifier.parameters(), 0.01)
        for _ in range(150):
            optimizer.zero_grad()
            classifier.classifier_loss(torch.randn(60, 2) + 8 * (domains == 2), domains).backward()
            optimizer.step()
    gaps = torch.cdist(classifier.prototypes[0], classifier.prototypes[0])
    assert gaps[0, 1] < 0.25 and gaps[0, 2] > 0.8


def test_each_step_changes_only_its_own_weights():
    class Watching(Callback):
        def note(self, net, **kwargs):
            parts = network, net.module_.classifier
            states.append([torch.cat([own.flatten() for own in part.state_dict().values()]) for part in parts])

        on_batch_begin = on_batch_end = note

    def show(rows):
        watching.note(watching.net)
        return {"input": x[rows]}

    with seeded(0):
        network, x = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), torch.randn(8, 3)
    states, watching, batches = [], Watching(), repeat(({"input": x}, torch.ones(8, 4)))
    watching.on_train_begin = lambda net, **kwargs: setattr(watching, "net", net)
    adaptation = Adaptation(network, network, 4, np.arange(8)[:, None] % 2, show, 8, 1.0, np.random.default_rng(0))
    settings = Schedule(3), Optimisation(0.01, 0.1), Runtime.on("cpu")
    train(network, nn.MSELoss(), batches, *settings, adaptation=adaptation, hooks=[watching])
    changed = [[not torch.equal(a, b) for a, b in zip(*pair, strict=True)] for pair in pairwise(states)]
    assert changed[::3] == [[True, False]] * 3 and changed[1::3] == [[False, True]] * 3


def test_training_with_it_hides_the_domain_and_keeps_the_task():
    """The first input is to be copied, and the second tells the domain, which the task neither needs nor forbids."""

    def trained(weight):
        with seeded(0):
            model = nn.Sequential(nn.Linear(2, 4), nn.Linear(4, 1))
        random = np.random.default_rng(0)
        adaptation = Adaptation(model, model[0], 4, domains, lambda rows: {"input": x[rows]}, 32, weight, random)
        # A network that learns much faster than the classifier would only lead it astray.
        settings = Schedule(250, one_cycle=False), Optimisation(0.003, 0), Runtime.on("cpu")
        train(model, nn.MSELoss(), repeat(({"input": x}, x[:, :1])), *settings, adaptation=adaptation)
        task, domain = model[0].weight.norm(dim=0).tolist()
        return domain / task, nn.MSELoss()(model(x), x[:, :1]).item()

    domains = np.arange(64)[:, None] % 2
    x = torch.tensor(np.c_[np.random.default_rng(0).normal(size=64), 2 * domains - 1]).float()
    (plain, _), (adapted, error) = trained(0), trained(3)
    assert adapted < 0.5 * plain and error < 0.02


def test_domains_are_numbered_and_drawn_evenly():
    codes = encode_domains([["a", "x", 1]] * 97 + [["b", "x", 1], ["b", "x", "1"], ["a", "x", 1]], 100, "rows")
    assert codes.shape == (100, 2) and codes[97:].tolist() == [[1, 0], [1, 1], [0, 0]]
    counts = np.bincount(next(balanced_rows(codes, 3000, np.random.default_rng(0))))
    assert counts[97:99] == pytest.approx(1000, abs=90)


def test_stain_factors_spread_each_domain_over_all():
    amounts = np.array([[0.4, 0.3, 0.05], [0.8, 0.2, 0.05], [0.5, 0.6, 0.05], [0.45, 0.35, 0.05], [0.5, 0.3, 0.05]])
    pixels = [np.vstack([255 * np.exp(-STAINS @ amount), [255] * 3]) for amount in amounts]
    np.testing.assert_allclose([mean_stains(own) for own in pixels], amounts)
    stains, random = DomainStains(amounts, np.arange(5)), np.random.default_rng(0)
    reached = np.array([amounts[d] * stains.draw(np.full(4000, d), random) for d in range(5)])
    np.testing.assert_allclose(reached.min(axis=1), [amounts.min(axis=0)] * 5, atol=0.02)
    np.testing.assert_allclose(reached.max(axis=1), [amounts.max(axis=0)] * 5, atol=0.02)
    assert np.ptp(reached.mean(axis=1), axis=0).max() < 0.01


def test_beta_shapes_are_recovered():
    amounts = 0.5 + np.vstack([np.random.default_rng(0).beta(2, 4, (3000, 3)), [0, 0, 0], [1, 1, 1]])
    np.testing.assert_allclose(DomainStains(amounts, np.arange(3002)).shapes, [[2] * 3, [4] * 3], rtol=0.1)
