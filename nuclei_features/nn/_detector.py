"""A one-class detector of points at three scales, with the gated neck of Annuscheit and Krumnow (2022)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._blocks import convolution_unit
from ._csp import CSPBackbone, CSPBlock
from ._resnet import ResNet


class GatedConcatenation(nn.Module):
    """``concat(u, 2 · sigmoid(g) · v)``, with one learned `g` for each channel of `v`. It starts as a plain one."""

    def __init__(self, channels: int, gated: bool = True) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(channels)) if gated else None

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return torch.cat([u, v if self.gate is None else 2 * self.gate.sigmoid()[:, None, None] * v], dim=1)


class _Neck(nn.Module):
    """From the coarsest of three maps to the finest, and back."""

    def __init__(self, inputs: Sequence[int], outputs: Sequence[int], gated: bool) -> None:
        super().__init__()
        fine, middle, coarse = outputs
        self.narrow = nn.ModuleList([convolution_unit(inputs[2], middle, 1), convolution_unit(middle, fine, 1)])
        self.shrink = nn.ModuleList(convolution_unit(channels, channels, stride=2) for channels in (fine, middle))
        self.gates = nn.ModuleList(GatedConcatenation(n, gated) for n in (inputs[1], inputs[0], fine, middle))
        sizes = [(middle + inputs[1], middle), (fine + inputs[0], fine), (2 * fine, middle), (2 * middle, coarse)]
        self.blocks = nn.ModuleList(CSPBlock(*size) for size in sizes)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        def join(i: int, u: Tensor, v: Tensor) -> Tensor:
            return self.blocks[i](self.gates[i](u, v))

        coarse = self.narrow[0](coarse)
        middle = self.narrow[1](join(0, functional.interpolate(coarse, middle.shape[2:]), middle))
        fine = join(1, functional.interpolate(middle, fine.shape[2:]), fine)
        middle = join(2, self.shrink[0](fine), middle)
        return [fine, middle, join(3, self.shrink[1](middle), coarse)]


class Cells(NamedTuple):
    """What a detector says at each cell of its three maps, finest first. Places are x, y in pixels."""

    logits: Tensor  # (images, cells): is a point here?
    points: Tensor  # (images, cells, 2): where exactly
    centres: Tensor  # (cells, 2)
    strides: Tensor  # (cells,)


class PointDetector(nn.Module):
    """From RGB between 0 and 1 to `Cells`. The boxes have one size, so a cell predicts only a box's centre.

    Parameters
    ----------
    resnet : mapping, optional
        The arguments of a `ResNet`, whose last three stages are used. Else the backbone is shaped as YOLOv5s's.
    width : int
        The channels of the neck's finest map. They double twice.
    gated : bool
        Whether the neck's four concatenations have gates.
    """

    def __init__(self, resnet: Mapping[str, Any] | None = None, width: int = 128, gated: bool = True) -> None:
        super().__init__()
        self.backbone = CSPBackbone() if resnet is None else ResNet(**resnet)
        self.config = {"resnet": None if resnet is None else self.backbone.config, "width": width, "gated": gated}
        self.channels, self.strides = [width, 2 * width, 4 * width], self.backbone.strides[-3:]
        self.neck = _Neck(self.backbone.channels[-3:], self.channels, gated)
        heads = [nn.Conv2d(channels, 3, 1) for channels in self.channels]
        for head in heads:
            nn.init.normal_(head.weight, std=0.01)
            head.bias = nn.Parameter(torch.tensor([-4.0, 0, 0]))  # nearly every cell is empty
        self.heads = nn.ModuleList(heads)

    def features(self, images: Tensor) -> list[Tensor]:
        """The neck's three outputs, which RP-DAC reads."""
        return self.neck(*self.backbone(images)[-3:])

    def cells(self, features: Sequence[Tensor]) -> Cells:
        outputs, centres, strides = [], [], []
        for head, feature, stride in zip(self.heads, features, self.strides, strict=True):
            rows, columns = (torch.arange(n, device=feature.device) + 0.5 for n in feature.shape[2:])
            outputs.append(head(feature).flatten(2))
            centres.append(torch.cartesian_prod(rows, columns).flip(1) * stride - 0.5)
            strides.append(torch.full_like(centres[-1][:, 0], stride))
        output, centre, step = torch.cat(outputs, dim=2), torch.cat(centres), torch.cat(strides)
        return Cells(output[:, 0], centre + output[:, 1:].mT * step[:, None], centre, step)

    def forward(self, images: Tensor) -> Cells:
        return self.cells(self.features(images))
