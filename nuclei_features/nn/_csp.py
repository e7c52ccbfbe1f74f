"""Cross-stage partial blocks (Wang et al., 2020), and a backbone of them in the shape of YOLOv5s."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._blocks import convolution_unit


class CSPBlock(nn.Module):
    """Half of the channels pass through `depth` bottlenecks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.through, self.round = convolution_unit(inputs, half, 1), convolution_unit(inputs, half, 1)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(convolution_unit(half, half, 1), convolution_unit(half, half)) for _ in range(depth)
        )
        self.join = convolution_unit(2 * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.through(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.residual else bottleneck(y)
        return self.join(torch.cat([y, self.round(x)], dim=1))


class _PyramidPooling(nn.Module):
    """Joins each cell to the maxima over 5, 9 and 13 cells around it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = convolution_unit(channels, channels // 2, 1)
        self.join = convolution_unit(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.narrow(x)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        return self.join(torch.cat(pooled, dim=1))


class CSPBackbone(nn.Module):
    """From RGB between 0 and 1 to the output of each of four stages."""

    def __init__(self) -> None:
        super().__init__()
        self.channels, self.strides = [64, 128, 256, 512], [4, 8, 16, 32]
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 6, 2, 2, bias=False), nn.BatchNorm2d(32), nn.ReLU(True))
        stages = [
            nn.Sequential(convolution_unit(inputs, outputs, stride=2), CSPBlock(outputs, outputs, depth, True))
            for (inputs, outputs), depth in zip(pairwise([32, *self.channels]), (1, 2, 3, 1), strict=True)
        ]
        stages[-1].append(_PyramidPooling(self.channels[-1]))
        self.stages = nn.ModuleList(stages)

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [self.stem(x)]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]
