"""The Barlow Twins encoder."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from torch import Tensor, nn

from ..nn import BarlowTwinsLoss, SResNet, projector
from ..training import Objective
from ._trained import DOMAIN_WEIGHT, TrainedEncoder, Views


class BTEncoder(TrainedEncoder):
    """Learns without labels, by making two views of a nucleus agree while the features stay uncorrelated.

    Half of the time, the second view is of a nearby nucleus that looks alike. The output is the network's
    encoding, standardised and of unit length, followed by up to 12 plain descriptors of size, tone and crowding.
    ``recipe="paper"`` has neither look-alikes nor descriptors.

    Parameters
    ----------
    lambda_ : float, default=0.03
        The weight of the correlations between different features.
    """

    _prefix = "bt"
    _pairs_lookalikes = True
    lambda_: float

    def __init__(
        self,
        *,
        lambda_: float = 0.03,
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

        return super().search_space() | {"lambda_": FloatDistribution(1 / 1280, 1 / 12.8, log=True)}

    def _objective(self, network: SResNet, targets: np.ndarray) -> Objective:
        check_scalar(self.lambda_, "lambda_", Real, min_val=0)
        return _Twins(network, projector(network.out_features, self._recipe.projector_width, 64), self.lambda_)


class _Twins(Objective):
    def __init__(self, network: SResNet, head: nn.Module, lambda_: float) -> None:
        super().__init__()
        self.network, self.head, self.loss = network, head, BarlowTwinsLoss(lambda_)

    def forward(self, views: Views, targets: Tensor) -> Tensor:
        return self.loss(*self.head(self.network(**views)).chunk(2))
