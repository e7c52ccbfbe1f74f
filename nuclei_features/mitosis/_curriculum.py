"""What each training step is shown."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._domains import balanced_rows, combined
from ..views.stains import DomainStains, mean_stains, stain_rows
from ._patches import Patches
from ._places import Case, background, grid
from ._recipes import Recipe
from ._scan import as_batch

SHARES = {"mitoses": 0.35, "hard": 0.4, "background": 0.25, "unannotated": 0.15}
MAX_PLACES = {"mitoses": 12_000, "hard": 6_000, "background": 6_000}


def epoch_size(cases: list[Case], recipe: Recipe) -> float:
    """How many patches it takes to see each mitosis about once."""
    if recipe.on_grid:
        return sum(len(grid(case, recipe.patch)) for case in cases)
    return sum(len(case.known) for case in cases) / SHARES["mitoses"]


class Curriculum:
    """The patches of some cases, for a training that will draw `n_draws` of them.

    `domains` has a row for each case. Without `stains`, no colour is changed; `adapts` is for RP-DAC.
    """

    def __init__(
        self,
        cases: list[Case],
        domains: np.ndarray,
        recipe: Recipe,
        resolution: float,
        n_draws: int,
        stains: bool,
        adapts: bool,
        random: np.random.Generator,
    ) -> None:
        self.cases, self.domains, self.groups, self.random = cases, domains, combined(domains), random
        no_colours = replace(recipe.augmentation, stain=0, stain_shift=0, colour=0, hue=0, grey=0)
        self.augmentation = recipe.augmentation if stains else no_colours
        self.patches = Patches(cases, recipe, resolution)
        self._gather(recipe, n_draws)
        self.tissue = self.patches.pools["background"] + self.patches.pools["unannotated"]
        if not adapts:  # a patch without annotation has no other loss
            self.patches.pools["unannotated"].clear()
        self.stains = self._fit_stains(recipe) if stains and domains.size else None

    def _gather(self, recipe: Recipe, n_draws: int) -> None:
        """Visit each image once."""
        limits = {pool: min(most, n_draws) for pool, most in MAX_PLACES.items()}
        n_mitoses = sum(len(case.known) for case in self.cases)
        n_negatives = sum(len(case.negatives) for case in self.cases)
        for i, case in enumerate(self.cases):
            rest = "unannotated" if case.mitoses is None else "background"
            if recipe.on_grid:
                self.patches.add(rest, i, grid(case, recipe.patch))
                continue
            darkest, others = background(case, -(-limits["background"] // len(self.cases)), self.random)
            self.patches.add(rest, i, others)
            # A screen has mined better negatives than the darkest nuclei; it has only those itself.
            self.patches.add(rest if recipe.screened or case.mitoses is None else "hard", i, darkest)
            if case.mitoses is not None:
                self.patches.add("mitoses", i, self._share(case.mitoses, limits["mitoses"] / n_mitoses))
                self.patches.add("hard", i, self._share(case.negatives, limits["hard"] / max(n_negatives, 1)))

    def _share(self, points: np.ndarray, share: float) -> np.ndarray:
        return self.random.permutation(points)[: int(np.ceil(share * len(points)))]

    def _fit_stains(self, recipe: Recipe) -> DomainStains:
        groups = self.groups[[place.case for place in self.tissue]]
        rows = stain_rows(groups, self.random)
        amounts = [mean_stains(self.patches.plain([self.tissue[row]])[0, ::4, ::4]) for row in rows]
        return DomainStains(np.array(amounts), groups[rows], recipe.stain_shapes)

    def batches(self, size: int) -> Iterator[dict[str, Any]]:
        """Augmented patches without end, with each pool's share as even as whole numbers allow."""
        pools = {name: pool for name, pool in self.patches.pools.items() if pool}
        ends, drawn = np.cumsum([SHARES[name] for name in pools]), list(pools.values())
        while True:
            chosen = np.searchsorted(ends / ends[-1], (np.arange(size) + self.random.random()) / size)
            places = [drawn[k][self.random.integers(len(drawn[k]))] for k in chosen]
            changes = self.augmentation.draw(size, self.random)
            if self.stains is not None:
                changes.stain_factors[:] *= self.stains.draw(self.groups[[p.case for p in places]], self.random)
            images, points = self.patches.augmented(places, changes, self.random)
            annotated = torch.tensor([self.cases[place.case].mitoses is not None for place in places])
            yield {"images": images, "points": points, "annotated": annotated}

    def plain_batches(self, size: int) -> Iterator[tuple[dict[str, torch.Tensor], torch.Tensor]]:
        """Patches as they are, and their domains, for RP-DAC's own step."""
        domains = self.domains[[place.case for place in self.tissue]]
        for rows in balanced_rows(domains, size, self.random):
            images = as_batch(self.patches.plain([self.tissue[row] for row in rows]))
            yield {"images": images}, torch.from_numpy(domains[rows])
