"""The loss of a detector whose boxes all have one size."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._detector import Cells

BOX_WEIGHT = 0.2


class DetectionLoss(nn.Module):
    """Focal objectness loss (Lin et al., 2017) plus distance-IoU box loss (Zheng et al., 2020), for each image.

    On each map, the cells nearest to a point must find it. The others inside its box are free to, but must point
    to it, and the rest must stay silent. Each map's cells are weighted so that a point counts about once.

    Parameters
    ----------
    box : float
        The side of the box around each point, in pixels.
    gamma : float
        The focal exponent; 0 gives the cross-entropy.
    """

    def __init__(self, box: float, gamma: float = 1.5) -> None:
        super().__init__()
        self.box, self.gamma = box, gamma

    def forward(self, cells: Cells, points: Tensor) -> Tensor:
        """`points` has shape (images, at least 1, 2), padded with infinity. The result has shape (images,)."""
        distance, nearest = (cells.centres[:, None] - points[:, None]).abs().amax(dim=3).min(dim=2)
        reach = (0.75 * cells.strides).clamp(min=self.box / 5)
        positive = distance <= reach
        inside, weight = positive | (distance <= self.box / 2), (cells.strides / (2 * reach)) ** 2 / 3
        against = torch.where(positive, -cells.logits, cells.logits)
        objectness = torch.exp(self.gamma * functional.logsigmoid(against)) * functional.softplus(against)
        targets = points.gather(1, nearest[..., None].expand(-1, -1, 2))
        gap = torch.where(inside[..., None], cells.points - targets, 0).abs() / self.box
        overlap = (1 - gap).clamp(min=0).prod(dim=2)
        box = 1 - overlap / (2 - overlap) + gap.square().sum(dim=2) / (1 + gap).square().sum(dim=2)
        return (weight * ((positive | ~inside) * objectness + BOX_WEIGHT * box)).sum(dim=1)
