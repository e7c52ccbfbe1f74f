"""Building and training one of the detector's networks."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..nn import DetectionLoss, PointDetector, on_cpu, pretrained_resnet, seeded
from ..training import Adapted, Objective, Schedule, train
from ._curriculum import Curriculum
from ._places import Case
from ._recipes import BOX, Recipe


class _Detection(Objective):
    """The mean loss of the annotated patches. The others pass through the network for RP-DAC's sake."""

    def __init__(self, network: PointDetector, loss: DetectionLoss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, images: Tensor, points: Tensor, annotated: Tensor) -> Tensor:
        losses = torch.where(annotated, self.loss(self.network(images), points), 0)
        return losses.sum() / annotated.sum().clamp(min=1)


class Trained(NamedTuple):
    network: PointDetector
    history: pd.DataFrame
    spread: np.ndarray


@dataclass(frozen=True)
class Trainer:
    """`settings` has the parameters of a `MitosisDetector`, and `domains` a row for each case."""

    settings: Any
    domains: np.ndarray
    device: torch.device
    random: np.random.Generator

    def train(
        self, title: str, cases: list[Case], recipe: Recipe, resolution: float, schedule: Schedule, domain_weight: float
    ) -> Trained:
        settings, network = self.settings, self._new_network(recipe)
        adapts, n_draws = bool(domain_weight and self.domains.size), schedule.steps * self.step_size
        curriculum = Curriculum(
            cases, self.domains, recipe, resolution, n_draws, settings.stain_augmentation, adapts, self.random
        )
        objective: Objective = _Detection(network, DetectionLoss(BOX / resolution, recipe.focus))
        if adapts:
            plain, channels = curriculum.plain_batches(max(settings.batch_size // 2, 2)), sum(network.channels)
            objective = Adapted(
                objective, network, network.neck, channels, self.domains, plain, domain_weight, self.random
            )
        history = train(
            objective,
            curriculum.batches(settings.batch_size),
            schedule,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            accumulate=settings.accumulate,
            device=self.device,
            title=title,
            verbose=settings.verbose,
        )
        on_cpu(network)
        return Trained(network, history, objective.spread() if isinstance(objective, Adapted) else np.empty(0))

    @property
    def step_size(self) -> int:
        return self.settings.batch_size * self.settings.accumulate

    def _new_network(self, recipe: Recipe) -> PointDetector:
        backbone = self.settings.backbone
        resnet = None if backbone == "csp" else pretrained_resnet(backbone, len(recipe.blocks))
        shape = None
        if resnet is not None:
            shape = resnet.config | {"blocks": tuple(map(min, resnet.config["blocks"], recipe.blocks))}
        with seeded(int(self.random.integers(2**63))):
            network = PointDetector(shape, recipe.neck_width, bool(self.settings.gates))
        if resnet is not None:
            network.backbone.load_state_dict(resnet.state_dict(), strict=False)
        return network
