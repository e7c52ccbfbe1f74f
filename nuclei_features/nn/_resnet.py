"""The ImageNet ResNet (He et al., 2016)."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from ._bands import in_bands
from ._blocks import BasicBlock, Bottleneck, stage

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """From values between 0 and 1, or from bytes."""
    if not images.is_floating_point():
        images = images / 255
    return (images - images.new_tensor(mean)[:, None, None]) / images.new_tensor(std)[:, None, None]


class ResNet(nn.Module):
    """A ResNet without its classifier: from RGB, between 0 and 1 or as bytes, to the output of each stage.

    Parameters
    ----------
    blocks : sequence of int
        The number of blocks in each stage; fewer than four stages cut the network short.
    bottleneck : bool
        True for ResNet-50 and deeper.
    mean, std : three floats
        By which the weights expect each channel to be normalised; ImageNet's by default.
    """

    def __init__(
        self,
        blocks: Sequence[int] = (2, 2, 2, 2),
        bottleneck: bool = False,
        mean: Sequence[float] = MEAN,
        std: Sequence[float] = STD,
    ) -> None:
        super().__init__()
        self.mean, self.std = tuple(mean), tuple(std)
        self.config: dict[str, Any] = {
            "blocks": tuple(blocks),
            "bottleneck": bottleneck,
            "mean": self.mean,
            "std": self.std,
        }
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.channels = [(256 if bottleneck else 64) << i for i in range(len(blocks))]
        self.strides = [4 << i for i in range(len(blocks))]
        self.reach = 5  # how far, in pixels, a cell of the last stage sees to either side
        for i, (n_blocks, inputs, outputs) in enumerate(zip(blocks, [64, *self.channels], self.channels, strict=False)):
            block = Bottleneck if bottleneck else BasicBlock
            self.add_module(f"layer{i + 1}", stage(block, inputs, outputs, n_blocks, 2 if i else 1))
            wide_convolutions = n_blocks if bottleneck else 2 * n_blocks
            self.reach += self.strides[max(i - 1, 0)] + (wide_convolutions - 1) * self.strides[i]

    def _stem(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(self.bn1(self.conv1(normalised(x, self.mean, self.std))), 3, 2, 1).relu_()

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self._stem(x) if self.training else in_bands(self._stem, [x], stride=4, halo=2)
        outputs = []
        for i in range(len(self.channels)):
            x = self.get_submodule(f"layer{i + 1}")(x)
            outputs.append(x)
        return outputs
