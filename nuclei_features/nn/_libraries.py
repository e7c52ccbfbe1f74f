"""Networks that transformers or timm build from a folder, behind one interface."""

import inspect
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from .._extras import require
from ._resnet import MEAN, STD

PROCESSOR = "preprocessor_config.json"
USUAL_SIDE = 224
UNUSED = ("pooler", "mask_token")  # weights that no patch token depends on


class Borrowed(nn.Module, ABC):
    """From normalised square images to their patch tokens, of shape (n, rows, columns, features)."""

    model: Any

    @abstractmethod
    def stated_input(self) -> dict[str, Any]:
        """What its files state of `img_size`, `mean` and `std`."""

    @property
    def patch_size(self) -> int | None:
        """The pixels from one token to the next, if it states them."""
        return None

    def settled_input(self, given: dict[str, Any]) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
        """The side, mean and deviation of its input: as given, or else as stated."""
        found = {"img_size": USUAL_SIDE} | self.stated_input() | given
        if not found.keys() >= {"mean", "std"}:
            warnings.warn(
                f"the model has no {PROCESSOR}, so its input is normalised as for ImageNet; if it was trained "
                "otherwise, pass model_options={'mean': ..., 'std': ...}",
                stacklevel=2,
            )
        mean, std = (np.broadcast_to(found.get(name, usual), 3) for name, usual in (("mean", MEAN), ("std", STD)))
        return int(np.min(found["img_size"])), tuple(mean.tolist()), tuple(std.tolist())


class TimmNetwork(Borrowed):
    def __init__(self, folder: Path, options: dict[str, Any]) -> None:
        super().__init__()
        timm = require("timm", "timm")
        arguments = {name: value for name, value in options.items() if name not in ("mean", "std")}
        for name, value in arguments.items():
            if name.endswith("_layer") and isinstance(value, str):  # timm reads some names itself, but not these
                arguments[name] = getattr(timm.layers, value, None) or getattr(nn, value, value)
        self.model = timm.create_model(f"local-dir:{folder}", pretrained=True, **arguments)

    def stated_input(self) -> dict[str, Any]:
        stated = require("timm.data", "timm").resolve_model_data_config(self.model)
        return {"img_size": stated["input_size"][1:], "mean": stated["mean"], "std": stated["std"]}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model.forward_features(images)
        if output.ndim == 3:
            return _as_grid(output[:, getattr(self.model, "num_prefix_tokens", 0) :])
        return output if getattr(self.model, "output_fmt", None) == "NHWC" else output.permute(0, 2, 3, 1)


class TransformersNetwork(Borrowed):
    def __init__(self, folder: Path, options: dict[str, Any], trust_remote_code: bool) -> None:
        super().__init__()
        if unknown := sorted(options.keys() - {"img_size", "mean", "std"}):
            raise ValueError(f"a transformers model takes only img_size, mean and std in model_options, not {unknown}")
        self._folder, self._trusts = folder, trust_remote_code
        with _silenced(transformers := require("transformers", "transformers")):
            model, report = transformers.AutoModel.from_pretrained(
                folder, trust_remote_code=trust_remote_code, dtype=torch.float32, output_loading_info=True
            )
        if missing := sorted(name for name in report["missing_keys"] if not any(part in name for part in UNUSED)):
            raise ValueError(f"its weights lack {len(missing)} tensors of the network, such as {missing[0]}")
        self.model = getattr(model, "vision_model", model)  # CLIP and its like also hold a network for text
        if hasattr(self.model.config, "mask_ratio"):  # a masked autoencoder would hide most patches
            self.model.config.mask_ratio = 0.0
        self._parameters_taken = set(inspect.signature(self.model.forward).parameters)

    @property
    def patch_size(self) -> int | None:
        size = getattr(self.model.config, "patch_size", None)
        return None if size is None else int(np.min(size))

    def stated_input(self) -> dict[str, Any]:
        """Processors state these in many ways, so they are read off what one makes of a black and a white image."""
        side = int(np.min(getattr(self.model.config, "image_size", None) or USUAL_SIDE))
        if not (self._folder / PROCESSOR).exists():
            return {"img_size": side}
        with _silenced(transformers := require("transformers", "transformers")):
            processor = transformers.AutoImageProcessor.from_pretrained(self._folder, trust_remote_code=self._trusts)
        images = [Image.new("RGB", (side, side), colour) for colour in ("black", "white")]
        processed = processor(images, return_tensors="pt")["pixel_values"].double().numpy()
        height, width = processed.shape[2:]
        black, white = processed[:, :, height // 2, width // 2]
        mean, std = -black / (white - black), 1 / (white - black)
        return {"img_size": (height, width), "mean": mean.round(6), "std": std.round(6)}

    def forward(self, images: Tensor) -> Tensor:
        across = images.shape[-1] // self.patch_size if self.patch_size else None
        arguments: dict[str, Any] = {}
        if "interpolate_pos_encoding" in self._parameters_taken:
            arguments["interpolate_pos_encoding"] = images.shape[-1] != getattr(self.model.config, "image_size", None)
        if "noise" in self._parameters_taken and across:  # by which a masked autoencoder orders its patches
            arguments["noise"] = torch.arange(across**2).to(images).expand(len(images), -1)
        output = self.model(images, **arguments)
        output = output if isinstance(output, Tensor) else output[0]
        if output.ndim == 4:
            return output.permute(0, 2, 3, 1)
        # Class and register tokens come first. A network that merges patches has fewer tokens, and none of those.
        return _as_grid(output[:, -(across**2) :] if across and across**2 <= output.shape[1] else output)


def _as_grid(tokens: Tensor) -> Tensor:
    across = math.isqrt(tokens.shape[1])
    if tokens.ndim != 3 or across**2 != tokens.shape[1]:
        raise ValueError(f"it gives an output of shape {tuple(tokens.shape)}, which is no square grid of tokens")
    return tokens.unflatten(1, (across, across))


@contextmanager
def _silenced(transformers: Any) -> Iterator[None]:
    """Without its bar, and its report on the classifier's weights, which are not meant to be used."""
    logging = transformers.utils.logging
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
