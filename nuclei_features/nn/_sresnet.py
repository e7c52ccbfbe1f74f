"""The small ResNet that encodes a nucleus."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from ._blocks import BasicBlock, convolution_unit, stage
from ._layout import laid_out
from ._sdcl import ScaleDependentConv2d


class SResNet(nn.Module):
    """From a 32×32 view, with values from 0 to 1, to its encoding. The defaults are the paper's network.

    Call it as ``network(x, sizes, context)``; the last two are needed only by the options that use them.

    Parameters
    ----------
    depth : int or three ints, default=(3, 4, 3)
        Residual blocks in each of the three stages.
    width : int, default=32
        Channels of the first stage; each later stage doubles them.
    in_channels : int, default=3
    sdcl : bool, default=False
        Make the first convolution scale-dependent.
    inject_size : bool, default=False
        Join the standardised logarithms of `sizes` to the pooled features.
    context : bool, default=False
        Add a smaller branch, which sees a second image of `in_channels` channels.
    kernel_size, stride : int, default=3 and 1
        Of the first convolution.
    encoding : int, default=128
        The width of the layer that joins sizes or context to the pooled features.
    context_width : int, default=16
        Channels of the context branch's first layer.

    Attributes
    ----------
    out_features : int
        `encoding` where there are sizes or context to join; else ``4 * width``.
    """

    def __init__(
        self,
        depth: int | Sequence[int] = (3, 4, 3),
        *,
        width: int = 32,
        in_channels: int = 3,
        sdcl: bool = False,
        inject_size: bool = False,
        context: bool = False,
        kernel_size: int = 3,
        stride: int = 1,
        encoding: int = 128,
        context_width: int = 16,
    ) -> None:
        super().__init__()
        blocks = tuple(depth) if isinstance(depth, Sequence) else (depth,) * 3
        if len(blocks) != 3 or not all(isinstance(n, Integral) and n >= 1 for n in blocks):
            raise ValueError(f"depth is {depth!r}, but must be a positive integer, or one for each of three stages")
        self.config: dict[str, Any] = {
            "depth": blocks,
            "width": width,
            "in_channels": in_channels,
            "sdcl": sdcl,
            "inject_size": inject_size,
            "context": context,
            "kernel_size": kernel_size,
            "stride": stride,
            "encoding": encoding,
            "context_width": context_width,
        }
        self.stem: ScaleDependentConv2d | nn.Conv2d
        if sdcl:
            self.stem = ScaleDependentConv2d(in_channels, width, kernel_size, stride=stride)
        else:
            self.stem = nn.Conv2d(in_channels, width, kernel_size, stride, kernel_size // 2, bias=False)
        self.stem_norm = nn.BatchNorm2d(width)
        self.stages = nn.Sequential(
            stage(BasicBlock, width, width, blocks[0], 1),
            stage(BasicBlock, width, 2 * width, blocks[1], 2),
            stage(BasicBlock, 2 * width, 4 * width, blocks[2], 2),
        )
        self.size_norm = nn.BatchNorm1d(2, eps=1e-3) if inject_size else None
        self.context_branch = _context_branch(in_channels, context_width) if context else None
        joined = 4 * width + (2 if inject_size else 0) + (4 * context_width if context else 0)
        self.out_features = encoding if inject_size or context else joined
        self.join: nn.Module = nn.Identity()
        if inject_size or context:
            self.join = nn.Sequential(nn.Linear(joined, encoding), nn.BatchNorm1d(encoding), nn.ReLU())

    def forward(self, x: Tensor, sizes: Tensor | None = None, context: Tensor | None = None) -> Tensor:
        if sizes is None and (self.config["sdcl"] or self.size_norm is not None):
            raise ValueError("sizes is None, but sdcl and inject_size need each nucleus's height and width")
        if context is None and self.context_branch is not None:
            raise ValueError("context is None, but this network has a context branch")
        return self.joined(self.stages(self.first_map(x, sizes)).mean(dim=(2, 3)), sizes, context)

    def first_map(self, x: Tensor, sizes: Tensor | None) -> Tensor:
        """What the stages take."""
        x = self.stem(x - 0.5, sizes) if self.config["sdcl"] else self.stem(laid_out(x) - 0.5)
        return self.stem_norm(laid_out(x)).relu_()

    def joined(self, pooled: Tensor, sizes: Tensor | None, context: Tensor | None = None) -> Tensor:
        """The encoding, from the mean of the last stage's map."""
        parts = [pooled]
        if self.context_branch is not None and context is not None:
            parts.append(self.context_branch(laid_out(context) - 0.5).mean(dim=(2, 3)))
        if self.size_norm is not None and sizes is not None:
            parts.append(self.size_norm(sizes.to(pooled.dtype).log()))
        return self.join(torch.cat(parts, dim=1))


def _context_branch(in_channels: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        convolution_unit(in_channels, width, stride=2),
        convolution_unit(width, 2 * width, stride=2),
        convolution_unit(2 * width, 2 * width),
        convolution_unit(2 * width, 4 * width, stride=2),
    )
