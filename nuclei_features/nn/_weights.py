"""Finding and loading ResNet weights."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..files.errors import reading
from ._resnet import ResNet
from ._restore import restore

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.tv_in1k"}
FILE, CONFIG = "model.safetensors", "config.json"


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
    normalisation = _normalisation(path.with_name(CONFIG)) if path.name == FILE else {}
    with reading(path):
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        blocks = [sum(bool(re.fullmatch(rf"layer{i + 1}\.\d+\.conv1\.weight", k)) for k in state) for i in range(4)]
        if not all(blocks):
            raise ValueError("it holds no ResNet with the tensor names of torchvision or timm, such as layer1.0.conv1")
        kept = ("conv1.", "bn1.", *(f"layer{i + 1}." for i in range(n_stages)))
        config = {"blocks": blocks[:n_stages], "bottleneck": "layer1.0.conv3.weight" in state, **normalisation}
        return restore(ResNet, config, {name: value for name, value in state.items() if name.startswith(kept)})


def _normalisation(path: Path) -> dict[str, Any]:
    """From timm's description of the weights, whose older form has no `pretrained_cfg` around it."""
    if not path.exists():
        return {}
    with reading(path):
        config = json.loads(path.read_bytes())
        stated = config.get("pretrained_cfg", config)
        return {name: stated[name] for name in ("mean", "std") if name in stated}


def _locate(model: str | Path) -> Path:
    path, repository = Path(model).expanduser(), REPOSITORIES.get(str(model), str(model))
    if model not in REPOSITORIES and path.exists():
        return path / FILE if path.is_dir() else path
    if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", repository) or path.suffix in (".safetensors", ".pth", ".pt"):
        raise FileNotFoundError(
            f"model is {str(model)!r}, which is not 'resnet18', 'resnet50', a hub repository or an existing file"
        )
    if (weights := _fetch(repository, FILE)) is None:
        raise FileNotFoundError(f"the repository {repository} has no {FILE}")
    if repository not in REPOSITORIES.values():  # which are known to expect ImageNet's normalisation
        _fetch(repository, CONFIG, revision=weights.parent.name)
    return weights


def _fetch(repository: str, file: str, **options: Any) -> Path | None:
    """A file in the hub's cache, where the folder of a revision is named after it; None if there is no such file."""
    from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    if (cached := try_to_load_from_cache(repository, file, **options)) is not None:
        return None if cached is _CACHED_NO_EXIST else Path(cached)
    try:
        return Path(hf_hub_download(repository, file, **options))
    except Exception as error:  # the hub's client has no common base for its errors
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        raise OSError(
            f"{file} of {repository} is not cached, and could not be downloaded ({type(error).__name__}). "
            f"Check the name and the network, or fetch https://huggingface.co/{repository}/resolve/main/{FILE} "
            f"on another machine, with any {CONFIG} beside it, and pass that file's path in place of the name"
        ) from error
