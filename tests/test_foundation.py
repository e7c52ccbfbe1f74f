"""Foundation models from transformers. Most are tiny, with random weights."""

import json
import pickle
import shutil
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from huggingface_hub import errors
from PIL import Image
from skimage.data import immunohistochemistry

import nuclei_features as nf
from nuclei_features._identity import identity
from nuclei_features.cli import main
from nuclei_features.nn import seeded

from .helpers import blobs, make_lab, own_values, pooled

SMALL = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 12}
PATCHES = SMALL | {"image_size": 32, "patch_size": 8}
COLOURS = {"image_mean": [0.7, 0.6, 0.5], "image_std": [0.2, 0.3, 0.1]}
# For each kind: its configuration, and how many tokens come before the patches.
KINDS = {
    "dinov2_with_registers": (PATCHES | {"num_register_tokens": 8}, 9),  # 25 tokens, which is a square too
    "vit": (PATCHES, 1),
    "clip": ({"vision_config": PATCHES, "text_config": SMALL | {"vocab_size": 8}}, 1),
    "swin": ({"image_size": 32, "embed_dim": 6, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}, 0),
    "convnext": ({"hidden_sizes": [4, 6], "depths": [1, 1], "num_stages": 2}, None),
    "vit_mae": (PATCHES, 1),
}
OWN_CODE = """
import pathlib, transformers
pathlib.Path({marker!r}).touch()

class Doubled(transformers.ViTModel):
    def forward(self, pixel_values):
        return 2 * super().forward(pixel_values).last_hidden_state
"""


def saved(folder, kind="dinov2_with_registers", seed=0, **options):
    with seeded(seed):
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **KINDS[kind][0]))
    model.save_pretrained(folder, **options)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}} | COLOURS
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model.eval()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    saved(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture(scope="module")
def scene():
    return immunohistochemistry()[:80, :104], blobs(4, 104)[:80]


def library_tokens(folder, pixels, n_first):
    """By the library's own processor and model."""
    model = transformers.AutoModel.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    inputs = processor(Image.fromarray(pixels), do_resize=False, return_tensors="pt")
    if is_masked := model.config.model_type == "vit_mae":
        model.config.mask_ratio = 0.0
    with torch.no_grad():
        output = getattr(model, "vision_model", model)(**inputs)
    if n_first is None:
        return output.last_hidden_state[0].flatten(1).T.numpy()
    tokens = output.last_hidden_state[0, n_first:]
    return (tokens[output.ids_restore[0]] if is_masked else tokens).numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_is_the_mean_of_the_librarys_patch_tokens_under_its_mask(kind, image, tmp_path):
    saved(tmp_path, kind)
    pixels, labels = image[:32, :32], blobs(1, 32)
    found = own_values(tmp_path, nf.extract_nuclei(pixels, labels, mpp=0.5))
    np.testing.assert_allclose(found, pooled(library_tokens(tmp_path, pixels, KINDS[kind][1]), labels), atol=2e-5)


def test_dinov2_from_the_hub_equals_the_librarys_output(tmp_path):
    pixels, labels, name = immunohistochemistry()[:224, :224], blobs(1, 224), "facebook/dinov2-small"
    nuclei = nf.extract_nuclei(pixels, labels, mpp=0.5)
    try:
        encoder = nf.PretrainedEncoder(name, standardize=False, inject_size=False, n_components=None).fit(nuclei)
    except OSError:
        pytest.skip("the model is not cached and the hub cannot be reached")
    encoder.save(tmp_path / "encoder")
    content = (tmp_path / "encoder").read_bytes()
    assert len(content) < 50_000 and encoder.reader_.foundation.revision.encode() in content
    expected = pooled(library_tokens(name, pixels, 1), labels)
    np.testing.assert_allclose(nf.load(tmp_path / "encoder").transform(nuclei), expected, atol=1e-3)


def test_overlapping_windows_fade_into_each_other(folder, scene):
    """Windows of 32 px start every 24 px, so 3 × 4 of them cover the image."""
    pixels, labels = scene
    blend, weights = np.zeros((80, 104, 12)), np.zeros((80, 104, 1))
    ramp = np.minimum(np.minimum(np.arange(32) + 0.5, 31.5 - np.arange(32)) / 8, 1)
    for top, left in np.ndindex(3, 4):
        window = np.s_[24 * top : 24 * top + 32, 24 * left : 24 * left + 32]
        tokens = library_tokens(folder, pixels[window], 9).reshape(4, 4, 12).repeat(8, 0).repeat(8, 1)
        blend[window] += np.outer(ramp, ramp)[..., None] * tokens
        weights[window] += np.outer(ramp, ramp)[..., None]
    expected = [(blend / weights)[labels == i].mean(axis=0) for i in np.unique(labels)[1:]]
    np.testing.assert_allclose(own_values(folder, nf.extract_nuclei(*scene, mpp=0.5)), expected, atol=2e-5)


def test_a_window_around_each_nucleus(folder, scene):
    labels = np.zeros((80, 104), int)
    labels[30:40, 50:56] = 1
    found = own_values(folder, nf.extract_nuclei(scene[0], labels, mpp=0.5), mode="sample")
    window = np.s_[19:51, 37:69]
    np.testing.assert_allclose(found, pooled(library_tokens(folder, scene[0][window], 9), labels[window]), atol=2e-5)


@pytest.mark.parametrize("params", [{}, {"mode": "sample"}, {"precision": "bfloat16", "model_mpp": 0.3}])
def test_a_row_does_not_depend_on_the_others(folder, scene, params):
    whole = nf.extract_nuclei(scene[0], np.ones((80, 104), int), mpp=0.37, name="a nucleus larger than a window")
    tiny = nf.extract_nuclei(scene[0][:3, :2], np.eye(3, 2, dtype=int), mpp=0.25, name="tiny")
    nuclei = pd.concat([nf.extract_nuclei(*scene, mpp=0.5)[:12], whole, tiny])
    encoder = nf.PretrainedEncoder(folder, n_components=8, **params)
    features = encoder.fit_transform(nuclei)
    assert features.shape == (len(nuclei), 10) and encoder.transform(nuclei[:0]).shape == (0, 10)
    for rows in (np.random.default_rng(0).permutation(len(nuclei)), [5], [12, 3, 12]):
        np.testing.assert_allclose(encoder.transform(nuclei.iloc[rows]), features[rows], atol=1e-6)


def test_the_model_sees_the_tissue_at_its_pixel_size(folder, scene):
    plain = own_values(folder, nf.extract_nuclei(*scene, mpp=0.5))
    np.testing.assert_array_equal(own_values(folder, nf.extract_nuclei(*scene, mpp=0.25), model_mpp=0.25), plain)
    large = [array.repeat(2, 0).repeat(2, 1) for array in scene]
    known, mistaken = (own_values(folder, nf.extract_nuclei(*large, mpp=mpp)) for mpp in (0.25, 0.5))
    assert np.linalg.norm(known - plain) < 0.1 * np.linalg.norm(mistaken - plain)
    with pytest.warns(UserWarning, match="an estimate"):
        nf.PretrainedEncoder(folder).fit(nf.extract_nuclei(*scene))


def test_without_a_processor_the_user_states_the_input(folder, scene, tmp_path):
    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("preprocessor*"))
    nuclei = nf.extract_nuclei(*scene, mpp=0.5)
    with pytest.warns(UserWarning, match="as for ImageNet"):
        own_values(bare, nuclei)
    options = {"mean": COLOURS["image_mean"], "std": COLOURS["image_std"]}
    np.testing.assert_array_equal(own_values(bare, nuclei, model_options=options), own_values(folder, nuclei))
    saved(tmp_path / "vit", "vit")
    larger = nf.PretrainedEncoder(tmp_path / "vit", model_options={"img_size": 52}).fit(nuclei).reader_
    assert (larger.foundation.side, larger.foundation.patch, larger.step) == (52, 8, 32)


@pytest.mark.parametrize("change", ["weights", "processor", "gone"])
def test_a_saved_encoder_holds_the_name_and_refuses_another_model(scene, tmp_path, monkeypatch, change):
    saved(tmp_path / "model", max_shard_size=4000)
    monkeypatch.chdir(tmp_path)
    nuclei, state = nf.extract_nuclei(*scene, mpp=0.5), torch.get_rng_state()
    encoder = nf.PretrainedEncoder("model").fit(nuclei)
    assert torch.equal(state, torch.get_rng_state())
    encoder.save("model/encoder.safetensors")
    monkeypatch.chdir(tmp_path.parent)
    for copy in (nf.load(path := tmp_path / "model/encoder.safetensors"), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_array_equal(copy.transform(nuclei), encoder.transform(nuclei))
        assert identity(copy) == identity(encoder) is not None
    if change == "weights":
        saved(tmp_path / "model", seed=1, max_shard_size=4000)
    elif change == "processor":
        (tmp_path / "model/preprocessor_config.json").write_text("{}")
    else:
        (tmp_path / "model/config.json").unlink()
    for use in (lambda: nf.load(path), lambda: pickle.loads(pickle.dumps(encoder)).transform(nuclei)):
        with pytest.raises((ValueError, FileNotFoundError), match=r"(have changed|no longer).*fit .* again"):
            use()


def test_a_repositorys_code_runs_only_when_asked_each_time(scene, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("sys.path", list(sys.path))
    saved(model := tmp_path / "own_code", "vit", save_original_format=False)
    nuclei, marker, path = nf.extract_nuclei(*scene, mpp=0.5), tmp_path / "ran", tmp_path / "encoder"
    plain = own_values(model, nuclei)
    (model / "doubled.py").write_text(OWN_CODE.format(marker=str(marker)))
    config = json.loads((model / "config.json").read_text()) | {"auto_map": {"AutoModel": "doubled.Doubled"}}
    (model / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        own_values(model, nuclei)
    assert not marker.exists()
    np.testing.assert_allclose(own_values(model, nuclei, trust_remote_code=True), 2 * plain, rtol=1e-5)
    assert marker.exists()

    encoder = nf.NeighborhoodEncoder(nf.PretrainedEncoder(model, trust_remote_code=True)).fit(nuclei)
    encoder.save(path)
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        nf.load(path)
    np.testing.assert_array_equal(nf.load(path, trust_remote_code=True).transform(nuclei), encoder.transform(nuclei))
    images, outlines, _ = make_lab(tmp_path, 1)
    for name in (model, path):
        command = f"encode {images} {outlines} --mpp 0.5 --encoder {name} --out {name}_features".split()
        assert main(command) == 1 and "--trust-remote-code" in capsys.readouterr().err
        assert main([*command, "--trust-remote-code"]) == 0
    (model / "doubled.py").write_text("")
    with pytest.raises(ValueError, match="have changed"):
        nf.load(path, trust_remote_code=True)


def test_a_file_does_not_keep_the_trust_that_it_was_saved_with(folder, scene, tmp_path):
    nf.PretrainedEncoder(folder, trust_remote_code=True).fit(nf.extract_nuclei(*scene, mpp=0.5)).save(tmp_path / "e")
    assert nf.load(tmp_path / "e").trust_remote_code is False


def test_the_command_line(folder, tmp_path, capsys):
    images, outlines, _ = make_lab(tmp_path, 2)
    common = f"{images} {outlines} --mpp 0.5 --quiet"
    for status in ("written", "skipped"):
        assert main(f"encode {common} --encoder {folder} --out {tmp_path}/a".split()) == 0
        assert f"2 {status}" in (output := capsys.readouterr()).out and not output.err
    expected = own_values(folder, nf.read_nuclei(images / "001.png", outlines, mpp=0.5))
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "a/001.parquet").filter(like="pretrained"), expected)
    settings = f"--set model={folder} --set model_mpp=1"
    assert main(f"fit {common} --encoder pretrained {settings} --out {tmp_path}/e".split()) == 0
    assert main(f"encode {common} --encoder {tmp_path}/e --out {tmp_path}/b".split()) == 0
    assert (pd.read_parquet(tmp_path / "b/001.parquet")["features_mpp"] == 1).all()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError, "is gated: ask for access at https://huggingface.co/lab/model.*hf auth login"),
        (errors.RepositoryNotFoundError, "neither a folder nor a public repository"),
        (errors.RevisionNotFoundError, "has no revision v2"),
        (errors.HfHubHTTPError, "could not be downloaded.*pass their folder"),
    ],
)
def test_a_model_that_cannot_be_had(error, message, nuclei, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error("", response=Mock(headers={}))))
    with pytest.raises(OSError, match=message):
        nf.PretrainedEncoder("hf-hub:lab/model@v2").fit(nuclei)


@pytest.mark.parametrize(("library", "config"), [("transformers", "model_type"), ("timm", "architecture")])
def test_a_missing_extra_is_named(library, config, nuclei, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({config: "vit"}))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"pip install .*\[{library}\]"):
        nf.PretrainedEncoder(tmp_path).fit(nuclei)


def test_models_and_settings_that_cannot_work(folder, nuclei, tmp_path):
    transformers.BertModel(transformers.BertConfig(vocab_size=8, **SMALL)).save_pretrained(tmp_path / "text")
    deeper, cut = (shutil.copytree(folder, tmp_path / name) for name in ("deeper", "cut"))
    config = json.loads((deeper / "config.json").read_text())
    config = {name: value for name, value in config.items() if not name.startswith(("out_", "stage"))}
    (deeper / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    (cut / "model.safetensors").write_bytes(b"cut")
    for model, params, message in [
        (tmp_path / "text", {"model_options": {"mean": 0, "std": 1}}, "must be a network for RGB images"),
        (deeper, {}, "weights lack"),
        (cut, {}, "intact files"),
        (folder, {"model_options": {"depth": 3}}, "takes only img_size"),
        (folder, {"model_mpp": 20}, "model_mpp"),
        ("pathology", {"model_mpp": 0.25}, "are for a transformers or timm model"),
    ]:
        with pytest.raises(ValueError, match=message):
            nf.PretrainedEncoder(model, **params).fit(nuclei)
