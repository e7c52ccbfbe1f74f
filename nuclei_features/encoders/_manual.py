"""The encoder of hand-crafted features."""

from typing import Any, ClassVar

import numpy as np

from ..features import DILATION, FEATURE_NAMES, measure
from ..images import scale_between
from ..table import NucleiArray
from ..views.tiles import Tile
from ._measuring import MeasuringEncoder


class ManualEncoder(MeasuringEncoder):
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

    _saved: ClassVar = MeasuringEncoder._saved | {"dilation": "dilation_"}

    def __init__(self, *, standardize: bool = True, mpp: float | None = None, n_jobs: int | None = -1) -> None:
        self.standardize = standardize
        self.mpp = mpp
        self.n_jobs = n_jobs

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        self.dilation_ = DILATION
        return self._fit_columns(nuclei, FEATURE_NAMES)

    def _measure(self, tile: Tile) -> np.ndarray:
        return measure(tile, scale_between(tile.source.mpp, self.mpp_, self.mpp_tolerance_), self.dilation_)
