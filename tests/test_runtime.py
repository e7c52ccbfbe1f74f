import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from nuclei_features.nn import Runtime, SResNet, laid_out, seeded
from nuclei_features.nn._layout import layout_on

CPU = Runtime.on("cpu")


@pytest.fixture
def network():
    with seeded(0):
        return SResNet(1, width=4).eval()


@pytest.fixture
def views():
    return torch.rand(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def test_a_network_is_prepared_once_until_its_weights_change(network, views):
    prepared = CPU.prepared(network)
    assert CPU.prepared(network) is prepared
    with torch.no_grad():
        network.stem.weight.neg_()
        torch.testing.assert_close(CPU.infer(CPU.prepared(network), views), network(views))
    assert CPU.prepared(network.train()) is not CPU.prepared(network)


def test_precision_is_the_runtimes_own(network, views):
    expected = CPU.infer(network, views)
    with torch.autocast("cpu"):
        assert torch.equal(CPU.infer(network, views), expected)
    rough = Runtime.on("cpu", "bfloat16").infer(network, views)
    assert rough.dtype == torch.bfloat16
    torch.testing.assert_close(rough.float(), expected, atol=0.01, rtol=0.05)


SWITCHES = """
import torch
from nuclei_features.nn._runtime import _full_float32
b = torch.backends
leaves = lambda: [own.fp32_precision for own in (b.cudnn.conv, b.cuda.matmul, b.mkldnn.conv, b.mkldnn.matmul)]
def state():
    '''Also how each switch follows the widest one.'''
    now, seen = b.fp32_precision, [leaves(), b.cudnn.deterministic, b.cudnn.benchmark]
    b.fp32_precision = "ieee"; seen.append(leaves()); b.fp32_precision = now
    return now, seen
b.cudnn.deterministic = True
for setting in ("pass", "b.fp32_precision = 'tf32'", "b.fp32_precision = 'none'; b.cudnn.conv.fp32_precision = 'tf32'",
                "torch.set_float32_matmul_precision('medium')"):
    exec(setting)
    before = state()
    with _full_float32.held(torch.device("cuda")):
        with _full_float32.held(torch.device("cpu")):
            assert set(leaves()) == {"ieee"} and b.cudnn.deterministic, setting
        assert set(leaves()) == {"ieee"}, setting
    assert state() == before, setting
"""


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this torch has only the older switches")
def test_inference_is_in_full_float32_and_leaves_the_users_settings():
    """In a process of its own, as some of these settings cannot be undone. Nor can it write a cache."""
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": f"{os.devnull}/cache"}
    ran = subprocess.run([sys.executable, "-c", SWITCHES], env=os.environ | nowhere, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_nothing_is_channels_last_on_mps(views, monkeypatch):
    assert not laid_out(views).is_contiguous() and not CPU.place(nn.Conv2d(3, 4, 3)).weight.is_contiguous()
    assert layout_on(torch.device("mps")) == torch.contiguous_format
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    assert Runtime(torch.device("mps")).put(laid_out(views)).is_contiguous()


@pytest.mark.parametrize("device", ["abacus", "cuda", "mps"])
def test_a_missing_device_is_named(device, monkeypatch):
    for backend in (torch.cuda, torch.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    with pytest.raises(ValueError, match=f"device is '{device}'"):
        Runtime.on(device)
