"""The tissue network: it runs once over a tile, and is read at each nucleus."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._blocks import convolution_unit
from ._resnet import ResNet

# Which stage each reading takes, and the radius of its window in that stage's cells. The last is the wide view.
READINGS = ((0, 2.0), (1, 1.5), (2, 1.5), (2, 3.0))
ENCODING = 128


class TissueNetwork(nn.Module):
    """ResNet-18's first three stages, and a head that turns their readings at a point into an encoding.

    Call it as ``network(images, owners, points)``.

    Parameters
    ----------
    blocks : three ints, default=(2, 2, 2)
    readings : sequence of (stage, radius)
        Each is a mean of a stage's map around the point, under a cos² window of that many cells.
    hidden : int, default=256
        The width of the head.

    Attributes
    ----------
    reach : int
        How far, in pixels, an encoding depends on the image to either side of its point.
    """

    def __init__(
        self,
        blocks: Sequence[int] = (2, 2, 2),
        readings: Sequence[tuple[int, float]] = READINGS,
        hidden: int = 256,
    ) -> None:
        super().__init__()
        self.readings = tuple((int(stage), float(radius)) for stage, radius in readings)
        self.config: dict[str, Any] = {"blocks": tuple(blocks), "readings": self.readings, "hidden": hidden}
        self.backbone = ResNet(blocks)
        self.n_readings = sum(self.backbone.channels[stage] for stage, _ in self.readings)
        self.out_features = ENCODING
        widest = max(self.backbone.strides[stage] * radius for stage, radius in self.readings)
        self.reach = self.backbone.reach + math.ceil(widest)
        self.head = nn.Sequential(
            nn.Linear(self.n_readings, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, ENCODING, bias=False),
            nn.BatchNorm1d(ENCODING),
        )

    def forward(self, images: Tensor, owners: Tensor, points: Tensor) -> Tensor:
        return self.head(self.read(self.backbone(images), owners, points))

    def read(self, maps: Sequence[Tensor], owners: Tensor, points: Tensor) -> Tensor:
        """The backbone's maps at some points, as float32 of shape (n_points, n_readings).

        `owners` says which image of the batch each point is in; `points` are x and y in that image's pixels.
        """
        strides = self.backbone.strides
        means = [window_means(maps[stage], owners, points / strides[stage], radius) for stage, radius in self.readings]
        return torch.cat(means, dim=1)


def window_means(cells: Tensor, owners: Tensor, points: Tensor, radius: float) -> Tensor:
    """Means of maps of shape (n, channels, height, width) around points that are given in cells.

    The window falls smoothly to zero, so a mean changes little as its point moves from one cell to the next.
    """
    _, channels, height, width = cells.shape
    nearby = (points - radius).floor().long()[..., None] + 1 + torch.arange(math.ceil(2 * radius), device=cells.device)
    distances = ((nearby - points[..., None]) / radius).clamp(-1, 1)
    inside = nearby.clamp(min=0).minimum(nearby.new_tensor([[width - 1], [height - 1]]))
    weights = torch.cos(distances * math.pi / 2) ** 2 * (inside == nearby) + 1e-12
    across, down = (weights / weights.sum(dim=2, keepdim=True)).float().unbind(dim=1)
    places = (owners[:, None, None] * height + inside[:, 1, :, None]) * width + inside[:, 0, None, :]
    picked = functional.embedding(places.flatten(1), cells.permute(0, 2, 3, 1).reshape(-1, channels))
    return (picked * (down[:, :, None] * across[:, None, :]).flatten(1)[..., None]).sum(dim=1)


class NucleiDecoder(nn.Module):
    """From images and their backbone's maps to four maps at the images' own resolution.

    They are the logit of a nucleus's centre, the logit of being inside one, and the x and y of the way to its centre.

    Parameters
    ----------
    channels : three ints
        Of the backbone's stages, at strides 4, 8 and 16.
    width : int, default=64
    """

    reach = 32  # pixels that it adds to the backbone's

    def __init__(self, channels: Sequence[int] = (64, 128, 256), width: int = 64) -> None:
        super().__init__()
        self.config: dict[str, Any] = {"channels": tuple(channels), "width": width}
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels)
        self.coarse = convolution_unit(width, width)
        self.middle = nn.Sequential(convolution_unit(width, width), nn.Conv2d(width, width // 2, 1))
        self.detail = nn.Conv2d(3, width // 2, 4, 2, 1)
        self.fine = convolution_unit(width // 2, width // 2)
        self.maps = nn.Conv2d(width // 2, 4 * 4, 1)

    def forward(self, images: Tensor, maps: Sequence[Tensor]) -> Tensor:
        fourth, eighth, sixteenth = (lateral(stage) for lateral, stage in zip(self.laterals, maps, strict=True))
        x = self.coarse(eighth.add_(_doubled(sixteenth)))
        x = self.middle(fourth.add_(_doubled(x)))
        x = self.fine(self.detail(4 * (images - 0.6)).add_(_doubled(x)).relu_())
        return functional.pixel_shuffle(self.maps(x), 2)


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)
