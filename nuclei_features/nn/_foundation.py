"""A transformers or timm model, which is held by its name, revision and digest in place of its weights."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from torch import Tensor

from .._extras import require
from .._records import record
from ._cards import card_options
from ._hub import CONFIG, Repository, files_digest
from ._libraries import PROCESSOR, Borrowed, TimmNetwork, TransformersNetwork
from ._resnet import normalised
from ._restore import seeded
from ._runtime import Runtime
from ._weights import REPOSITORIES

# The architectures of timm that our own `ResNet` is, so that they need no library.
PLAIN_RESNET = re.compile(r"(tv_|ssl_|swsl_|gluon_)?resnet\d+(_v1b)?")


def is_foundation(model: Any) -> bool:
    """Whether `model` names a repository or folder that transformers or timm has to build."""
    if not isinstance(model, str | Path) or model in ("pathology", *REPOSITORIES, *REPOSITORIES.values()):
        return False
    repository = Repository.named(model)
    return repository is not None and _library(repository) is not None


def _library(repository: Repository) -> str | None:
    config = repository.settings()
    if "architecture" in config and config.get("model_type") in (None, "timm_wrapper"):
        return None if PLAIN_RESNET.fullmatch(config["architecture"]) else "timm"
    return "transformers" if "model_type" in config or "auto_map" in config else None


def _settings_files(repository: Repository) -> list[str]:
    return [CONFIG] if _library(repository) == "timm" else [CONFIG, PROCESSOR]


@record("foundation")
class Foundation:
    """Its network is built on first use, from files that must still have the digest.

    Attributes
    ----------
    name, revision : str
        As in a `Repository`. The revision is a commit, or None for a folder.
    runs_code : bool
        Whether building it runs code that came with it. `load` refuses that unless it is asked.
    side, mean, std
        Of its input.
    patch : float
        The pixels from one token to the next.
    """

    name: Annotated[str, "name"]
    revision: Annotated[str | None, "revision"]
    digest: Annotated[str, "digest"]
    options: Annotated[dict[str, Any], "options"]
    runs_code: Annotated[bool, "trust_remote_code"]
    side: Annotated[int, "side"]
    mean: Annotated[Sequence[float], "mean"]
    std: Annotated[Sequence[float], "std"]
    patch: Annotated[float, "patch"]

    @classmethod
    def named(cls, model: str | Path, options: dict[str, Any], trust_remote_code: bool) -> Self:
        """Of a `model` that `is_foundation`. `options` add to those of its card, if we know it."""
        repository = Repository.named(model)
        assert repository is not None
        repository = repository.pinned_by(repository.required(CONFIG))
        options = card_options(repository) | options
        runs_code = any("auto_map" in repository.settings(file) for file in _settings_files(repository))
        if runs_code and trust_remote_code is not True:
            raise ValueError(
                f"{model} is built by Python code of its own, which could do anything on this machine; "
                "read that code, and then pass trust_remote_code=True (--trust-remote-code)"
            )
        digest = _digest(repository, runs_code)
        network = _build(repository, options, runs_code)
        with _explained(repository):
            side, mean, std = network.settled_input(options)
            with torch.inference_mode():
                across = network(torch.zeros(1, 3, side, side)).shape[1]
        # The last pixels go unseen if the patches do not divide the side.
        patch = network.patch_size if network.patch_size and side // network.patch_size == across else side / across
        foundation = cls(repository.name, repository.revision, digest, options, runs_code, side, mean, std, patch)
        vars(foundation)["network"] = network
        return foundation

    @cached_property
    def network(self) -> Borrowed:
        repository = Repository(self.name, self.revision)
        if repository.is_folder and not repository.file(CONFIG):
            raise FileNotFoundError(f"the model is no longer in {self.name}; put it back, or fit the encoder again")
        if _digest(repository, self.runs_code) != self.digest:
            raise ValueError(
                f"the files of the model {self.name} have changed since the encoder was fitted, as their digest "
                "differs; put the earlier ones back, or fit it again"
            )
        return _build(repository, self.options, self.runs_code)

    def tokens(self, images: Tensor, runtime: Runtime) -> Tensor:
        """Of RGB from 0 to 1: float32 of shape (n, rows, columns, features), on the CPU."""
        network = self.network.to(runtime.device)  # in place, as it may take gigabytes
        return runtime.infer(network, normalised(images, self.mean, self.std).contiguous()).float().cpu()


def _digest(repository: Repository, runs_code: bool) -> str:
    """Of all the files that the network is built from. They are downloaded, unless its library is missing."""
    if library := _library(repository):
        require(library, library)
    settings = [path for name in _settings_files(repository) if (path := repository.file(name))]
    return files_digest([*settings, *repository.weights(), *(repository.code() if runs_code else ())])


def _build(repository: Repository, options: dict[str, Any], runs_code: bool) -> Borrowed:
    folder, is_timm = repository.required(CONFIG).parent, _library(repository) == "timm"
    with _explained(repository), seeded(0):
        network = TimmNetwork(folder, options) if is_timm else TransformersNetwork(folder, options, runs_code)
    return network.eval().requires_grad_(False)


@contextmanager
def _explained(repository: Repository) -> Iterator[None]:
    """The libraries raise errors of any type, and some list every tensor."""
    try:
        yield
    except (ImportError, Warning):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise ValueError(
            f"cannot run {repository.name} on an image ({type(error).__name__}: {cause}). It must be a network for "
            "RGB images, with intact files; if its model card builds it with further arguments, pass them as "
            "model_options"
        ) from error
