import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nuclei_features as nf
from nuclei_features.runs._jobs import _probe

from .helpers import make_lab


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"version": 1, "model": {"estimator": "Popen", "params": {}, "state": {}}}, "'Popen'"),
        ({"version": 1, "model": {"estimator": "load", "params": {}, "state": {}}}, "'load'"),
        (None, "not written by"),
    ],
)
def test_foreign_files_are_refused(tmp_path, header, message):
    save_file({}, tmp_path / "file", header and {"nuclei_features": json.dumps(header)})
    with pytest.raises(ValueError, match=message):
        nf.load(tmp_path / "file")


def test_foreign_parts_are_refused_by_name(nuclei, tmp_path):
    encoder = nf.NeighborhoodEncoder(make_pipeline(nf.ManualEncoder(), StandardScaler())).fit(nuclei)
    with pytest.raises(TypeError, match=r"NeighborhoodEncoder\.encoder: .*Pipeline"):
        encoder.save(tmp_path / "file")


def test_frozen_parts_and_pandas_output_are_kept(nuclei, tmp_path):
    encoder = nf.NeighborhoodEncoder(FrozenEstimator(nf.ManualEncoder().fit(nuclei))).set_output(transform="pandas")
    encoder.fit(nuclei).save(tmp_path / "file")
    assert nf.load(tmp_path / "file").transform(nuclei).equals(encoder.transform(nuclei))


def test_selector(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 4))
    nf.StepwiseSelector().fit(X, X[:, 2] > 0).save(tmp_path / "file")
    assert nf.load(tmp_path / "file").get_support()[2]


STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_what_a_release_saved_still_gives_the_same_features(path):
    np.testing.assert_allclose(nf.load(path).transform(_probe(0.37)), np.load(path.with_suffix(".npy")), atol=1e-4)


def test_a_detector_that_a_release_saved_still_finds_the_same_points(tmp_path):
    """It knows synthetic mitoses. Its large weights repeat, so that the file is small."""
    (tmp_path / "file").write_bytes(gzip.decompress((STORED / "v1-detector.safetensors.gz").read_bytes()))
    with np.load(STORED / "v1-detector.npz") as stored:
        np.testing.assert_allclose(nf.load(tmp_path / "file").predict([stored["image"]])[0], stored["found"], atol=0.01)


def test_a_folder_that_a_release_filled_is_still_ours(tmp_path):
    lab, out = make_lab(tmp_path)[:2], tmp_path / "out"
    (out / ".nuclei_features").mkdir(parents=True)
    (out / ".nuclei_features" / "model").write_bytes((STORED / "v1-folder-model.json").read_bytes())
    (out / "earlier.parquet").touch()
    assert set(nf.encode_slides(*lab, "manual", out)["status"]) == {"written"}
