"""The encoder that puts two encoders' features side by side."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from ..table import NucleiArray
from ..views.tiles import some_rows
from ._base import Chunks
from ._wrapper import Wrapper, fit_inner, followed_by, inner_columns, inner_features, takes_domains

SPREAD_ROWS = 2000
ROWS_AT_A_TIME = 50_000
LEAST_SPREAD = 1e-3  # features that vary less are constant but for rounding, and are not magnified


class JoinedEncoder(Wrapper):
    """Two encoders' features side by side, each scaled so that neither drowns the other in a distance.

    Each encoder's features are divided by their spread in `fit`, the root of the sum of their variances.
    The second's columns are named with ``other_`` in front.

    Parameters
    ----------
    encoder, other : transformer
        Each is one of our encoders, or a pipeline that starts with one. Wrap it in `FrozenEstimator` to keep its fit.
    weight : float, default=1.0
        The factor on the features of `other`, once both have the same spread.
    mpp : float, optional
        µm per pixel of the crops and images that state none.

    Attributes
    ----------
    encoder_, other_ : the fitted clones
    spreads_ : array of shape (2,)
    """

    inner_names = ("encoder", "other")
    _saved: ClassVar = Wrapper._saved | {"encoder": "encoder_", "other": "other_", "spreads": "spreads_"}
    _live: ClassVar = ("mpp", "weight")

    def __init__(self, encoder: Any, other: Any, *, weight: float = 1.0, mpp: float | None = None) -> None:
        self.encoder = encoder
        self.other = other
        self.weight = weight
        self.mpp = mpp

    def fit(self, X: Any, y: Any = None, *, domains: Any = None) -> Self:
        """Fit both encoders. `domains` go to those that take them."""
        self._checked_fit(X, y, domains=domains)
        return self

    def search_space(self) -> dict[str, Any]:
        """What `EncoderSearch` varies, besides the settings of the two encoders."""
        return {"weight": [0.15, 0.3, 0.6, 1.0]}

    def _fit(self, nuclei: NucleiArray, y: Any, domains: Any = None, **params: Any) -> None:
        check_scalar(self.weight, "weight", Real, min_val=0)
        parts = self.encoder_, self.other_ = clone(self.encoder), clone(self.other)
        takers = [part for part in parts if domains is not None and takes_domains(part)]
        if domains is not None and not takers:
            raise TypeError("domains were given, but the fit of neither encoder takes them")
        for part in parts:
            fit_inner(part, nuclei, y, **({"domains": domains} if part in takers else {}))
        sample = nuclei[some_rows(nuclei, SPREAD_ROWS, np.random.default_rng(0))]
        spreads = np.sqrt([inner_features(part, sample).var(axis=0).sum() for part in parts])
        self.spreads_ = np.where(spreads < LEAST_SPREAD, 1, spreads).astype(np.float32)
        self.mpp_ = getattr(self.encoder_, "mpp_", self.mpp_)
        names, others = (inner_columns(part, nuclei) for part in parts)
        self.feature_names_out_ = followed_by(names, others, "other_")

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        order = np.argsort(nuclei.codes, kind="stable")  # so that an image is not read for every part of the rows
        for start in range(0, len(order), ROWS_AT_A_TIME):
            rows = order[start : start + ROWS_AT_A_TIME]
            first, second = (inner_features(part, nuclei[rows]) for part in (self.encoder_, self.other_))
            yield rows, np.hstack([first / self.spreads_[0], second * (self.weight / self.spreads_[1])])
