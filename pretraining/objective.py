"""The losses that train the tissue network and its heads together."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from nuclei_features.nn import BarlowTwinsLoss, NucleiNetwork, pretrained_resnet

from .batches import TAUGHT, UNKNOWN
from .sets import CONSEP_TYPES

FIRST_WEIGHTS = {"broad": 1, "fine": 0.5, "shape": 2, "twins": 0.02, "centres": 15, "inside": 4, "ways": 0.5}
WEIGHTS = FIRST_WEIGHTS | {"teacher": 3, "centres": 50, "inside": 12, "ways": 1.5}


class Lessons(nn.Module):
    """The network, the heads that ship with it, and those that only shape its encoding."""

    def __init__(self) -> None:
        super().__init__()
        self.network = NucleiNetwork()
        self.network.tissue.backbone.load_state_dict(pretrained_resnet("resnet18", 3).state_dict())
        nn.init.constant_(self.network.decoder.maps.bias[:4], -3)  # centres are rare
        width = self.network.tissue.head_features
        self.fine, self.shape = nn.Linear(width, len(CONSEP_TYPES)), nn.Linear(width, 2)
        self.projector = nn.Sequential(nn.Linear(width, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 64))
        self.pupil = nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, TAUGHT))
        self.twins = BarlowTwinsLoss(0.03)

    def forward(
        self,
        images: Tensor,
        owners: Tensor,
        points: Tensor,
        types: Tensor,
        shapes: Tensor,
        tokens: Tensor,
        complete: Tensor,
        maps: Tensor,
    ) -> dict[str, Tensor]:
        with torch.autocast(images.device.type, torch.bfloat16):
            drawn, stages = self.network(images)
        drawn, tissue = drawn[complete], self.network.tissue
        encoding = tissue.head(tissue.read(stages, owners, points))
        cross_entropy, distance = functional.binary_cross_entropy_with_logits, functional.smooth_l1_loss
        return {
            "broad": _classification(self.network.types(encoding), types[:, 0]),
            "fine": _classification(self.fine(encoding), types[:, 1]),
            "shape": _where_known(distance, self.shape(encoding), shapes - shapes.new_tensor([1.7, 0.5]), beta=0.2),
            "teacher": _where_known(functional.mse_loss, self.pupil(encoding), tokens),
            "twins": self.twins(*self.projector(encoding).chunk(2)),
            "centres": _where_known(cross_entropy, drawn[:, 0], maps[:, 0]),
            "inside": _where_known(cross_entropy, drawn[:, 1], maps[:, 1]),
            "ways": _where_known(distance, drawn[:, 2:], maps[:, 2:]),
        }


def _classification(logits: Tensor, classes: Tensor) -> Tensor:
    total = functional.cross_entropy(logits, classes, label_smoothing=0.1, reduction="sum")
    return total / (classes != UNKNOWN).sum().clamp(min=1)


def _where_known(loss: Callable[..., Tensor], output: Tensor, truth: Tensor, **options: float) -> Tensor:
    known = truth.isfinite()
    return (loss(output, truth.nan_to_num(), reduction="none", **options) * known).sum() / known.sum().clamp(min=1)
