"""What the encoders of hand-crafted features share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from .._threads import map_threads, n_threads
from ..table import NucleiArray
from ..views.tiles import Tile, iter_tiles, sample_tiles
from ._base import Chunks, Encoder, in_row_order

MAX_FIT_SAMPLES = 200_000


class MeasuringEncoder(Encoder):
    """Measures tiles on threads, and learns nothing but each column's mean and deviation."""

    _saved: ClassVar = Encoder._saved | {"mean": "mean_", "scale": "scale_"}

    standardize: bool
    n_jobs: int | None

    @abstractmethod
    def _measure(self, tile: Tile) -> np.ndarray:
        """The raw features, as float32, of a tile that is at its image's own pixel size."""

    def _fit_columns(self, nuclei: NucleiArray, names: Sequence[str]) -> np.ndarray | None:
        """Return the features of all rows, if all were measured."""
        self.feature_names_out_ = np.array(names, object)
        self.mean_, self.scale_ = np.zeros(len(names), np.float32), np.ones(len(names), np.float32)
        if not self.standardize:
            return None
        tiles = sample_tiles(nuclei, None, MAX_FIT_SAMPLES, np.random.default_rng(0))
        raw = in_row_order(list(self._on_threads(tiles)))  # as the mean is 0 and the scale 1 so far
        deviation = raw.std(axis=0, dtype=np.float64)
        self.mean_ = raw.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.scale_ = np.where(deviation > 1e-6, deviation, 1).astype(np.float32)
        return (raw - self.mean_) / self.scale_ if len(raw) == len(nuclei) else None

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        return self._on_threads(iter_tiles(nuclei, None))

    def _on_threads(self, tiles: Iterator[Tile]) -> Chunks:
        def encoded(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
            return tile.rows, (self._measure(tile) - self.mean_) / self.scale_

        return map_threads(encoded, tiles, n_threads(self.n_jobs))
