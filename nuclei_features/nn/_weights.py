"""Finding and loading ResNet weights."""

import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..files.errors import reading
from ._hub import CONFIG, Repository
from ._resnet import ResNet
from ._restore import restore

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.tv_in1k"}
FILE = "model.safetensors"


def pretrained_resnet(model: str | Path, n_stages: int = 4) -> ResNet:
    """The first stages of a ResNet, whose depth is read from its weights.

    Parameters
    ----------
    model : str or path
        "resnet18", "resnet50", a Hugging Face repository, or a local `.safetensors` or `.pth` file.
        Tensors are named as torchvision and timm name them. The `config.json` beside a `model.safetensors` gives
        the mean and deviation that its input is normalised by; without one they are ImageNet's.
    n_stages : int, default=4
    """
    path = _locate(model)
    normalisation = _normalisation(path.parent) if path.name == FILE else {}
    with reading(path):
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        blocks = [sum(bool(re.fullmatch(rf"layer{i + 1}\.\d+\.conv1\.weight", k)) for k in state) for i in range(4)]
        if not all(blocks):
            raise ValueError("it holds no ResNet with the tensor names of torchvision or timm, such as layer1.0.conv1")
        kept = ("conv1.", "bn1.", *(f"layer{i + 1}." for i in range(n_stages)))
        config = {"blocks": blocks[:n_stages], "bottleneck": "layer1.0.conv3.weight" in state, **normalisation}
        return restore(ResNet, config, {name: value for name, value in state.items() if name.startswith(kept)})


def _normalisation(folder: Path) -> dict[str, Any]:
    """From timm's description of the weights, whose older form has no `pretrained_cfg` around it."""
    config = Repository(str(folder.absolute())).settings()
    stated = config.get("pretrained_cfg", config)
    return {name: stated[name] for name in ("mean", "std") if name in stated}


def _locate(model: str | Path) -> Path:
    if model not in REPOSITORIES and (path := Path(model).expanduser()).is_file():
        return path
    repository = Repository(REPOSITORIES[str(model)]) if model in REPOSITORIES else Repository.named(model)
    if repository is None:
        raise FileNotFoundError(
            f"model is {str(model)!r}, which is not 'resnet18', 'resnet50', a hub repository such as "
            "'facebook/dinov2-small', or an existing file or folder"
        )
    weights = repository.required(FILE)
    if repository.name not in REPOSITORIES.values():  # which are known to expect ImageNet's normalisation
        repository.pinned_by(weights).file(CONFIG)
    return weights
