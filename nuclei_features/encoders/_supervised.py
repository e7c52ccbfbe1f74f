"""The supervised encoder."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from torch import Tensor, nn

from .._labels import encode_labels
from ..nn import SResNet
from ..training import Objective
from ._trained import DOMAIN_WEIGHT, TrainedEncoder, Views


class SupervisedEncoder(TrainedEncoder):
    """Learns to classify `y`, skipping the rows where it is missing.

    The output is the classifier's input, standardised and of unit length.

    Parameters
    ----------
    """

    _prefix = "supervised"
    _n_views = 1
    _auto_steps = 2000
    _context_in_nuclei = 14
    _is_supervised = True

    def __init__(
        self,
        *,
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

    def _targets(self, y: Any, n_rows: int) -> np.ndarray:
        return encode_labels(y, n_rows, type(self).__name__)[0]

    def _objective(self, network: SResNet, targets: np.ndarray) -> Objective:
        return _Classification(network, int(targets.max()) + 1, self._recipe.label_smoothing)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _Classification(Objective):
    def __init__(self, network: SResNet, n_classes: int, smoothing: float) -> None:
        super().__init__()
        self.network, self.head = network, nn.Linear(network.out_features, n_classes)
        self.loss = nn.CrossEntropyLoss(label_smoothing=smoothing)

    def forward(self, views: Views, targets: Tensor) -> Tensor:
        return self.loss(self.head(self.network(**views)), targets)
