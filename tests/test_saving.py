import json
import pickle
import sys
import tarfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from safetensors import safe_open
from safetensors.numpy import save_file
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nuclei_features as nf
from nuclei_features._identity import identity
from nuclei_features._records import KINDS, saved_names
from nuclei_features._saving import _checksum

STORED = Path(__file__).parent / "stored"
SAVED = [
    *("manual", "manual-raw", "neighborhood", "pretrained", "pretrained-sample", "selector", "detector"),
    *("bt", "bt-paper", "bt-domains", "moco", "supervised"),
]
ONLY_PICKLED = ["pretrained-module", "neighborhood-pipeline", "pipeline"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """What release 0.1.0 wrote when it ran `stored/make.py`."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(STORED / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def check_output(model, name, stored):
    with np.load(stored / "input.npz") as arrays:
        nuclei = nf.extract_nuclei(arrays["image"], arrays["labels"], mpp=0.25)[:6]
    if name == "detector":
        with np.load(STORED / "v1-detector.npz") as arrays:
            found = model.predict([arrays["image"]], threshold=0)[0]
    elif name == "pipeline":
        found = model.predict_proba(nuclei)
    else:
        found = model.transform(np.eye(4) if name == "selector" else nuclei)
    np.testing.assert_allclose(found, np.load(stored / f"{name}.npy"), atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("name", SAVED)
def test_what_a_release_stored_gives_the_same_values_and_is_stored_again(name, stored, tmp_path):
    loaded, unpickled = nf.load(stored / f"{name}.safetensors"), joblib.load(stored / f"{name}.joblib")
    unpickled.save(tmp_path / "again")
    again = nf.load(tmp_path / "again")
    for model in (loaded, again):
        check_output(model, name, stored)
    assert identity(loaded) == identity(unpickled) == identity(again) is not None
    assert vars(loaded).keys() == vars(unpickled).keys() and repr(clone(loaded)) == repr(clone(unpickled))


@pytest.mark.parametrize("name", ONLY_PICKLED)
def test_what_a_release_pickled_with_foreign_parts_gives_the_same_values(name, stored):
    check_output(pickle.loads(pickle.dumps(joblib.load(stored / f"{name}.joblib"))), name, stored)


@pytest.mark.parametrize("name", ["v1-bt", "v1-supervised"])
def test_the_earliest_files_give_the_same_values_at_another_pixel_size(name):
    y, x, channel = np.mgrid[:64, :64, :3]
    image, labels = ((7 * x * x + 13 * y * y + 5 * x * y + 71 * channel) % 199 + 40).astype(np.uint8), 0 * x[..., 0]
    labels[4:20, 6:18], labels[8:16, 30:58], labels[34:60, 10:30], labels[40:50, 44:54] = 1, 2, 3, 4
    found = nf.load(STORED / f"{name}.safetensors").transform(nf.extract_nuclei(image, labels, mpp=0.37))
    np.testing.assert_allclose(found, np.load(STORED / f"{name}.npy"), atol=1e-4)


def test_an_old_pickle_keeps_its_settings(stored):
    assert joblib.load(stored / "unfitted.pickle").get_params() == nf.MoCoEncoder(lr=0.5).get_params()
    with sklearn.config_context(enable_metadata_routing=True):
        assert joblib.load(stored / "pipeline.joblib")[0].get_metadata_routing().fit.requests["domains"] is True


TUNABLE = """
    DESCRIPTOR_LIMIT DESCRIPTOR_WEIGHT MARGIN NEARNESS VIEW_SIZE MAX_CONTEXT SURROUNDINGS MIRRORED ENLARGED SIZE_WEIGHT
    HALVE_FROM BOX MERGE_RADIUS LEAST_VOTE SCREEN_SHARE PROMISING CANDIDATE MEAN STD RECIPES
"""


@pytest.mark.parametrize("name", ["bt", "pretrained", "pretrained-module", "detector"])
def test_tuning_a_constant_changes_no_stored_model(name, stored, monkeypatch):
    model = joblib.load(stored / f"{name}.joblib")
    for module in [module for key, module in sys.modules.items() if key.startswith("nuclei_features.")]:
        for constant in vars(module).keys() & TUNABLE.split():
            monkeypatch.setattr(module, constant, None)
    for kind in KINDS.values():
        monkeypatch.setattr(kind.__init__, "__defaults__", None)
    check_output(pickle.loads(pickle.dumps(model)), name, stored)


def test_renaming_an_attribute_changes_no_file(nuclei, tmp_path, monkeypatch):
    nf.ManualEncoder().fit(nuclei).save(tmp_path / "file")
    expected = nf.load(tmp_path / "file").mean_
    monkeypatch.setitem(nf.ManualEncoder._saved, "mean", "centre_")
    np.testing.assert_array_equal(nf.load(tmp_path / "file").centre_, expected)


def test_each_field_of_a_record_has_a_saved_name_of_its_own():
    assert nf.BTEncoder and nf.PretrainedEncoder and nf.MitosisDetector
    for kind in KINDS.values():
        assert len(saved_names(kind)) == len(kind.__dataclass_fields__)


def test_no_changed_byte_goes_unnoticed(nuclei, tmp_path):
    encoder, path = nf.ManualEncoder().fit(nuclei), tmp_path / "model"
    encoder.save(path)
    content = path.read_bytes()
    for place in range(0, len(content), 11):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(ValueError, match=r"cannot read .*model"):
            nf.load(path)


def test_a_pickle_holds_no_network_but_its_form(stored):
    content = pickle.dumps(nf.load(stored / "bt.safetensors"))
    assert b"torch" not in content and b"nuclei_features.nn" not in content


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"version": 1, "model": {"estimator": "Popen", "params": {}, "state": {}}}, "'Popen'"),
        ({"version": 2, "model": {"@estimator": "load"}}, "'load'"),
        ({"version": 2, "model": {"@network": "restore"}}, "'restore'"),
        ({"version": 2, "model": {"@record": "unheard_of"}}, "'unheard_of'"),
        (None, "not written by"),
    ],
)
def test_foreign_files_are_refused(tmp_path, header, message):
    if header and header["version"] == 2:
        header = header | {"checksum": _checksum(header["model"], {})}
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
    with safe_open(tmp_path / "file", "numpy") as file:
        assert json.loads(file.metadata()["nuclei_features"])["version"] == 2


def test_selector(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 4))
    selector = nf.StepwiseSelector().fit(X, X[:, 2] > 0)
    selector.save(tmp_path / "file")
    loaded = nf.load(tmp_path / "file")
    assert loaded.get_support()[2] and vars(loaded).keys() == vars(selector).keys()
