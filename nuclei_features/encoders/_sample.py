"""The batches that train an encoder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .._domains import balanced_rows, combined
from ..views.render import render
from ..views.stains import DomainStains, mean_stains, stain_rows
from ..views.windows import Windows
from ._recipes import Recipe


@dataclass(frozen=True)
class Sample:
    """The nuclei to train on. Each array has a row for each window."""

    windows: Windows
    targets: np.ndarray
    domains: np.ndarray
    lookalikes: np.ndarray | None
    recipe: Recipe
    random: np.random.Generator

    def batches(self, size: int, n_views: int) -> Iterator[dict[str, Any]]:
        """Full batches without end; the rows that an epoch leaves over are others each time."""
        random, n, groups = self.random, len(self.windows), combined(self.domains)
        stains = self._fit_stains(groups) if self.domains.size else None
        while True:
            for rows in random.permutation(n)[: n // size * size].reshape(-1, size):
                changes = self.recipe.augmentation.draw(n_views * size, random)
                shown = np.tile(rows, n_views)
                if self.lookalikes is not None:
                    others = self.lookalikes[rows, random.integers(self.lookalikes.shape[1], size=size)]
                    shown[size:] = np.where(random.random(size) < self.recipe.lookalikes, others, rows)
                if stains is not None:
                    changes.stain_factors[:] *= stains.draw(groups[shown], random)
                views = self.recipe.inputs(render(self.windows, shown, changes))
                yield {"views": views, "targets": torch.from_numpy(self.targets[rows])}

    def plain_batches(self, size: int) -> Iterator[tuple[dict[str, torch.Tensor], torch.Tensor]]:
        """Views as they are, and their domains, for RP-DAC's own step."""
        for rows in balanced_rows(self.domains, size, self.random):
            yield self.recipe.inputs(render(self.windows, rows)), torch.from_numpy(self.domains[rows])

    def _fit_stains(self, groups: np.ndarray) -> DomainStains:
        rows = stain_rows(groups, self.random)
        amounts: list[np.ndarray] = []
        for part in np.array_split(rows, -(-len(rows) // 256)):
            views = render(self.windows, part)
            amounts += map(mean_stains, 255 * views.get("context", views["x"])[:, :3].permute(0, 2, 3, 1).numpy())
        return DomainStains(np.array(amounts), groups[rows])
