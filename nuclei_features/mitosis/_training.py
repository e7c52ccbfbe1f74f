"""Training the detector's networks: the screen, and then the judge on what the screen gets wrong."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..detection import Cascade, Scanner, Screen
from ..nn import DetectionLoss, PointDetector, Runtime, pretrained_resnet, seeded
from ..training import Adaptation, Budget, Optimisation, Schedule, Trained, train
from ._curriculum import Curriculum, epoch_size
from ._metric import RADIUS
from ._mining import mine
from ._places import Case
from ._recipes import BOX, PROMISING, SCREEN, SCREEN_RESOLUTION, SCREEN_SHARE, Recipe

USUAL_STEPS = 500
MOST_EPOCHS = 200  # unless `max_epochs` is given


class _AnnotatedLoss(nn.Module):
    """The mean loss of the annotated patches. The others pass through the network for RP-DAC's sake."""

    def __init__(self, loss: DetectionLoss) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, cells: Any, targets: dict[str, Tensor]) -> Tensor:
        losses = torch.where(targets["annotated"], self.loss(cells, targets["points"]), 0)
        return losses.sum() / targets["annotated"].sum().clamp(min=1)


@dataclass(frozen=True)
class Trainer:
    """The first seven fields are as the parameters of a `MitosisDetector`."""

    recipe: Recipe
    resolution: float
    backbone: Any
    gates: bool
    domain_weight: float
    stain_augmentation: bool
    batch_size: int
    optimisation: Optimisation
    budget: Budget
    runtime: Runtime
    random: np.random.Generator

    def train(self, cases: list[Case], domains: np.ndarray, judges: list[Case]) -> tuple[Cascade, Trained]:
        """`domains` has a row for each case. Time is left to scan the `judges` afterwards."""
        epoch = epoch_size(cases, self.recipe) / self._step_size
        steps, deadline, screen = self.budget.steps(epoch, USUAL_STEPS, MOST_EPOCHS), self.budget.deadline, None
        if self.recipe.screened:
            schedule = Schedule(math.ceil(steps / 2), deadline, share=1 / 6)
            scanner, _ = self._for_screen()._train_one("screen", cases, domains, schedule)
            cases, cut = mine(cases, scanner, self.runtime, self.random)
            screen = Screen(scanner, cut, SCREEN_SHARE, share_radius=RADIUS, promising=PROMISING)
        schedule = Schedule(steps, deadline, epoch=epoch, reserve=self._steps_to_scan(judges))
        judge, trained = self._train_one("MitosisDetector", cases, domains, schedule)
        return Cascade(judge, screen, self.runtime.precision), trained

    @property
    def _step_size(self) -> int:
        return self.batch_size * self.optimisation.accumulate

    def _for_screen(self) -> "Trainer":
        unwatched = replace(self.optimisation, callbacks=None)
        return replace(self, recipe=SCREEN, resolution=SCREEN_RESOLUTION, domain_weight=0, optimisation=unwatched)

    def _steps_to_scan(self, cases: list[Case]) -> float:
        cost = 0.15 if self.recipe.screened else 2  # of scanning a pixel, over that of training on one
        pixels = sum(math.prod(case.image.at(self.resolution).shape) for case in cases)
        return cost * pixels / (self._step_size * self.recipe.side(self.resolution) ** 2)

    def _train_one(
        self, title: str, cases: list[Case], domains: np.ndarray, schedule: Schedule
    ) -> tuple[Scanner, Trained]:
        network = self._new_network()
        curriculum = Curriculum(
            cases,
            domains,
            self.recipe,
            self.resolution,
            n_draws=schedule.steps * self._step_size,
            stains=self.stain_augmentation,
            adapts=bool(self.domain_weight and domains.size),
            random=self.random,
        )
        adaptation = Adaptation(
            network,
            tapped=network.neck,
            channels=sum(network.channels),
            domains=curriculum.tissue_domains,
            show=curriculum.plain_tissue,
            batch_size=max(self.batch_size // 2, 2),
            weight=self.domain_weight,
            random=self.random,
        )
        trained = train(
            network,
            _AnnotatedLoss(DetectionLoss(BOX / self.resolution, self.recipe.focus)),
            curriculum.batches(self.batch_size),
            schedule,
            self.optimisation,
            self.runtime,
            adaptation=adaptation,
            title=title,
        )
        return self.recipe.scanner(network, self.resolution), trained

    def _new_network(self) -> PointDetector:
        blocks = self.recipe.blocks
        resnet = None if self.backbone == "csp" else pretrained_resnet(self.backbone, len(blocks))
        shape = None
        if resnet is not None:
            shape = resnet.config | {"blocks": tuple(map(min, resnet.config["blocks"], blocks))}
        with seeded(int(self.random.integers(2**63))):
            network = PointDetector(shape, self.recipe.neck_width, bool(self.gates))
        if resnet is not None:
            network.backbone.load_state_dict(resnet.state_dict(), strict=False)
        return network
