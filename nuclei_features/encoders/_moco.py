"""The MoCo encoder."""

import copy
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn

from ..nn import MoCoLoss, SResNet, projector
from ..training import Objective
from ._trained import DOMAIN_WEIGHT, TrainedEncoder, Views


class MoCoEncoder(TrainedEncoder):
    """Learns without labels, by telling another view of a nucleus from a queue of other nuclei.

    The output is laid out as `BTEncoder`'s is.

    Parameters
    ----------
    momentum : float, default=0.99
        How much of itself the key network keeps at each step.
    queue_size : int, default=4096
    temperature : float, default=0.2
    """

    _prefix = "moco"
    momentum: float
    queue_size: int
    temperature: float

    def __init__(
        self,
        *,
        momentum: float = 0.99,
        queue_size: int = 4096,
        temperature: float = 0.2,
        sdcl: bool = False,
        inject_size: bool = True,
        context: bool | int = True,
        depth: int | tuple[int, int, int] = 1,
        width: int = 16,
        domain_weight: float = DOMAIN_WEIGHT,
        recipe: str = "fast",
        max_epochs: int | None = None,
        max_samples: int | None = 20_000,
        max_time: float | None = None,
        batch_size: int = 128,
        lr: float = 0.004,
        weight_decay: float = 0.05,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = True,
    ) -> None:
        self._store(locals())

    def search_space(self) -> dict[str, Any]:
        from optuna.distributions import FloatDistribution

        return super().search_space() | {"temperature": FloatDistribution(0.05, 1, log=True)}

    def _objective(self, network: SResNet, targets: np.ndarray) -> Objective:
        check_scalar(self.momentum, "momentum", Real, min_val=0, max_val=1)
        check_scalar(self.queue_size, "queue_size", Integral, min_val=2)
        check_scalar(self.temperature, "temperature", Real, min_val=0, include_boundaries="neither")
        return _Contrast(network, MoCoLoss(64, self.queue_size, self.temperature), self.momentum)


class _Contrast(Objective):
    def __init__(self, network: SResNet, loss: MoCoLoss, momentum: float) -> None:
        super().__init__()
        self.query = nn.ModuleList([network, projector(network.out_features, 128, 64)])
        self.key = copy.deepcopy(self.query).requires_grad_(False)
        self.loss, self.momentum = loss, momentum

    def forward(self, views: Views, targets: Tensor) -> Tensor:
        queries, keys = (
            head(network(**{name: view.chunk(2)[half] for name, view in views.items()}))
            for half, (network, head) in enumerate((self.query, self.key))
        )
        return self.loss(queries, keys, targets)

    @torch.no_grad()
    def after_step(self) -> None:
        for key, query in zip(self.key.parameters(), self.query.parameters(), strict=True):
            key.lerp_(query, 1 - self.momentum)
