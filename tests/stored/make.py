"""Store a small model of every kind, with its output: `python tests/stored/make.py NAME.tar.xz`.

Run it with the release that the archive is to stand for.
"""

import gzip
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import joblib
import numpy as np
import sklearn
import torch
from safetensors.torch import save_file
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nuclei_features as nf
from nuclei_features.datasets._synthetic import draw_image

QUICK = {"max_epochs": 3, "width": 2, "batch_size": 8, "random_state": 0, "verbose": False}


def write_resnet(path):
    """Its weights repeat, so that the archive is small."""
    network, pattern = nf.nn.ResNet((1, 1, 1, 1)), np.random.default_rng(0).normal(size=251)
    for weight in network.parameters():
        if weight.ndim == 4:
            weight.data = torch.tensor(np.resize(pattern, weight.shape) / weight[0].numel() ** 0.5).float()
    save_file(network.state_dict(), path)


def encoders(nuclei, resnet):
    y, domains = nuclei["type"], np.arange(len(nuclei)) % 2
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 32), torch.nn.ReLU())
    unfitted = {
        "manual": nf.ManualEncoder(),
        "manual-raw": nf.ManualEncoder(standardize=False).set_output(transform="pandas"),
        "bt": nf.BTEncoder(sdcl=True, **QUICK),
        "bt-paper": nf.BTEncoder(recipe="paper", context=False, inject_size=False, **QUICK),
        "moco": nf.MoCoEncoder(context=False, inject_size=False, **QUICK),
        "supervised": nf.SupervisedEncoder(context=False, **QUICK),
        "pretrained": nf.PretrainedEncoder(resnet, n_components=3),
        "pretrained-sample": nf.PretrainedEncoder(resnet, mode="sample", n_components=3, inject_size=False),
        "pretrained-module": nf.PretrainedEncoder(module, n_components=None),
        "neighborhood": nf.NeighborhoodEncoder(FrozenEstimator(nf.ManualEncoder().fit(nuclei)), 3, weight=0.5),
        "neighborhood-pipeline": nf.NeighborhoodEncoder(make_pipeline(nf.ManualEncoder(), StandardScaler())),
    }
    fitted = {name: encoder.fit(nuclei, y) for name, encoder in unfitted.items()}
    return fitted | {"bt-domains": nf.BTEncoder(context=32, **QUICK).fit(nuclei, domains=domains)}


def store(folder, name, model, output):
    joblib.dump(model, folder / f"{name}.joblib")
    with suppress(TypeError, AttributeError):  # it has a part that is not ours
        model.save(folder / f"{name}.safetensors")
    np.save(folder / f"{name}.npy", np.asarray(output))


def fill(folder):
    image, labels, types = draw_image(140, np.random.default_rng(0))
    np.savez(folder / "input.npz", image=image, labels=labels)
    nuclei = nf.extract_nuclei(image, labels, types=types, mpp=0.25)
    write_resnet("resnet.safetensors")
    for name, encoder in encoders(nuclei, "resnet.safetensors").items():
        store(folder, name, encoder, encoder.transform(nuclei[:6]))

    X = np.random.default_rng(0).normal(size=(40, 4))
    selector = nf.StepwiseSelector().fit(X, X[:, 2] > 0)
    store(folder, "selector", selector, selector.transform(np.eye(4)))

    with sklearn.config_context(enable_metadata_routing=True):
        encoder = nf.BTEncoder(context=False, **QUICK).set_fit_request(domains=True)
    pipeline = make_pipeline(encoder, nf.StepwiseSelector("forward", cv=2), KNeighborsClassifier(3, weights="distance"))
    pipeline.fit(nuclei[6:], nuclei["type"][6:])
    store(folder, "pipeline", pipeline, pipeline.predict_proba(nuclei[:6]))
    joblib.dump(nf.MoCoEncoder(lr=0.5), folder / "unfitted.pickle")

    here = Path(__file__).parent
    Path("detector").write_bytes(gzip.decompress((here / "v1-detector.safetensors.gz").read_bytes()))
    detector = nf.load("detector")
    store(folder, "detector", detector, detector.predict([np.load(here / "v1-detector.npz")["image"]], threshold=0)[0])


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
        with chdir(scratch):
            Path("models").mkdir()
            fill(Path("models"))
        for path in sorted(Path(scratch, "models").iterdir()):
            archive.add(path, path.name, filter=anonymous)
