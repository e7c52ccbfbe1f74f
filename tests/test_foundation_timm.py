"""Foundation models from timm, which needs a torchvision that matches torch."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.data import immunohistochemistry

import nuclei_features as nf
from nuclei_features.nn import _cards, seeded

from .helpers import blobs, own_values, pooled

timm = pytest.importorskip("timm", reason="timm is not installed; it does not import beside the CPU build of torch")

TINY = {"img_size": 32, "patch_size": 8, "embed_dim": 12, "depth": 1, "num_heads": 2, "num_classes": 0}
GATED = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
COLOURS = {"mean": (0.7, 0.6, 0.5), "std": (0.2, 0.3, 0.1)}


def saved(folder, architecture, stated, side=32, **unstated):
    """As on the hub, where a repository's configuration may lack arguments that its card gives."""
    with seeded(0):
        model = timm.create_model(architecture, **stated | unstated).eval()
    folder.mkdir(exist_ok=True)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    described = {"input_size": [3, side, side], "num_classes": 0} | COLOURS
    config = {"architecture": architecture, "num_classes": 0, "model_args": stated, "pretrained_cfg": described}
    (folder / "config.json").write_text(json.dumps(config))
    return model


def check(name, model, side, colours=COLOURS, **params):
    """`forward_intermediates` is timm's own way to the patch tokens of any architecture."""
    pixels, labels = immunohistochemistry()[:side, :side], blobs(1, side)
    transform = timm.data.create_transform(side, crop_pct=1.0, mean=colours["mean"], std=colours["std"])
    with torch.no_grad():
        inputs = transform(Image.fromarray(pixels))[None]
        (grid,) = model.forward_intermediates(inputs, indices=1, norm=True, intermediates_only=True)
    found = own_values(name, nf.extract_nuclei(pixels, labels, mpp=0.5), **params)
    np.testing.assert_allclose(found, pooled(grid[0].flatten(1).T.numpy(), labels), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "arguments", "side"),
    [
        ("vit_tiny_patch16_224", TINY | {"reg_tokens": 8}, 32),
        ("vit_tiny_patch16_224", TINY | {"class_token": False, "global_pool": "avg", "fc_norm": False}, 32),
        ("swin_tiny_patch4_window7_224", {"img_size": 64, "embed_dim": 6, "window_size": 2, "num_classes": 0}, 64),
        ("resnet10t", {"num_classes": 0}, 64),
    ],
)
def test_a_row_is_the_mean_of_timms_patch_tokens_under_its_mask(architecture, arguments, side, tmp_path):
    check(tmp_path, saved(tmp_path, architecture, arguments, side), side)


@pytest.mark.parametrize(
    ("name", "side", "options"),
    [("timm/vit_small_patch14_dinov2.lvd142m", 224, {"img_size": 224}), ("timm/convnext_tiny.fb_in22k", 224, {})],
)
def test_models_from_the_hub(name, side, options):
    try:
        model = timm.create_model(f"hf-hub:{name}", pretrained=True, **options).eval()
    except OSError:
        pytest.skip("the model is not cached and the hub cannot be reached")
    check(name, model, side, model.pretrained_cfg, model_options=options)


@pytest.mark.parametrize(
    ("name", "stated", "unstated"),
    [
        ("UNI", {}, {"init_values": 1e-5}),
        ("Virchow", {"mlp_ratio": 5.3375, "init_values": 1e-5}, GATED),
        ("Virchow2", {"mlp_ratio": 5.3375, "reg_tokens": 4}, GATED),
        ("H-optimus-0", {"reg_tokens": 4}, {"init_values": 1e-5}),
    ],
)
def test_a_folder_named_as_a_pathology_model_is_built_as_its_card_says(name, stated, unstated, tmp_path):
    model = saved(tmp_path / name, "vit_large_patch16_224", TINY | stated, **unstated)
    check(tmp_path / name, model, 32, _cards.H_OPTIMUS if name == "H-optimus-0" else COLOURS)


def test_uni2s_card_with_fewer_and_narrower_layers(tmp_path):
    smaller = {"depth": 1, "embed_dim": 48}
    card = {"img_size": 224, "patch_size": 14, "num_heads": 24, "init_values": 1e-5, "mlp_ratio": 2.66667 * 2}
    card |= {"num_classes": 0, "no_embed_class": True, "reg_tokens": 8, **GATED}
    model = saved(tmp_path / "UNI2-h", "vit_giant_patch14_224", {}, 224, **card | smaller)
    check(tmp_path / "UNI2-h", model, 224, model_options=smaller)


def test_a_users_options_are_asked_for_and_saved(tmp_path, nuclei):
    saved(tmp_path / "own", "vit_tiny_patch16_224", TINY, **GATED)
    with pytest.raises(ValueError, match="pass them as model_options"):
        nf.PretrainedEncoder(tmp_path / "own").fit(nuclei)
    encoder = nf.PretrainedEncoder(tmp_path / "own", model_options={"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU"})
    features = encoder.fit_transform(nuclei)
    encoder.save(tmp_path / "encoder")
    np.testing.assert_array_equal(nf.load(tmp_path / "encoder").transform(nuclei), features)
