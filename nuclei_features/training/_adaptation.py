"""Adding RP-DAC's two alternating steps to any objective."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from skorch.utils import to_device
from torch import Tensor, nn

from ..nn import RPDAC, seeded
from ._loop import Objective

CLASSIFIER_LR = 0.002
MAX_DOMAINS = 4096  # the prototypes take the square of their number


class Adapted(Objective):
    """An objective that also hides the domain from an `RPDAC`, which takes a step of its own after each of ours.

    Parameters
    ----------
    objective : Objective
    network, tapped : Module
        The network that `objective` calls, and the part of it whose output the classifier reads.
    channels : int
        Of that output.
    domains : array of shape (n, n_kinds)
        Numbered from 0.
    plain_batches : iterator
        Of the network's arguments without augmentation, and their domains.
    weight : float
        Of the confusion loss.
    random : Generator
    """

    def __init__(
        self,
        objective: Objective,
        network: nn.Module,
        tapped: nn.Module,
        channels: int,
        domains: np.ndarray,
        plain_batches: Iterator[tuple[dict[str, Tensor], Tensor]],
        weight: float,
        random: np.random.Generator,
    ) -> None:
        super().__init__()
        if (most := domains.max() + 1) > MAX_DOMAINS:
            raise ValueError(
                f"a kind of domains has {most} values, but RP-DAC takes at most {MAX_DOMAINS}; "
                "give each tile or crop the slide that it is from"
            )
        self.objective, self.network, self.tapped = objective, network, tapped
        with seeded(int(random.integers(2**63))):
            self.classifier = RPDAC(channels, (domains.max(axis=0) + 1).tolist())
        self.plain_batches, self.weight = plain_batches, weight
        self.optimizer = torch.optim.AdamW(self.classifier.parameters(), CLASSIFIER_LR)

    def _with_features(self, module: nn.Module, arguments: dict[str, Any]) -> tuple[Any, Any]:
        seen = []
        with self.tapped.register_forward_hook(lambda _, inputs, output: seen.append(output)):
            return module(**arguments), seen[0]

    def forward(self, **batch: Any) -> Tensor:
        loss, features = self._with_features(self.objective, batch)
        return loss + self.weight * self.classifier.confusion_loss(features)

    def spread(self) -> np.ndarray:
        return self.classifier.spread().cpu().numpy()

    def after_step(self) -> None:
        self.objective.after_step()
        device = self.classifier.prototypes[0].device
        inputs, domains = next(self.plain_batches)
        self.network.eval()  # so that not even batch norm's statistics change
        with torch.no_grad():
            _, features = self._with_features(self.network, to_device(inputs, device))
        self.network.train()
        self.classifier.classifier_loss(features, domains.to(device)).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()  # the network's optimiser skips weights that have no gradient
