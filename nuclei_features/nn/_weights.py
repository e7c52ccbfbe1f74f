"""Finding and loading ResNet weights."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file

from ..files.errors import reading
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
        Tensors are named as torchvision and timm name them.
    n_stages : int, default=4
    """
    path = _locate(model)
    with reading(path):
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        blocks = [sum(bool(re.fullmatch(rf"layer{i + 1}\.\d+\.conv1\.weight", k)) for k in state) for i in range(4)]
        if not all(blocks):
            raise ValueError("it holds no ResNet with the tensor names of torchvision or timm, such as layer1.0.conv1")
        kept = ("conv1.", "bn1.", *(f"layer{i + 1}." for i in range(n_stages)))
        config = {"blocks": blocks[:n_stages], "bottleneck": "layer1.0.conv3.weight" in state}
        return restore(ResNet, config, {name: value for name, value in state.items() if name.startswith(kept)})


def _locate(model: str | Path) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path, repository = Path(model).expanduser(), REPOSITORIES.get(str(model), str(model))
    if model not in REPOSITORIES and path.exists():
        return path / FILE if path.is_dir() else path
    if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", repository) or path.suffix in (".safetensors", ".pth", ".pt"):
        raise FileNotFoundError(
            f"model is {str(model)!r}, which is not 'resnet18', 'resnet50', a hub repository or an existing file"
        )
    if isinstance(cached := try_to_load_from_cache(repository, FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, FILE))
    except Exception as error:  # the hub's client has no common base for its errors
        raise OSError(
            f"the weights of {repository} are not cached, and could not be downloaded ({type(error).__name__}). "
            f"Check the name and the network, or fetch https://huggingface.co/{repository}/resolve/main/{FILE} "
            "on another machine and pass that file's path in place of the name"
        ) from error
