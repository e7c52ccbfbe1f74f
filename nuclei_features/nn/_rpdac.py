"""The radial prediction domain adaptation classifier (Annuscheit and Krumnow, 2022)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

WIDTH = 64
ANCHOR_WEIGHT = 0.1


class RPDAC(nn.Module):
    """Places a network's features near a learned prototype of their domain, for each kind of domain.

    Train by turns on `classifier_loss`, whose gradient reaches only this module, and on `confusion_loss`, whose
    gradient reaches only the features.

    Parameters
    ----------
    channels : int
        Of all the feature maps together.
    n_domains : sequence of int
        The number of values of each kind of domain, such as scanner, tissue and case.
    """

    def __init__(self, channels: int, n_domains: Sequence[int]) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            *(nn.Conv2d(channels, WIDTH, 1), nn.SiLU()),
            *(nn.Conv2d(WIDTH, WIDTH, 3, 2, 1), nn.SiLU()),
            *(nn.Conv2d(WIDTH, WIDTH, 3, 2, 1), nn.SiLU()),
        )
        self.heads = nn.ModuleList(nn.Linear(WIDTH, n, bias=False) for n in n_domains)
        self.prototypes = nn.ParameterList(0.1 * torch.eye(n) for n in n_domains)

    def forward(self, features: Sequence[Tensor] | Tensor) -> list[Tensor]:
        """From maps, finest first, or from vectors, to a position of shape (n, n_domains[k]) for each kind."""
        maps = [features[..., None, None]] if isinstance(features, Tensor) else features
        joined = torch.cat([functional.interpolate(level, maps[0].shape[2:]) for level in maps], dim=1)
        pooled = self.trunk(joined).mean(dim=(2, 3))
        return [head(pooled).abs() for head in self.heads]

    def classifier_loss(self, features: Sequence[Tensor] | Tensor, domains: Tensor) -> Tensor:
        """Pulls each position and its prototype together, and that prototype to its anchor, the unit vector.

        `domains` holds integers, of shape (n, number of kinds).
        """
        fixed = features.detach() if isinstance(features, Tensor) else [level.detach() for level in features]
        losses = []
        for position, prototypes, domain in zip(self(fixed), self.prototypes, domains.T, strict=True):
            own, anchor = prototypes[domain], functional.one_hot(domain, len(prototypes))
            gaps = (1 - ANCHOR_WEIGHT) * (position - own).square() + ANCHOR_WEIGHT * (own - anchor).square()
            losses.append(gaps.sum(dim=1).mean())
        return torch.stack(losses).sum()

    def confusion_loss(self, features: Sequence[Tensor] | Tensor) -> Tensor:
        """The mean squared distance to all prototypes, which pulls each position to their centre."""
        fixed = {name: weight.detach() for name, weight in self.named_parameters()}
        losses = []
        for position, prototypes in zip(functional_call(self, fixed, (features,)), self.prototypes, strict=True):
            centre = prototypes.detach().mean(dim=0)
            losses.append((position - centre).square().sum(dim=1).mean())
        # The mean over prototypes is the distance to their centre plus their own spread.
        return (torch.stack(losses) + self.spread()).sum()

    def spread(self) -> Tensor:
        """For each kind, the prototypes' variance. It shrinks as the features stop telling the domains apart."""
        return torch.stack([prototypes.detach().var(dim=0, correction=0).sum() for prototypes in self.prototypes])
