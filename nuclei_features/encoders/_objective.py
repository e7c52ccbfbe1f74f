"""What a network is trained to do, and how the close-up and the surroundings are trained in one loop."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from skorch.callbacks import Callback
from torch import Tensor, nn

from ..nn import Runtime, SResNet, TissueNetwork, fastest_precision, laid_out
from ..training import Batch


class Objective(NamedTuple):
    """The loss of a batch is ``criterion(module(**views), targets)``, where `views` holds each view in turn."""

    module: nn.Module
    criterion: nn.Module
    hooks: Sequence[Callback] = ()


class OnPatches(nn.Module):
    """A tissue network as an objective calls it: on patches, each with the same number of points.

    With `keeps_statistics`, its batch norms stay as they are, which a few slides would only make worse.
    """

    def __init__(self, tissue: TissueNetwork, keeps_statistics: bool) -> None:
        super().__init__()
        self.tissue, self.keeps_statistics, self.out_features = tissue, keeps_statistics, tissue.head_features

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.keeps_statistics)

    def forward(self, images: Tensor, points: Tensor) -> Tensor:
        owners = torch.arange(len(points), device=points.device).repeat_interleave(points.shape[1])
        with Runtime(images.device, fastest_precision(images.device)).autocast():
            maps = self.tissue.backbone(images)
        return self.tissue.head(self.tissue.read(maps, owners, points.flatten(0, 1)))


Branch = SResNet | OnPatches


def side_by_side(close_up: Objective, surroundings: Objective) -> Objective:
    """The sum of two losses, for the batches of `paired`. Each branch is taught alone."""
    return Objective(
        _Branches(close_up.module, surroundings.module),
        _Sum(close_up.criterion, surroundings.criterion),
        [*close_up.hooks, *surroundings.hooks],
    )


def paired(close_ups: Iterator[Batch], patches: Iterator[Batch]) -> Iterator[Batch]:
    """skorch wants a batch's inputs to have one length, so each gets a first axis of one."""
    for (views, targets), (patch_views, patch_targets) in zip(close_ups, patches, strict=True):
        yield {name: tensor[None] for name, tensor in (views | patch_views).items()}, (targets, patch_targets)


class _Branches(nn.Module):
    def __init__(self, close_up: nn.Module, surroundings: nn.Module) -> None:
        super().__init__()
        self.close_up, self.surroundings = close_up, surroundings

    def forward(self, images: Tensor, points: Tensor, **views: Tensor) -> tuple[Any, Any]:
        close = self.close_up(**{name: view[0] for name, view in views.items()})
        return close, self.surroundings(images=laid_out(images[0]), points=points[0])


class _Sum(nn.Module):
    def __init__(self, *criteria: nn.Module) -> None:
        super().__init__()
        self.criteria = nn.ModuleList(criteria)

    def forward(self, outputs: Sequence[Any], targets: Sequence[Tensor]) -> Tensor:
        losses = [criterion(*pair) for criterion, *pair in zip(self.criteria, outputs, targets, strict=True)]
        return torch.stack(losses).sum()
