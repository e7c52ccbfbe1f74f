"""The encoder that adds each nucleus's neighbours."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import check_scalar
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import has_fit_parameter

from ..table import NucleiArray
from ._base import Chunks
from ._neighbour_groups import neighbour_groups
from ._wrapper import Wrapper, fit_inner, followed_by, inner_columns, inner_features


class NeighborhoodEncoder(Wrapper):
    """Another encoder's features, followed by their mean over each nucleus's nearest neighbours.

    Neighbours are the other nuclei of the same image, whether or not they are rows of `X`; only those that are
    needed get encoded. A nucleus that is alone in its image is its own neighbour.

    Parameters
    ----------
    encoder : transformer
        One of our encoders, or a pipeline that starts with one. Wrap it in `FrozenEstimator` to keep its fit.
    n_neighbors : int, default=10
    weight : float, default=1.0
        The factor on the neighbours' mean.
    mpp : float, optional
        µm per pixel of the crops and images that state none.

    Attributes
    ----------
    encoder_ : the fitted clone of `encoder`
    """

    inner_names = ("encoder",)
    _saved: ClassVar = Wrapper._saved | {"encoder": "encoder_"}
    _live: ClassVar = ("mpp", "n_neighbors", "weight")

    def __init__(self, encoder: Any, n_neighbors: int = 10, *, weight: float = 1.0, mpp: float | None = None) -> None:
        self.encoder = encoder
        self.n_neighbors = n_neighbors
        self.weight = weight
        self.mpp = mpp

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        domains: Any = None,
        monitor: Callable[[Self, float], None] | None = None,
        **params: Any,
    ) -> Self:
        """Fit the inner encoder, with any `domains` and `params`. If it takes a `monitor`, this one is called too."""
        self._checked_fit(X, y, domains=domains, monitor=monitor, **params)
        return self

    def search_space(self) -> dict[str, Any]:
        """What `EncoderSearch` varies, besides the settings of the inner encoder."""
        return {"n_neighbors": [3, 6, 10, 20], "weight": [0.3, 0.6, 1.0, 1.5]}

    def get_metadata_routing(self) -> Any:
        """Asks for what the inner encoder asks for, unless `set_fit_request` was called on this one."""
        if self._has_own_request():
            return super().get_metadata_routing()
        methods = MethodMapping().add(caller="fit", callee="fit").add(caller="fit_transform", callee="fit")
        return MetadataRouter(owner=type(self).__name__).add(encoder=self.encoder, method_mapping=methods)

    def _has_own_request(self) -> bool:
        return hasattr(self, "_metadata_request")

    def _routed(self, params: dict[str, Any]) -> dict[str, Any]:
        """`domains` and `monitor` are ours to pass on; the inner encoder may have asked for others, or by an alias."""
        others = {name: value for name, value in params.items() if name not in ("domains", "monitor")}
        if not (others and get_config()["enable_metadata_routing"]) or self._has_own_request():
            return params
        own = {name: value for name, value in params.items() if name not in others}
        return own | process_routing(self, "fit", **others).encoder.fit

    def _fit(self, nuclei: NucleiArray, y: Any, domains: Any = None, monitor: Any = None, **params: Any) -> None:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        self.encoder_ = clone(self.encoder)

        def relay(_: Any, progress: float) -> None:
            self._name_features(nuclei)
            monitor(self, progress)

        if monitor is not None and has_fit_parameter(self.encoder_, "monitor"):
            params["monitor"] = relay
        if domains is not None:
            params["domains"] = domains
        fit_inner(self.encoder_, nuclei, y, **params)
        self.mpp_ = getattr(self.encoder_, "mpp_", self.mpp_)
        self._name_features(nuclei)

    def _name_features(self, nuclei: NucleiArray) -> None:
        names = inner_columns(self.encoder_, nuclei)
        self.feature_names_out_ = followed_by(names, names, "neighbors_")

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        for rows, needed, own, means in neighbour_groups(nuclei, self.n_neighbors):
            features = inner_features(self.encoder_, needed)
            yield rows, np.hstack([features[own], self.weight * (means @ features)])
