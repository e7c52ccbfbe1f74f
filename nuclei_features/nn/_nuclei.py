"""The heads that find, outline and type nuclei."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._bands import in_bands
from ._blocks import convolution_unit
from ._resnet import normalised
from ._tissue import TissueNetwork

TYPES = ("epithelial", "immune", "stromal")
UNITS = (1, 1, 4, 4)  # of the decoder's maps, so that its last layer gives values of like size
DETAIL_MEAN, DETAIL_STD = (0.6,) * 3, (0.25,) * 3  # by which the decoder normalises the images


class NucleiNetwork(nn.Module):
    """A `TissueNetwork` with those heads. It gives the decoder's maps, and the backbone's for `type_logits`.

    Parameters
    ----------
    **tissue
        Of the `TissueNetwork`.
    """

    type_names = TYPES

    def __init__(self, **tissue: Any) -> None:
        super().__init__()
        self.tissue = TissueNetwork(**tissue)
        self.config = self.tissue.config
        self.decoder = NucleiDecoder(self.tissue.backbone.channels)
        self.types = nn.Linear(self.tissue.head_features, len(TYPES))

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        stages = self.tissue.backbone(images)
        return self.decoder(images, stages), stages

    def type_logits(self, stages: Sequence[Tensor], owners: Tensor, points: Tensor) -> Tensor:
        return self.types(self.tissue.head(self.tissue.read(stages, owners, points)))


class NucleiDecoder(nn.Module):
    """From images and their backbone's maps to four maps at the images' own resolution.

    They are the logit of a nucleus's centre, the logit of being inside one, and the x and y of the way to its centre,
    in pixels.

    Parameters
    ----------
    channels : three ints
        Of the backbone's stages, at strides 4, 8 and 16.
    width : int, default=64
    """

    reach = 32  # pixels that it adds to the backbone's

    def __init__(self, channels: Sequence[int], width: int = 64) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels)
        self.coarse = convolution_unit(width, width)
        self.middle = nn.Sequential(convolution_unit(width, width), nn.Conv2d(width, width // 2, 1))
        self.detail = nn.Conv2d(3, width // 2, 4, 2, 1)
        self.fine = convolution_unit(width // 2, width // 2)
        self.maps = nn.Conv2d(width // 2, 4 * 4, 1)

    def forward(self, images: Tensor, maps: Sequence[Tensor]) -> Tensor:
        fourth, eighth, sixteenth = maps
        coarse = self.coarse(self.laterals[1](eighth).add_(_doubled(self.laterals[2](sixteenth))))
        inputs = images, fourth, coarse
        return self._finer(*inputs) if self.training else in_bands(self._finer, inputs, stride=8, halo=1)

    def _finer(self, images: Tensor, fourth: Tensor, coarse: Tensor) -> Tensor:
        x = self.middle(self.laterals[0](fourth).add_(_doubled(coarse)))
        x = self.detail(normalised(images, DETAIL_MEAN, DETAIL_STD)).add_(_doubled(x)).relu_()
        x = self.maps(self.fine(x))
        return functional.pixel_shuffle(x, 2) * torch.tensor(UNITS, dtype=torch.float32, device=x.device)[:, None, None]


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)
