"""What a network's values look like on some images, which is all that its 8-bit form needs beside its weights."""

import copy
from collections.abc import Iterable
from functools import partial
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from .._records import record
from ._blocks import BasicBlock, Bottleneck, fold_batch_norms


class Coding(NamedTuple):
    """A byte ``b`` stands for the value ``step * (b - zero)``."""

    step: float
    zero: int = 0


@record("calibration")
class Calibration:
    """Figures for the convolutions and residual blocks of a network, under their names in it.

    Attributes
    ----------
    ranges : dict of arrays of shape (2, 2)
        The least and the greatest value of a part's input, and of its output.
    means : dict of arrays
        Of each channel of a convolution's input.
    """

    ranges: Annotated[dict[str, np.ndarray], "ranges"]
    means: Annotated[dict[str, np.ndarray], "means"]

    def within(self, part: str) -> Self:
        """Those of one part of the network, under their names in that part. Its own name there is ""."""

        def inner(figures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            names = (name for name in figures if f"{name}.".startswith(f"{part}."))
            return {name[len(part) + 1 :]: figures[name] for name in names}

        return type(self)(inner(self.ranges), inner(self.means))

    def input_of(self, part: str) -> Coding:
        return _spanning(*self.ranges[part][0].tolist())

    def output_of(self, part: str, rectified: bool = False) -> Coding:
        least, greatest = self.ranges[part][1].tolist()
        return _spanning(0 if rectified else least, greatest)


def _spanning(least: float, greatest: float) -> Coding:
    """Zero is always one of the values. The bytes after a ReLU start there, so clipping to them is the ReLU."""
    least, greatest = min(least, 0), max(greatest, 0)
    step = (greatest - least or 1) / 255
    return Coding(step, round(-least / step))


def calibrated(network: nn.Module, batches: Iterable[Tensor | dict[str, Tensor]], part: str = "") -> Calibration:
    """Measure a network, which is left as it is, on batches of images with values from 0 to 1.

    Its 8-bit form clips values beyond those seen here, so show it varied tissue under varied stains.
    A batch may also be a dict of the network's arguments. With `part`, only the part of that name is run.
    """
    network = fold_batch_norms(copy.deepcopy(network.get_submodule(part)).cpu())
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    ranges: dict[str, list[list[list[float]]]] = {}
    means: dict[str, list[np.ndarray]] = {}

    def note(name: str, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        ranges.setdefault(name, []).append([[x.amin().item(), x.amax().item()] for x in (inputs[0], output)])
        if isinstance(layer, nn.Conv2d):
            means.setdefault(name, []).append(inputs[0].mean(dim=(0, 2, 3)).numpy())

    for name, layer in network.named_modules(prefix=part):
        if isinstance(layer, nn.Conv2d | BasicBlock | Bottleneck):
            layer.register_forward_hook(partial(note, name))
    with torch.inference_mode(), torch.autocast("cpu", enabled=False):
        for batch in batches:
            if isinstance(batch, dict):
                network(**{name: x.cpu() for name, x in batch.items()})
            else:
                network(batch.cpu())
    if not ranges:
        raise ValueError("batches is empty, but a calibration needs images")
    return Calibration(
        {name: _widest(np.array(seen, np.float32)) for name, seen in ranges.items()},
        {name: np.mean(seen, axis=0) for name, seen in means.items()},
    )


def _widest(ranges: np.ndarray) -> np.ndarray:
    return np.column_stack([ranges[..., 0].min(axis=0), ranges[..., 1].max(axis=0)])
