import os
from pathlib import Path

import numpy as np
import pytest

from nuclei_features.datasets import make_nuclei

os.environ.setdefault("MPLBACKEND", "Agg")
DATA = Path(os.environ.get("NUCLEI_FEATURES_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real data is absent; set NUCLEI_FEATURES_DATA to its folder")
    return DATA


@pytest.fixture
def image():
    return np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


@pytest.fixture
def squares():
    labels = np.zeros((64, 64), np.int32)
    labels[4:8, 4:8], labels[20:26, 20:26], labels[40:48, 40:48] = 7, 2, 300
    return labels


@pytest.fixture(scope="session")
def nuclei():
    return make_nuclei(4, size=140, random_state=0)


@pytest.fixture(scope="session")
def resnet_file(tmp_path_factory):
    """A ResNet with one block a stage and random weights."""
    from safetensors.torch import save_file

    from nuclei_features.nn import ResNet
    from nuclei_features.nn._restore import seeded

    path = tmp_path_factory.mktemp("weights") / "small.safetensors"
    with seeded(0):
        save_file(ResNet((1, 1, 1, 1)).state_dict(), path)
    return str(path)
