import copy
import json
import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional

from nuclei_features.nn import (
    BarlowTwinsLoss,
    MoCoLoss,
    ResNet,
    ScaleDependentConv2d,
    ScaleDependentConv3d,
    SResNet,
    pretrained_resnet,
    shipped_network,
)
from nuclei_features.nn._blocks import fold_batch_norms
from nuclei_features.nn._sdcl import gathered_convolution


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def literal_sdcl(layer, x, sizes):
    convolve, pool = (
        (functional.conv2d, functional.max_pool2d) if x.ndim == 4 else (functional.conv3d, functional.max_pool3d)
    )
    outputs = []
    for sample, size in zip(x, sizes.tolist(), strict=True):
        large = functional.interpolate(sample[None], scale_factor=3)
        dilation = [max(int(length // a), 1) for length, a in zip(large.shape[2:], size, strict=True)]
        padding = [d * (layer.kernel_size // 2) for d in dilation]
        outputs.append(pool(convolve(large, layer.weight, layer.bias, padding=padding, dilation=dilation), 3))
    return torch.cat(outputs)[(..., *[slice(None, None, layer.stride)] * (x.ndim - 2))]


@pytest.mark.parametrize("path", ["fused", "gathered"])
@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((32, 32), 3, 1),
        ((32, 32), 5, 1),
        ((32, 32), 3, 2),
        ((9, 14), 3, 1),
        ((7, 5), 5, 3),
        ((6, 6), 1, 1),
        ((5, 6, 7), 3, 1),
        ((4, 5, 4), 3, 2),
    ],
)
def test_sdcl_equals_its_definition(shape, size, stride, path):
    layer = (ScaleDependentConv2d if len(shape) == 2 else ScaleDependentConv3d)(3, 5, size, stride=stride)
    x = torch.randn(8, 3, *shape, requires_grad=True)
    sizes = torch.rand(8, len(shape)) * 1.5 * shape[0] + 2
    sizes[0], sizes[1], sizes[2] = 1, 500, torch.tensor(shape)
    if path == "fused":
        found = layer(x, sizes)
    else:
        found = gathered_convolution(x, layer.weight, layer.bias, layer.offsets(x, sizes), stride)
    expected, grad = literal_sdcl(layer, x, sizes), torch.randn_like(found)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    for ours, theirs in zip(
        *(torch.autograd.grad(y, [x, layer.weight, layer.bias], grad) for y in (found, expected)), strict=True
    ):
        torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=1e-4)


def test_sdcl_is_the_same_on_any_number_of_threads():
    layer, x, sizes = ScaleDependentConv2d(3, 4, 3), torch.randn(6, 3, 16, 16), torch.rand(6, 2) * 30 + 1
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            out = layer(x, sizes)
            found.append([out, *torch.autograd.grad(out.square().sum(), layer.weight)])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *found))


def test_sdcl_edge_cases():
    layer, x = ScaleDependentConv2d(1, 2, 3), torch.randn(2, 1, 8, 8)
    assert layer(x[:0], torch.ones(0, 2)).shape == (0, 2, 8, 8)
    x[0, 0, 4, 4] = torch.nan
    sizes = torch.tensor([[5, 11], [7, 7]])
    assert torch.equal(layer(x, sizes).isnan(), literal_sdcl(layer, x, sizes).isnan())
    with pytest.raises(ValueError, match="positive"):
        layer(x, torch.zeros(2, 2))
    with pytest.raises(ValueError, match=r"\(2, 2\)"):
        layer(x, torch.ones(3, 2))


def test_sresnet_defaults_are_the_papers():
    network = SResNet()
    assert [len(stage) for stage in network.stages] == [3, 4, 3]
    assert network.stages(torch.zeros(1, 32, 32, 32)).shape == (1, 128, 8, 8)
    assert network(torch.rand(2, 3, 32, 32)).shape == (2, 128)


@pytest.mark.parametrize("option", ["sdcl", "inject_size", "context"])
def test_sresnet_uses_what_it_is_given(option):
    network, x, sizes = (SResNet(1, width=4, **{option: True}).eval(), torch.rand(2, 3, 32, 32), torch.full((2, 2), 10))
    assert not torch.allclose(network(x, sizes, x), network(x, 3 * sizes, 1 - x))
    with pytest.raises(ValueError, match="is None"):
        network(x)


def test_folding_keeps_the_output():
    x = torch.rand(4, 3, 32, 32)
    for network, inputs in ((SResNet(1, context=True), (x, None, x)), (ResNet((1, 1), True), (x,))):
        network(*inputs)
        torch.testing.assert_close(fold_batch_norms(copy.deepcopy(network))(*inputs), network.eval()(*inputs))


@pytest.mark.parametrize(("blocks", "bottleneck", "field"), [((2, 2, 2), False, 211), ((3, 4, 6), True, 267)])
def test_resnet_reach_is_the_published_receptive_field(blocks, bottleneck, field):
    assert 2 * ResNet(blocks, bottleneck).reach + 1 == field


def test_barlow_twins_equals_numpy():
    first, second = torch.randn(2, 50, 6)
    c = np.corrcoef(first.T, second.T)[:6, 6:]
    expected = ((1 - np.diag(c)) ** 2).sum() + 0.1 * (c[~np.eye(6, dtype=bool)] ** 2).sum()
    assert BarlowTwinsLoss(0.1)(first, second).item() == pytest.approx(expected, rel=1e-4)
    assert BarlowTwinsLoss(0.1)(3 * first + 1, second).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("queue_size", [4096, 10, 24])
def test_moco_queue(queue_size):
    loss, seen = MoCoLoss(8, queue_size, 0.5), []
    for _ in range(6):
        ids, (queries, keys) = torch.randperm(50)[:16], torch.randn(2, 16, 8)
        found = loss(queries, keys, ids)
        queries, keys = functional.normalize(queries), functional.normalize(keys)
        seen = [*seen, *zip(ids, keys, strict=True)][-queue_size:]
        torch.testing.assert_close(loss.queue, torch.stack([key for _, key in seen]))
        expected = [
            -(torch.stack([key, *(k for i, k in seen if i != own)]) @ query / 0.5).log_softmax(0)[0]
            for own, query, key in zip(ids, queries, keys, strict=True)
        ]
        torch.testing.assert_close(found, torch.stack(expected).mean())


def test_weights_get_the_normalisation_that_their_repository_states(resnet_file, tmp_path, monkeypatch):
    def download(repository, file, **options):
        if not config:
            raise ConnectionError
        (snapshot / file).write_text(json.dumps(config))
        return snapshot / file

    repository, config = tmp_path / "models--lab--resnet", None
    (snapshot := repository / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name)
    shutil.copy(resnet_file, snapshot / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(OSError, match=r"config\.json of lab/resnet is not cached"):
        pretrained_resnet("lab/resnet")

    config = {"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    x, plain = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0)), pretrained_resnet(resnet_file, 1)
    as_imagenet = (x - 0.5) / 0.25 * torch.tensor(plain.std)[:, None, None] + torch.tensor(plain.mean)[:, None, None]
    for model in ("lab/resnet", snapshot):
        torch.testing.assert_close(pretrained_resnet(model, 1)(x), plain(as_imagenet))


def test_bands_give_what_the_whole_image_gives(monkeypatch):
    images, network = torch.rand(1, 3, 176, 48, generator=torch.Generator().manual_seed(0)), shipped_network()
    with torch.no_grad():
        maps, stages = network(images)
        monkeypatch.setattr("nuclei_features.nn._bands.BAND_PIXELS", 1)
        torch.testing.assert_close(network(images), (maps, stages), atol=1e-4, rtol=1e-4)
