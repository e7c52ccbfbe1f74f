"""From a borrowed network's many values to a few that suit kNN."""

import math
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._records import record
from ._base import unit_length

SIZE_WEIGHT = 0.25  # of the two sizes together, beside the unit vector
USUAL_SIDE, SIDE_SPREAD = 7.0, 0.4  # of a nucleus's box: in µm, and the deviation of its logarithm
TISSUE_SIZE_WEIGHT = 0.08  # of each size, beside an encoding that knows much of it already


@record("reduction")
class Reduction:
    """Standardises a network's values and the two log sizes after them, and scales the values to unit length.

    Attributes
    ----------
    mean, scale : arrays of shape (n_values + 2,)
    components : array of shape (n_components, n_values), or None
        The principal axes to project the values on.
    length_floor : float or None
        Values that are shorter than this are not stretched to unit length; with None, no values are scaled.
    size_weight : float or None
        The factor on each size; None leaves them out.
    """

    mean: Annotated[np.ndarray, "mean"]
    scale: Annotated[np.ndarray, "scale"]
    components: Annotated[np.ndarray | None, "components"]
    length_floor: Annotated[float | None, "length_floor"]
    size_weight: Annotated[float | None, "size_weight"]

    @classmethod
    def fitted(cls, raw: np.ndarray, with_size: bool) -> Self:
        mean, deviation, n_values = raw.mean(axis=0), raw.std(axis=0), raw.shape[1] - 2
        # The floor keeps a channel that is nearly dead on these images from blowing up on others.
        floor = 0.1 * deviation[:-2].mean() + 0.01 * np.abs(mean[:-2]).mean() + 1e-6
        scale = np.maximum(deviation, np.r_[np.full(n_values, floor), 0.05, 0.05], dtype=np.float32)
        # This one keeps rounding noise small where a row lies at the mean, as the only row of a fit does.
        length_floor = 0.1 * math.sqrt(len(mean))
        return cls(mean, scale, None, length_floor, SIZE_WEIGHT / math.sqrt(2) if with_size else None)

    @classmethod
    def fixed(cls, n_values: int, with_size: bool) -> Self:
        """For the tissue network, whose values suit kNN as they are. It owes nothing to the data."""
        mean = np.r_[np.zeros(n_values), np.log([USUAL_SIDE] * 2)].astype(np.float32)
        scale = np.r_[np.ones(n_values), [SIDE_SPREAD] * 2].astype(np.float32)
        return cls(mean, scale, None, 0.1, TISSUE_SIZE_WEIGHT if with_size else None)

    @classmethod
    def unchanged(cls, n_values: int, with_size: bool) -> Self:
        mean = np.zeros(n_values + 2, np.float32)
        return cls(mean, mean + 1, None, None, 1.0 if with_size else None)

    def shortened(self, raw: np.ndarray, n_components: int) -> Self:
        """With only the leading axes of these rows."""
        values = ((raw - self.mean) / self.scale)[:, :-2]
        return replace(self, components=randomized_svd(values, n_components, n_iter=4, random_state=0)[2])

    @property
    def n_values(self) -> int:
        """Of the output, before any sizes."""
        return len(self.mean) - 2 if self.components is None else len(self.components)

    def apply(self, raw: np.ndarray) -> np.ndarray:
        values, sizes = np.hsplit((raw - self.mean) / self.scale, [len(self.mean) - 2])
        if self.components is not None:
            values = values @ self.components.T
        if self.length_floor is not None:
            values = unit_length(values, self.length_floor)
        return values if self.size_weight is None else np.hstack([values, sizes * np.float32(self.size_weight)])
