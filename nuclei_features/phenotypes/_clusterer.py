"""Phenotypes without labels."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._fitting import undone_on_failure
from ..table import as_nuclei
from ._base import Phenotyper, candidate_rows, encoded, take
from ._rules import LinearRule
from ._sample import draw_rows
from ._space import FeatureSpace, centres
from ._suggest import typical

N_STARTS = 4


class NucleiClusterer(Phenotyper):
    """Finds phenotypes that all images share, by k-means, and gives any nucleus the nearest one.

    It learns from patches of tissue with 30,000 nuclei, shared evenly among the images, so that a large slide does not
    drown a small one. Clusters are numbered from 1, from the commonest to the rarest.

    Parameters
    ----------
    encoder : transformer of nuclei, optional
        By default `PretrainedEncoder()`, which says little of a slide's stain. One that is already fitted stays frozen.
    n_clusters : int, default=8
    verbose : bool, default=True
        Show the default encoder's progress.

    Attributes
    ----------
    classes_ : array of shape (n_clusters,)
    encoder_ : the fitted encoder
    """

    _default_encoder = "PretrainedEncoder"

    rule_: LinearRule

    def __init__(self, encoder: Any = None, n_clusters: int = 8, *, verbose: bool = True) -> None:
        self.encoder = encoder
        self.n_clusters = n_clusters
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a nuclei table, or crops."""
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=2)
        pool = draw_rows(as_nuclei(X)).pool
        if len(pool) < self.n_clusters:
            raise ValueError(f"there are {len(pool)} nuclei, too few for {self.n_clusters} clusters; ask for fewer")
        with undone_on_failure(self):
            self.encoder_ = self._fitted_encoder(X)
            features = encoded(self.encoder_, take(X, pool))
            space = FeatureSpace.fitted(features)
            found = centres(space.place(features), self.n_clusters, n_init=N_STARTS, max_iter=50)
            sizes = np.bincount(LinearRule.nearest_of(space, found).predict(features), minlength=len(found))
            self.rule_ = LinearRule.nearest_of(space, found[np.argsort(-sizes, kind="stable")])
            self.classes_ = np.arange(1, len(found) + 1)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """The cluster of each nucleus."""
        return self.fit(X).predict(X)

    def suggest(self, X: Any, n: int = 20) -> Any:
        """`n` rows of `X` to label first: typical ones of every kind, from many images."""
        check_is_fitted(self)
        rows = candidate_rows(X, n)
        points = self.rule_.space.place(encoded(self.encoder_, take(X, rows)))
        return take(X, rows[typical(points, as_nuclei(X).codes[rows], n)])
