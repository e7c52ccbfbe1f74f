"""The encoder of hand-crafted features."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .._threads import map_threads, n_threads
from ..features import DILATION, FEATURE_NAMES, measure
from ..images import scale_between
from ..table import NucleiArray
from ..views.tiles import Tile, iter_tiles, sample_tiles
from ._base import Chunks, Encoder, in_row_order

MAX_FIT_SAMPLES = 200_000


class ManualEncoder(Encoder):
    """The 68 shape, colour and texture features of Naylor et al. It needs neither training nor torch.

    Parameters
    ----------
    standardize : bool, default=True
        Scale each column by the mean and deviation seen in `fit` (over at most 200,000 nuclei).
        False gives the raw measurements, in pixels.
    mpp : float, optional
        µm per pixel of the crops and images that state none.
    n_jobs : int, default=-1
        The number of threads; -1 is all the cores that this process may use.

    Attributes
    ----------
    mean_, scale_ : arrays of shape (68,)
    mpp_ : float or None
        The pixel size at which nuclei are measured.
    """

    _saved: ClassVar = Encoder._saved | {"mean": "mean_", "scale": "scale_", "dilation": "dilation_"}

    def __init__(self, *, standardize: bool = True, mpp: float | None = None, n_jobs: int | None = -1) -> None:
        self.standardize = standardize
        self.mpp = mpp
        self.n_jobs = n_jobs

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        self.feature_names_out_ = np.array(FEATURE_NAMES, object)
        self.dilation_ = DILATION
        self.mean_, self.scale_ = np.zeros(68, np.float32), np.ones(68, np.float32)
        if not self.standardize:
            return None
        tiles = sample_tiles(nuclei, None, MAX_FIT_SAMPLES, np.random.default_rng(0))
        raw = in_row_order(list(self._measure(tiles)))
        deviation = raw.std(axis=0, dtype=np.float64)
        self.mean_ = raw.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.scale_ = np.where(deviation > 1e-6, deviation, 1).astype(np.float32)
        return (raw - self.mean_) / self.scale_ if len(raw) == len(nuclei) else None

    def _measure(self, tiles: Iterator[Tile]) -> Chunks:
        """The tiles are at their images' own sizes, since each nucleus is resampled on its own."""

        def measured(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
            scale = scale_between(tile.source.mpp, self.mpp_, self.mpp_tolerance_)
            return tile.rows, measure(tile, scale, self.dilation_)

        return map_threads(measured, tiles, n_threads(self.n_jobs))

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        for rows, raw in self._measure(iter_tiles(nuclei, None)):
            yield rows, (raw - self.mean_) / self.scale_
