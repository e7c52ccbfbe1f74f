"""What each training step is shown."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from .._domains import combined
from ..nn import as_batch
from ..training import Augmenter, Batch
from ._places import Case, background, grid
from ._pools import Pools
from ._recipes import Recipe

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
        self.cases, self.random = cases, random
        self.pools = Pools(cases, recipe, resolution)
        self._gather(recipe, n_draws)
        self.tissue = self.pools.places["background"] + self.pools.places["unannotated"]
        owners = [place.case for place in self.tissue]
        self.tissue_domains = domains[owners]
        if not adapts:  # a patch without annotation has no other loss
            self.pools.places["unannotated"].clear()
        augmentation, self.groups = recipe.augmentation, combined(domains)
        if not stains:
            augmentation = replace(
                augmentation, stain=0, stain_shift=0, tint=0, gamma=0, colour=0, saturation=0, grey=0
            )
            self.groups = np.zeros_like(self.groups)
        self.augmenter = Augmenter(augmentation, self.groups[owners], self._thinned, random, recipe.stain_shapes)

    def _gather(self, recipe: Recipe, n_draws: int) -> None:
        """Visit each image once."""
        limits = {pool: min(most, n_draws) for pool, most in MAX_PLACES.items()}
        n_mitoses = sum(len(case.known) for case in self.cases)
        n_negatives = sum(len(case.negatives) for case in self.cases)
        for i, case in enumerate(self.cases):
            rest = "unannotated" if case.mitoses is None else "background"
            if recipe.on_grid:
                self.pools.add(rest, i, grid(case, recipe.patch))
                continue
            darkest, others = background(case, math.ceil(limits["background"] / len(self.cases)), self.random)
            self.pools.add(rest, i, others)
            # The darkest nuclei stand in for look-alikes where none are known yet.
            self.pools.add(rest if n_negatives or case.mitoses is None else "hard", i, darkest)
            if case.mitoses is not None:
                self.pools.add("mitoses", i, self._share(case.mitoses, limits["mitoses"] / n_mitoses))
                self.pools.add("hard", i, self._share(case.negatives, limits["hard"] / max(n_negatives, 1)))

    def _share(self, points: np.ndarray, share: float) -> np.ndarray:
        return self.random.permutation(points)[: int(np.ceil(share * len(points)))]

    def _thinned(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (self.pools.plain([self.tissue[row]])[0, ::4, ::4] for row in rows)

    def batches(self, size: int) -> Iterator[Batch]:
        """Augmented patches without end, with each pool's share as even as whole numbers allow."""
        pools = {name: pool for name, pool in self.pools.places.items() if pool}
        ends, drawn = np.cumsum([SHARES[name] for name in pools]), list(pools.values())
        while True:
            chosen = np.searchsorted(ends / ends[-1], (np.arange(size) + self.random.random()) / size)
            places = [drawn[k][self.random.integers(len(drawn[k]))] for k in chosen]
            changes = self.augmenter.draw(self.groups[[place.case for place in places]])
            images, points = self.pools.augmented(places, changes, self.random)
            annotated = torch.tensor([self.cases[place.case].mitoses is not None for place in places])
            yield {"images": images}, {"points": points, "annotated": annotated}

    def plain_tissue(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        """Some patches of `tissue` as they are, for RP-DAC's own step."""
        return {"images": as_batch(self.pools.plain([self.tissue[row] for row in rows]))}
