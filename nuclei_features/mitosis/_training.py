"""Training the detector's network, on the mitoses and on what the network itself takes for one."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..detection import Cascade
from ..nn import (
    MITOSIS,
    Calibration,
    DetectionLoss,
    PointDetector,
    ResNet,
    Runtime,
    calibrated,
    pretrained_resnet,
    seeded,
    shipped_network,
)
from ..training import Adaptation, Budget, Optimisation, Schedule, Trained, train
from ._curriculum import Curriculum, epoch_size
from ._mining import mine
from ._places import Case
from ._recipes import BOX, Recipe

USUAL_STEPS = 500
MOST_EPOCHS = 200  # unless `max_epochs` is given
CALIBRATION_PATCHES = 128
GENTLE = 0.2  # the factor on the learning rate of the shipped weights, so that they keep what other labs taught them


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
        steps, deadline = self.budget.steps(epoch, USUAL_STEPS, MOST_EPOCHS), self.budget.deadline
        network, optimisation = self._new_network(), self.optimisation
        if self._starts_trained:
            optimisation = replace(optimisation, lr_factors={"*": GENTLE})
        if self.recipe.mines:
            if not self._starts_trained:  # its false alarms would be of no use yet
                first = Schedule(math.ceil(steps / 2), deadline, share=1 / 4)
                curriculum = self._curriculum(cases, domains, first)
                self._train("first round", network, curriculum, first, replace(optimisation, callbacks=None))
            cases = mine(cases, self.recipe.scanner(network, self.resolution), self.runtime.fastest(), self.random)
        schedule = Schedule(steps, deadline, epoch=epoch, reserve=self._steps_to_scan(judges))
        curriculum = self._curriculum(cases, domains, schedule)
        trained = self._train("MitosisDetector", network, curriculum, schedule, optimisation)
        return self.recipe.cascade(network, self.resolution, self._calibration(network, curriculum)), trained

    @property
    def _starts_trained(self) -> bool:
        return self.backbone == "mitosis" and self.recipe.mines

    @property
    def _step_size(self) -> int:
        return self.batch_size * self.optimisation.accumulate

    def _steps_to_scan(self, cases: list[Case]) -> float:
        cost = 0.4 if self.recipe.mines else 2  # of scanning a pixel, over that of training on one
        pixels = sum(math.prod(case.image.at(self.resolution).shape) for case in cases)
        return cost * pixels / (self._step_size * self.recipe.side(self.resolution) ** 2)

    def _curriculum(self, cases: list[Case], domains: np.ndarray, schedule: Schedule) -> Curriculum:
        return Curriculum(
            cases,
            domains,
            self.recipe,
            self.resolution,
            n_draws=schedule.steps * self._step_size,
            stains=self.stain_augmentation,
            adapts=bool(self.domain_weight and domains.size),
            random=self.random,
        )

    def _calibration(self, network: PointDetector, curriculum: Curriculum) -> Calibration | None:
        """For a backbone in 8 bits, where that is the fastest."""
        if not (self.runtime.has_int8 and self.recipe.mines and isinstance(network.backbone, ResNet)):
            return None
        inputs, _ = next(curriculum.batches(CALIBRATION_PATCHES))
        return calibrated(network, [inputs["images"]], part="backbone")

    def _train(
        self, title: str, network: PointDetector, curriculum: Curriculum, schedule: Schedule, optimisation: Optimisation
    ) -> Trained:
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
        return train(
            network,
            _AnnotatedLoss(DetectionLoss(BOX / self.resolution, self.recipe.focus)),
            curriculum.batches(self.batch_size),
            schedule,
            optimisation,
            self.runtime.fastest(),
            adaptation=adaptation,
            title=title,
        )

    def _new_network(self) -> PointDetector:
        resnet, shape = self._starting_backbone(), None
        if resnet is not None:
            shape = resnet.config | {"blocks": tuple(map(min, resnet.config["blocks"], self.recipe.blocks))}
        with seeded(int(self.random.integers(2**63))):
            network = PointDetector(shape, self.recipe.neck_width, bool(self.gates))
        if self._starts_trained:
            network.load_state_dict(starting_network().state_dict(), strict=False)  # any gates start open
        elif resnet is not None:
            network.backbone.load_state_dict(resnet.state_dict(), strict=False)
        return network.eval()

    def _starting_backbone(self) -> Any:
        """A `ResNet`, or None for the paper's own backbone, which has no weights."""
        if self.backbone == "mitosis":
            return starting_network().backbone
        return None if self.backbone == "csp" else pretrained_resnet(self.backbone, len(self.recipe.blocks))


def starting_network() -> PointDetector:
    return shipped_network(MITOSIS, PointDetector)
