import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import nuclei_features as nf
from nuclei_features.datasets._synthetic import draw_image
from nuclei_features.nn import pretrained_resnet


def test_the_tile_grid_does_not_show(resnet_file):
    image, labels, _ = draw_image(700, np.random.default_rng(0))
    nuclei = nf.extract_nuclei(image, labels)
    encoder = nf.PretrainedEncoder(resnet_file)
    whole = encoder.fit_transform(nuclei)
    np.testing.assert_allclose(encoder.set_params(tile_size=250).transform(nuclei), whole, atol=1e-5)
    np.testing.assert_allclose(encoder.transform(nuclei[270:271]), whole[270:271], atol=1e-5)


def test_the_papers_way_and_a_local_checkpoint(resnet_file, nuclei, tmp_path):
    torch.save(load_file(resnet_file), tmp_path / "small.pth")
    first, second = (
        nf.PretrainedEncoder(model, mode="sample", n_components=None).fit_transform(nuclei[:5])
        for model in (resnet_file, tmp_path / "small.pth")
    )
    assert first.shape == (5, 514)
    np.testing.assert_array_equal(first, second)


def test_a_users_module(nuclei, tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 6, 16, 16), torch.nn.Dropout(), torch.nn.BatchNorm2d(6))
    encoder = nf.PretrainedEncoder(module, inject_size=False)
    features = encoder.fit_transform(nuclei)
    assert features.shape == (len(nuclei), 6) and module.training
    np.testing.assert_allclose(encoder.transform(nuclei[3:4]), features[3:4], atol=1e-5)
    with pytest.raises(TypeError, match=r"PretrainedEncoder\.model: .*Sequential"):
        encoder.save(tmp_path / "encoder")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model", "tile_size"])
def test_a_parameter_that_cannot_be_none_is_named(nuclei, name):
    with pytest.raises(TypeError, match=f"^{name} "):
        nf.PretrainedEncoder(**{name: None}).fit(nuclei)


def test_without_weights_the_error_says_what_to_do(monkeypatch, nuclei):
    def offline(*args):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(OSError, match=r"timm/resnet50\.tv_in1k.*pass that file's path"):
        nf.PretrainedEncoder("resnet50").fit(nuclei)
    with pytest.raises(FileNotFoundError, match="resnet18"):
        nf.PretrainedEncoder("vgg").fit(nuclei)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_hub_weights_recognise_a_cat(name):
    from skimage.data import chelsea

    from nuclei_features.nn._weights import _locate

    try:
        state = load_file(_locate(name))
    except OSError:
        pytest.skip("the weights are not cached and the hub cannot be reached")
    pooled = pretrained_resnet(name)(torch.tensor(chelsea()).permute(2, 0, 1)[None] / 255)[-1].mean(dim=(2, 3))
    assert 281 <= (pooled @ state["fc.weight"].T + state["fc.bias"]).argmax() <= 285  # ImageNet's cats
