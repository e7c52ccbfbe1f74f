"""The nuclei that an encoder trains on, and their batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from .._domains import combined
from ..table import NucleiArray
from ..training import Augmenter, Batch
from ..views.batches import training_windows
from ..views.lookalikes import find_lookalikes
from ..views.render import render, render_plain
from ..views.tiles import Tile, sample_tiles
from ..views.windows import Framing, Windows, window_bytes
from ._close_up import CloseUp
from ._recipes import Recipe

# The windows may take this much for each of `max_samples` nuclei, and always as much as for the default number.
BYTES_A_NUCLEUS = 20_000
USUAL_SAMPLES = 20_000


@dataclass(frozen=True)
class Lesson:
    """What one training makes of a `Sample`. Each array has a row for each of the sample's.

    Attributes
    ----------
    batch_size, n_views : int
    targets : array of shape (n,)
    domains : array of shape (n, n_kinds)
        Of the kinds that vary among these rows.
    lookalikes : array of shape (n, n_alike), or None
        The neighbours that a row's second view may be of instead.
    """

    batch_size: int
    n_views: int
    targets: np.ndarray
    domains: np.ndarray
    lookalikes: np.ndarray | None


@dataclass(frozen=True)
class Sample:
    """The pixels of some nuclei, which any number of trainings can share.

    Attributes
    ----------
    nuclei : NucleiArray
    tiles : list of Tile
        Where the nuclei lie. Their rows, end to end, are those of the windows.
    windows : Windows
    rows : array of shape (n,)
        The place of each among the nuclei that it was drawn from.
    """

    nuclei: NucleiArray
    tiles: list[Tile]
    windows: Windows
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.windows)

    @property
    def nbytes(self) -> int:
        return self.windows.patches.nbytes

    @cached_property
    def lookalikes(self) -> np.ndarray:
        return find_lookalikes(self.tiles, self.windows)

    def batches(
        self,
        close_up: CloseUp,
        recipe: Recipe,
        lesson: Lesson,
        random: np.random.Generator,
    ) -> Iterator[Batch]:
        """Full batches without end, holding each view of their rows in turn.

        The rows that an epoch leaves over are others each time.
        """
        size, alike = lesson.batch_size, lesson.lookalikes
        groups = combined(lesson.domains)
        augmenter = Augmenter(recipe.augmentation, groups, self._tissue, random)

        def batch(rows: np.ndarray) -> Batch:
            shown = np.tile(rows, lesson.n_views)
            if alike is not None:
                others = alike[rows, random.integers(alike.shape[1], size=size)]
                shown[size:] = np.where(random.random(size) < recipe.lookalikes, others, rows)
            views = render(self.windows, shown, augmenter.draw(groups[shown]))
            return close_up.inputs(views), torch.from_numpy(lesson.targets[rows])

        return map(batch, _shuffled(len(self), size, random))

    def _tissue(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for views in render_plain(self.windows, rows):
            yield from 255 * views["x"][:, :3].permute(0, 2, 3, 1).numpy()


def _shuffled(n: int, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from random.permutation(n)[: n - n % size].reshape(-1, size)


def _affordable(tiles: list[Tile], framing: Framing, max_samples: int) -> int:
    """How many nuclei like these the memory for windows holds."""
    sizes = np.concatenate([window_bytes(tile.masks, framing, turnable=True) for tile in tiles])
    return max(int(BYTES_A_NUCLEUS * max(max_samples, USUAL_SAMPLES) / sizes.mean()), 2)


def draw_sample(nuclei: NucleiArray, mpp: float | None, max_samples: int | None, align: bool, seed: int) -> Sample:
    """Draw at most `max_samples` rows, and fewer if they are large; cut their windows."""
    random = np.random.default_rng(seed)
    tiles = list(sample_tiles(nuclei, mpp, max_samples, random))
    framing = Framing(align=align)
    most = _affordable(tiles, framing, max_samples or len(nuclei))
    if most < sum(len(tile.rows) for tile in tiles):
        tiles = list(sample_tiles(nuclei, mpp, most, random))
    rows = np.concatenate([tile.rows for tile in tiles])
    windows = training_windows(tiles, framing)
    return Sample(nuclei[rows], tiles, windows, rows)
