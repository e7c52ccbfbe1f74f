"""What every encoder shares."""

import warnings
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
from ..images import TOLERANCE, check_mpp, settle_sizes
from ..table import NucleiArray, as_nuclei, match_rows
from ..views.resample import pixel_size
from ..views.tiles import TILE_SIZE, Tile, iter_tiles
from ._size_estimate import estimate_pixel_size

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]


class Encoder(SaveMixin, TransformerMixin, BaseEstimator, ABC):
    """A transformer from nuclei to float32 features.

    A subclass learns in `_fit`, and yields row numbers with their features, in any order, from `_encode`.
    """

    _saved: ClassVar = {
        "columns": "feature_names_out_",
        "mpp": "mpp_",
        "mpp_tolerance": "mpp_tolerance_",
        "estimated_mpp": "estimated_mpp_",
    }
    _live: ClassVar[tuple[str, ...]] = ("mpp",)
    _reads_y: ClassVar[bool] = False

    mpp: float | None
    feature_names_out_: np.ndarray
    mpp_: float | None
    mpp_tolerance_: float  # an image that is this close to `mpp_` is not resampled
    estimated_mpp_: float | None  # of the images that state none, if none did in `fit` and a size was needed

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
        nuclei, params = self._sized_for_fit(nuclei), self._routed(params)
        if params.get("domains") is not None:
            params["domains"] = _looked_up(params["domains"], X, nuclei)
        params = {name: match_rows(X, values, name) for name, values in params.items()}
        with undone_on_failure(self):
            self.estimated_mpp_ = self._estimated_size(nuclei)
            nuclei = nuclei.with_mpp(self.estimated_mpp_)
            self.mpp_, self.mpp_tolerance_ = self._size_to_work_at(nuclei), TOLERANCE
            return nuclei, self._fit(nuclei, match_rows(X, y, "y") if self._reads_y else y, **params)

    def _sized_for_fit(self, nuclei: NucleiArray) -> NucleiArray:
        """With `mpp` for the images that state none. If all state one, it is meant for those, and must agree."""
        if check_mpp(self.mpp) is not None:
            names, stated = zip(*((source.name, source.mpp) for source in nuclei.sources), strict=True)
            try:
                settle_sizes(names, stated, [self.mpp] * len(names), False)
            except ValueError as error:
                raise ValueError(f"{error}; that is an argument of read_nuclei") from None
        return nuclei.with_mpp(self.mpp)

    def _needs_size(self) -> bool:
        """Whether it has a network that works at a fixed pixel size."""
        return False

    def _estimated_size(self, nuclei: NucleiArray) -> float | None:
        if not self._needs_size() or pixel_size(nuclei) is not None:
            return None
        estimate = estimate_pixel_size(nuclei)
        warnings.warn(
            f"the images state no pixel size, so {type(self).__name__} takes them, and later ones that state none, "
            f"to have {estimate:g} µm per pixel, an estimate from the size of their nuclei; pass mpp= if you know it",
            stacklevel=4,
        )
        return estimate

    def _size_to_work_at(self, nuclei: NucleiArray) -> float | None:
        return pixel_size(nuclei)

    def _check_size(self, nuclei: NucleiArray) -> None:
        """Refuse images of unknown size beside those of known size, here or in the fit."""
        if pixel_size(nuclei) is None and self.mpp_ is not None and len(nuclei):
            raise ValueError(
                f"this {type(self).__name__} was fitted at {self.mpp_:g} µm per pixel, but image "
                f"{nuclei.sources[0].name!r} states no size; pass mpp= when reading it, or use set_params(mpp=...)"
            )

    def _routed(self, params: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `fit`, under the names that `_fit` takes."""
        return params

    def transform(self, X: Any) -> np.ndarray:
        """The features of each nucleus, as float32 of shape (n_nuclei, n_features), in the order of `X`."""
        check_is_fitted(self)
        return self._transform(as_nuclei(X).with_mpp(self.mpp or self.estimated_mpp_))

    def _transform(self, nuclei: NucleiArray) -> np.ndarray:
        self._check_size(nuclei)
        features = np.empty((len(nuclei), len(self.feature_names_out_)), np.float32)
        for rows, values in self._encode(nuclei):
            if not np.isfinite(values).all():
                raise FloatingPointError(f"{type(self).__name__} gave values that are not finite; fit it again")
            features[rows] = values
        return features

    def _tiles(self, nuclei: NucleiArray, size: int = TILE_SIZE) -> Iterator[Tile]:
        """Every row once, at the pixel size of the fit."""
        return iter_tiles(nuclei, self.mpp_, size, tolerance=self.mpp_tolerance_)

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


def joined(chunks: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    rows, values = zip(*chunks, strict=True)
    return np.concatenate(rows), np.concatenate(values)


def in_row_order(chunks: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    rows, values = joined(chunks)
    return values[np.argsort(rows)]


def unit_length(features: np.ndarray, floor: float) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), np.float32(floor))
