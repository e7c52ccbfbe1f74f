"""Random changes that also spread each domain over the stains of all."""

from collections.abc import Callable, Iterable

import numpy as np

from ..views.augment import Augmentation, Changes
from ..views.stains import DomainStains, mean_stains, stain_rows


class Augmenter:
    """Draws the changes of each batch.

    Parameters
    ----------
    augmentation : Augmentation
    groups : array of shape (n_pieces,)
        The domain of each piece of tissue, as one number from 0. With only one domain, no stains are measured.
    tissue : callable
        From the numbers of some pieces to their RGB pixels, from 0 to 255.
    random : Generator
    shapes : tuple, optional
        As for `DomainStains`.
    """

    def __init__(
        self,
        augmentation: Augmentation,
        groups: np.ndarray,
        tissue: Callable[[np.ndarray], Iterable[np.ndarray]],
        random: np.random.Generator,
        shapes: tuple | None = None,
    ) -> None:
        self.augmentation, self.random, self.stains = augmentation, random, None
        if groups.any():
            rows = stain_rows(groups, random)
            self.stains = DomainStains(np.array([mean_stains(piece) for piece in tissue(rows)]), groups[rows], shapes)

    def draw(self, groups: np.ndarray) -> Changes:
        """The changes of one view from each of these domains."""
        changes = self.augmentation.draw(len(groups), self.random)
        if self.stains is not None:
            changes.stain_factors[:] *= self.stains.draw(groups, self.random)
        return changes
