"""What every encoder shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._fitting import undone_on_failure
from .._saving import SaveMixin
from ..images import TOLERANCE
from ..table import NucleiArray, as_nuclei
from ..views.resample import pixel_size
from ..views.tiles import TILE_SIZE, Tile, iter_tiles

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]


class Encoder(SaveMixin, TransformerMixin, BaseEstimator, ABC):
    """A transformer from nuclei to float32 features.

    A subclass learns in `_fit`, and yields row numbers with their features, in any order, from `_encode`.
    """

    _saved: ClassVar = {"columns": "feature_names_out_", "mpp": "mpp_", "mpp_tolerance": "mpp_tolerance_"}
    _live: ClassVar[tuple[str, ...]] = ("mpp",)

    mpp: float | None
    feature_names_out_: np.ndarray
    mpp_: float | None
    mpp_tolerance_: float  # an image that is this close to `mpp_` is not resampled

    @abstractmethod
    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        """Learn at the pixel size `mpp_`. Return the features of all rows if they came as a by-product."""

    @abstractmethod
    def _encode(self, nuclei: NucleiArray) -> Chunks: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a nuclei table, its `nucleus` column, or crops."""
        self._checked_fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> np.ndarray:
        """As ``fit(X, y).transform(X)``, without measuring anything twice."""
        takes_any = has_fit_parameter(self, "params")
        if unknown := [name for name in params if not (takes_any or has_fit_parameter(self, name))]:
            raise TypeError(f"{type(self).__name__}.fit takes no {unknown[0]}")
        nuclei, features = self._checked_fit(X, y, **params)
        return self._transform(nuclei) if features is None else features

    def _checked_fit(self, X: Any, y: Any, **params: Any) -> tuple[NucleiArray, np.ndarray | None]:
        nuclei = as_nuclei(X)
        if not len(nuclei):
            raise ValueError(f"X has no nuclei, so {type(self).__name__} has nothing to fit")
        params = self._routed(params)
        if params.get("domains") is not None:
            params["domains"] = _looked_up(params["domains"], X, nuclei)
        with undone_on_failure(self):
            self.mpp_, self.mpp_tolerance_ = pixel_size(nuclei), TOLERANCE
            return nuclei, self._fit(nuclei, y, **params)

    def _routed(self, params: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `fit`, under the names that `_fit` takes."""
        return params

    def transform(self, X: Any) -> np.ndarray:
        """The features of each nucleus, as float32 of shape (n_nuclei, n_features), in the order of `X`."""
        check_is_fitted(self)
        return self._transform(as_nuclei(X))

    def _transform(self, nuclei: NucleiArray) -> np.ndarray:
        pixel_size(nuclei)  # refuses known and unknown sizes together
        features = np.empty((len(nuclei), len(self.feature_names_out_)), np.float32)
        for rows, values in self._encode(nuclei):
            if not np.isfinite(values).all():
                raise FloatingPointError(f"{type(self).__name__} gave values that are not finite; fit it again")
            features[rows] = values
        return features

    def _tiles(self, nuclei: NucleiArray, size: int = TILE_SIZE) -> Iterator[Tile]:
        """Every row once, at the pixel size of the fit."""
        return iter_tiles(nuclei, self.mpp_, size)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each output column."""
        check_is_fitted(self)
        return self.feature_names_out_.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "feature_names_out_")  # the default would take `lambda_` for a fitted attribute

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _looked_up(domains: Any, X: Any, nuclei: NucleiArray) -> Any:
    """The values behind a name: a column of `X`, or "image"."""
    if not isinstance(domains, str):
        return domains
    if isinstance(X, pd.DataFrame) and domains in X:
        return X[domains]
    if domains != "image":
        raise ValueError(f"domains is {domains!r}, which is neither 'image' nor a column of X")
    return nuclei.codes


def numbered(prefix: str, n: int) -> np.ndarray:
    return np.array([f"{prefix}_{i}" for i in range(n)], object)


def in_row_order(chunks: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    rows, values = (np.concatenate(part) for part in zip(*chunks, strict=True))
    return values[np.argsort(rows)]


def unit_length(features: np.ndarray, floor: float) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), np.float32(floor))
