"""Reading a foundation model: the mean of its patch tokens under each nucleus's mask."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch

from .._records import record
from .._threads import map_threads
from ..nn import Foundation, Runtime, as_batch
from ..table import NucleiArray
from ..views.tiles import Tiling
from ..views.token_windows import Window, windows_around, windows_on_grid
from ._base import Chunks
from ._readout import sizes_um, with_sizes

OVERLAP = 0.25  # of a window's side
GPU_BATCH = 32


class _Visit(NamedTuple):
    """A window, the rows that are read in it, and for which of those it is the last."""

    window: Window
    rows: np.ndarray
    is_last: np.ndarray


@record("token_reader")
class TokenReader:
    """`step` is the distance, in pixels, between the windows of a fixed grid; None gives each nucleus its own."""

    foundation: Annotated[Foundation, "foundation"]
    step: Annotated[int | None, "step"]

    @classmethod
    def on_grid(cls, foundation: Foundation) -> Self:
        """The overlap is of whole patches, so that all windows cut the tissue into the same ones."""
        overlap = int(OVERLAP * foundation.side / foundation.patch + 0.5)
        return cls(foundation, round((foundation.side // foundation.patch - overlap) * foundation.patch))

    @property
    def network(self) -> torch.nn.Module:
        return self.foundation.network.model

    def read(self, nuclei: NucleiArray, runtime: Runtime, tiling: Tiling) -> Chunks:
        """The sizes are in µm."""
        sizes, sums = sizes_um(nuclei), dict[int, np.ndarray]()
        for (window, rows, is_last), tokens in self._tokens(self._visits(nuclei, tiling), runtime):
            weights = torch.from_numpy(window.weights(self.foundation.patch, len(tokens)))
            # In double precision, so that rounding does not depend on how many nuclei share the window.
            for row, part in zip(rows.tolist(), torch.tensordot(weights, tokens.double()).numpy(), strict=True):
                sums[row] = sums.get(row, 0) + part
            if len(done := rows[is_last]):
                yield done, with_sizes([np.stack([sums.pop(row) for row in done.tolist()])], sizes[done])

    def _visits(self, nuclei: NucleiArray, tiling: Tiling) -> Iterator[_Visit]:
        side = self.foundation.side
        for source, rows in nuclei.by_source():
            image = source.image.at(tiling.mpp, pyramid=True, tolerance=tiling.tolerance)
            masks = source.masks.take(nuclei.positions[rows])
            if self.step is None:
                windows = windows_around(image, masks, side)
            else:
                windows = windows_on_grid(image, masks, side, self.step)
            remaining = np.bincount(np.concatenate([window.nuclei for window in windows]))
            for window in windows:
                remaining[window.nuclei] -= 1
                yield _Visit(window, rows[window.nuclei], remaining[window.nuclei] == 0)

    def _tokens(self, visits: Iterator[_Visit], runtime: Runtime) -> Iterator[tuple[_Visit, torch.Tensor]]:
        """Every batch has the same shape, so that a window's tokens do not depend on the other windows."""
        size, readers = (1, 1) if runtime.is_cpu else (GPU_BATCH, torch.get_num_threads())

        def with_pixels(batch: list[_Visit]) -> tuple[list[_Visit], np.ndarray]:
            return batch, np.stack([batch[i % len(batch)].window.read() for i in range(size)])

        batches = iter(lambda: list(islice(visits, size)), [])
        for batch, pixels in map_threads(with_pixels, batches, readers):
            yield from zip(batch, self.foundation.tokens(as_batch(pixels), runtime), strict=False)
