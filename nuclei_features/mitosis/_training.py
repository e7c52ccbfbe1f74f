"""The detector's network, and the loss that trains it."""

from typing import Any

import torch
from torch import Tensor

from ..nn import DetectionLoss, PointDetector, pretrained_resnet
from ..nn._restore import seeded
from ..training import Objective
from ._recipes import Recipe


def new_network(backbone: Any, recipe: Recipe, gated: bool, seed: int) -> PointDetector:
    resnet = None if backbone == "csp" else pretrained_resnet(backbone, recipe.n_stages)
    with seeded(seed):
        network = PointDetector(None if resnet is None else resnet.config, recipe.neck_width, gated)
    if resnet is not None:
        network.backbone.load_state_dict(resnet.state_dict())
    return network


class Detection(Objective):
    """The mean loss of the annotated patches. The others pass through the network for RP-DAC's sake."""

    def __init__(self, network: PointDetector, box: float) -> None:
        super().__init__()
        self.network, self.loss = network, DetectionLoss(box)

    def forward(self, images: Tensor, points: Tensor, annotated: Tensor) -> Tensor:
        losses = torch.where(annotated, self.loss(self.network(images), points), 0)
        return losses.sum() / annotated.sum().clamp(min=1)
