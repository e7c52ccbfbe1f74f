"""Networks in 8 bits: near to their float forms, and the same on any CPU."""

import os
import platform
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import nuclei_features as nf
from nuclei_features._identity import identity
from nuclei_features.datasets._synthetic import draw_image
from nuclei_features.detection import finder_identity
from nuclei_features.nn import (
    ResNet,
    Runtime,
    SResNet,
    _int8,
    as_batch,
    as_bytes,
    calibrated,
    seeded,
    shipped_calibration,
    shipped_network,
)
from nuclei_features.nn._calibration import Coding
from nuclei_features.nn._int8 import GRAIN, Int8Convolution
from nuclei_features.nn._quantised import _max_pooled

CPU = Runtime.on("cpu")
with_kernels = pytest.mark.skipif(not CPU.has_int8, reason="this torch has no 8-bit kernels for this CPU")


@pytest.fixture(scope="module")
def pixels():
    return draw_image(96, np.random.default_rng(0))[0][None]


def random_bytes(*shape, seed=0):
    return as_bytes(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the kernels are for x86")
def test_this_torch_has_the_kernels():
    assert CPU.has_int8


@with_kernels
@pytest.mark.parametrize("seed", range(24))
def test_a_convolution_is_its_definition_in_whole_numbers(seed):
    random = np.random.default_rng(seed)
    inputs, outputs = random.choice([1, 3, 16, 40, 64], 2).tolist()
    size, stride, zero = int(random.choice([1, 3, 7])), int(random.choice([1, 2])), int(random.choice([0, 114]))
    with seeded(seed):
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    layer = Int8Convolution(convolution, torch.zeros(inputs), Coding(0.02, zero), Coding(0.03, 90), Coding(0.01, 128))
    x = random_bytes(*random.choice([1, 2, 13], 3), inputs, seed=seed)

    sums = functional.conv2d(x.long() - zero, layer.weight.long(), None, stride, size // 2)
    addend = random_bytes(*sums.permute(0, 2, 3, 1).shape)
    factors, bias = ((values / GRAIN).long()[:, None, None] for values in (layer.factors, layer.bias))
    for own, added in ((None, 0), (addend, int(layer.share / GRAIN) * addend.long())):
        expected = (GRAIN * (sums * factors + bias + added).double()).round().clamp(0, 255).byte()
        assert torch.equal(layer.in_floats(x, own), expected) and torch.equal(layer.by_kernel(x, own), expected)
    assert layer.weight.abs().max() <= 64


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 5), (8, 8), (7, 4)])
def test_pooling_is_torchs(height, width):
    x = random_bytes(2, height, width, 3)
    assert torch.equal(_max_pooled(x), functional.max_pool2d(x.float(), 3, 2, 1).byte())


def test_the_shipped_network_stays_near_its_float_form(pixels):
    """Which also fails if the weights have changed and their calibration has not."""
    points = torch.zeros(20, dtype=torch.long), torch.linspace(20, 76, 40).view(2, 20).T
    exact, fast = shipped_network(), CPU.prepared(shipped_network(), shipped_calibration())
    (maps, stages), (fast_maps, fast_stages) = (CPU.infer(network, as_bytes(pixels)) for network in (exact, fast))
    assert relative_error(fast_maps, maps) < 0.05
    assert all(relative_error(a.values(), b) < 0.1 for a, b in zip(fast_stages, stages, strict=True))
    encodings = (CPU.infer(network.tissue, as_bytes(pixels), *points) for network in (fast, exact))
    assert relative_error(*encodings) < 0.1


@pytest.mark.parametrize("bottleneck", [False, True])
def test_any_network_around_a_resnet_can_be_calibrated(pixels, bottleneck):
    with seeded(0):
        network = nn.Sequential(ResNet((2, 1), bottleneck)).eval()
    images = as_batch(pixels[:, :51, :70])
    fast = CPU.prepared(network, calibrated(network, [images, 1 - images]))
    assert all(
        0 < relative_error(*pair) < 0.05
        for pair in zip(CPU.infer(fast, images), CPU.infer(network, images), strict=True)
    )


@pytest.mark.parametrize("sdcl", [False, True])
def test_a_close_up_stays_near_its_float_form_in_any_batch(sdcl):
    with seeded(0):
        network = SResNet(1, width=8, in_channels=4, sdcl=sdcl, inject_size=True, stride=2).eval()
    views = {"x": random_bytes(9, 32, 32, 4).contiguous() / 255, "sizes": torch.linspace(8, 40, 18).view(9, 2)}
    fast = CPU.prepared(network, calibrated(network, [views]))
    found = CPU.infer(fast, **views)
    assert 0 < relative_error(found, CPU.infer(network, **views)) < 0.02
    torch.testing.assert_close(CPU.infer(fast, **{name: x[4:5] for name, x in views.items()}), found[4:5])


ELSEWHERE = """
import sys, numpy as np
from nuclei_features.nn import Runtime, as_bytes, shipped_calibration, shipped_network
cpu = Runtime.on("cpu")
assert cpu.has_int8
network = cpu.prepared(shipped_network(), shipped_calibration())
np.save(sys.argv[1], cpu.infer(network, as_bytes(np.load(sys.argv[1])))[0].numpy())
"""


@with_kernels
def test_a_cpu_without_vnni_and_one_without_kernels_give_the_same_maps(pixels, tmp_path, monkeypatch):
    pixels = np.hstack([pixels, np.random.default_rng(0).choice(np.uint8([0, 255]), pixels.shape)])
    network = CPU.prepared(shipped_network(), shipped_calibration())
    expected = CPU.infer(network, as_bytes(pixels))[0]
    np.save(tmp_path / "a.npy", pixels)
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", ELSEWHERE, tmp_path / "a.npy"], env=older, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), expected)
    monkeypatch.setattr(_int8, "has_int8_kernels", lambda: False)
    assert torch.equal(Runtime.on("cpu", "bfloat16").infer(network, as_bytes(pixels))[0], expected)


@pytest.mark.parametrize("encoder", [nf.PretrainedEncoder(), nf.SupervisedEncoder(max_epochs=1, random_state=0)])
def test_precision_is_settled_in_the_fit(encoder, tmp_path, monkeypatch):
    nuclei = nf.datasets.make_nuclei(1, size=96, mpp=0.5, random_state=0)
    fits = []
    for has_int8 in (True, False):
        monkeypatch.setattr(Runtime, "has_int8", has_int8)
        fits.append((encoder.fit_transform(nuclei, nuclei["type"]), identity(encoder), finder_identity()))
        encoder.save(tmp_path / str(has_int8))
    (in_bytes, *names), (in_floats, *other_names) = fits
    assert not set(names) & set(other_names)
    assert 0 < np.linalg.norm(in_bytes - in_floats, axis=1).mean() < 0.15

    monkeypatch.setattr(Runtime, "has_int8", True)
    np.testing.assert_allclose(nf.load(tmp_path / "False").transform(nuclei), in_floats, atol=1e-5)
    monkeypatch.setattr(_int8, "has_int8_kernels", lambda: False)
    np.testing.assert_allclose(nf.load(tmp_path / "True").transform(nuclei), in_bytes, atol=1e-5)


def test_the_rules_of_rounding_are_those_that_saved_models_rely_on():
    """A saved model holds floats and a calibration, so a change of these rules would change its features."""
    convolution = nn.Conv2d(1, 1, (1, 4)).requires_grad_(False)
    convolution.weight[:] = torch.tensor([63.9, 10.4, 10.3, -5.8]) / 128
    convolution.bias[:] = 0.5
    layer = Int8Convolution(convolution, torch.tensor([10.0]), Coding(0.5), Coding(0.25, 3), Coding(0.1, 20))
    assert layer.weight.flatten().tolist() == [64, 11, 10, -6] and layer.factors.tolist() == [1 / 64]
    assert layer.share == round(0.4 / GRAIN) * GRAIN and GRAIN == 2**-14
    # The bias in steps, the output's zero, the 0.2 that the weights' sum gained, and the addend's zero.
    assert layer.bias.item() == pytest.approx(2 + 3 - 0.2 / 64 * 20 - 0.4 * 20, abs=1e-3)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_tiles_share_torchs_threads_and_give_them_back(two_threads):
    together, later = threading.Barrier(2, timeout=60), []

    def work(item):
        together.wait()
        return item, torch.get_num_threads()

    assert list(CPU.map(work, range(20))) == [(item, 1) for item in range(20)]
    assert list(CPU.map(lambda _: torch.get_num_threads(), [0])) == [2] and not list(CPU.map(work, []))
    with pytest.raises(ZeroDivisionError):
        list(CPU.map(lambda item: 1 / item, range(50)))
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert later == [2] and torch.get_num_threads() == 2


def test_threads_change_no_result(two_threads):
    random = np.random.default_rng(0)
    images = [draw_image(side, random)[0] for side in (80, 96, 64)]
    images.insert(1, np.full((70, 70, 3), 255, np.uint8))
    nuclei = nf.find_nuclei(images, mpp=0.5)
    encoder = nf.BTEncoder(max_epochs=1, width=4, random_state=0).fit(nuclei)
    features = encoder.transform(nuclei)
    torch.set_num_threads(1)
    assert nf.find_nuclei(images, mpp=0.5)[["x", "y"]].equals(nuclei[["x", "y"]])
    np.testing.assert_allclose(encoder.transform(nuclei), features, atol=1e-5)
