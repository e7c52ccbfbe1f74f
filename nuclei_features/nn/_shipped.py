"""The weights that come in the package."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.numpy import load_file
from safetensors.torch import save

from ..files.errors import reading
from ._calibration import Calibration
from ._detector import PointDetector
from ._nuclei import NucleiNetwork
from ._restore import restore

PATHOLOGY = Path(__file__).with_name("pathology.safetensors")
PATHOLOGY_INT8 = Path(__file__).with_name("pathology_int8.safetensors")
MITOSIS = Path(__file__).with_name("mitosis.safetensors")


@cache
def shipped_network(path: Path = PATHOLOGY, kind: type = NucleiNetwork) -> Any:
    """One network for all callers, so copy it before you change it."""
    with reading(path), safe_open(path, "pt") as file:
        state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118, it is no mapping
        return restore(kind, json.loads(file.metadata()["config"]), state)


def write_shipped(network: NucleiNetwork | PointDetector, record: dict[str, str], path: Path = PATHOLOGY) -> None:
    """Store weight matrices in half precision, which halves the file, with a record of their source and terms."""
    state = {
        name: (value.half() if value.ndim > 1 else value).contiguous() for name, value in network.state_dict().items()
    }
    path.write_bytes(save(state, record | {"config": json.dumps(network.config)}))


@cache
def shipped_calibration(path: Path = PATHOLOGY_INT8) -> Calibration:
    """That of the shipped `NucleiNetwork`, unless `path` is another file of `write_calibration`."""
    figures: dict[str, Any] = {"ranges": {}, "means": {}}
    with reading(path):
        for key, values in sorted(load_file(path).items()):
            kind, name = key.split(":")
            figures[kind][name] = values
    return Calibration(**figures)


def write_calibration(calibration: Calibration, path: Path = PATHOLOGY_INT8) -> None:
    figures = {"ranges": calibration.ranges, "means": calibration.means}
    named = {f"{kind}:{name}": torch.tensor(values) for kind, own in figures.items() for name, values in own.items()}
    path.write_bytes(save(named))
