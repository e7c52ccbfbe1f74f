"""Adding RP-DAC's two alternating steps to any training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._domains import balanced_rows
from ..nn import RPDAC, seeded
from ._net import AfterUpdate, Net

CLASSIFIER_LR = 0.002
MAX_DOMAINS = 4096  # the prototypes take the square of their number


@dataclass(frozen=True)
class Adaptation:
    """What an `RPDAC` needs to push the domains out of a network's features.

    Attributes
    ----------
    network, tapped : Module
        The network that the trained module calls, and the part of it whose output the classifier reads.
    channels : int
        Of that output.
    domains : array of shape (n_examples, n_kinds)
        Numbered from 0.
    show : callable
        From the numbers of some examples to the network's arguments, without augmentation.
    batch_size : int
        Of the classifier's own step.
    weight : float
        Of the confusion loss.
    random : Generator
    """

    network: nn.Module
    tapped: nn.Module
    channels: int
    domains: np.ndarray
    show: Callable[[np.ndarray], dict[str, Tensor]]
    batch_size: int
    weight: float
    random: np.random.Generator

    @property
    def is_active(self) -> bool:
        return bool(self.weight and self.domains.size)


def adapted(
    module: nn.Module, criterion: nn.Module, adaptation: Adaptation
) -> tuple[nn.Module, nn.Module, "ClassifierStep"]:
    """A module and a criterion that also confuse an `RPDAC`, and the callback in which that takes its own step."""
    if (most := adaptation.domains.max() + 1) > MAX_DOMAINS:
        raise ValueError(
            f"a kind of domains has {most} values, but RP-DAC takes at most {MAX_DOMAINS}; "
            "give each tile or crop the slide that it is from"
        )
    with seeded(int(adaptation.random.integers(2**63))):
        classifier = RPDAC(adaptation.channels, (adaptation.domains.max(axis=0) + 1).tolist())
    return (
        _Confusing(module, adaptation.tapped, classifier),
        _WithConfusion(criterion, adaptation.weight),
        ClassifierStep(classifier, adaptation),
    )


def _tapping(module: nn.Module, tapped: nn.Module, inputs: dict[str, Tensor]) -> tuple[Any, Any]:
    """A module's output, and that of a part of it."""
    seen = []
    with tapped.register_forward_hook(lambda _, arguments, output: seen.append(output)):
        return module(**inputs), seen[0]


class _Confusing(nn.Module):
    def __init__(self, module: nn.Module, tapped: nn.Module, classifier: RPDAC) -> None:
        super().__init__()
        self.module, self.classifier = module, classifier
        self.tapped = next(name for name, part in module.named_modules() if part is tapped)

    def forward(self, **inputs: Tensor) -> tuple[Any, Tensor]:
        output, features = _tapping(self.module, self.module.get_submodule(self.tapped), inputs)
        return output, self.classifier.confusion_loss(features)


class _WithConfusion(nn.Module):
    def __init__(self, criterion: nn.Module, weight: float) -> None:
        super().__init__()
        self.criterion, self.weight = criterion, weight

    def forward(self, outputs: tuple[Any, Tensor], targets: Any) -> Tensor:
        output, confusion = outputs
        return self.criterion(output, targets) + self.weight * confusion


class ClassifierStep(AfterUpdate):
    """Teaches the classifier the domains of plain examples, a rare one as often as a common one."""

    def __init__(self, classifier: RPDAC, adaptation: Adaptation) -> None:
        self.classifier, self.adaptation = classifier, adaptation

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.optimizer_ = torch.optim.AdamW(self.classifier.parameters(), CLASSIFIER_LR)
        self.rows_ = balanced_rows(self.adaptation.domains, self.adaptation.batch_size, self.adaptation.random)

    def on_update(self, net: Net) -> None:
        adaptation, runtime, rows = self.adaptation, net.runtime, next(self.rows_)
        inputs = {name: runtime.put(tensor) for name, tensor in adaptation.show(rows).items()}
        adaptation.network.eval()  # so that not even batch norm's statistics change
        with runtime.autocast():
            with torch.no_grad():
                _, features = _tapping(adaptation.network, adaptation.tapped, inputs)
            loss = self.classifier.classifier_loss(features, runtime.put(torch.from_numpy(adaptation.domains[rows])))
        adaptation.network.train()
        loss.backward()
        self.optimizer_.step()
        self.optimizer_.zero_grad()  # the network's optimiser skips weights that have no gradient
