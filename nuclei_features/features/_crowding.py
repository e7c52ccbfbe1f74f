"""The family "crowding": how near the image's other nuclei are, from centroid to centroid."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from .._jit import kernel
from .._records import record
from ._family import Specimen


@record("crowding_family")
class Crowding:
    ranks: Annotated[Sequence[int], "ranks"] = (1, 3, 10)
    radii_um: Annotated[Sequence[float], "radii_um"] = (25, 50)

    margin_um = 0.0

    @property
    def names(self) -> list[str]:
        distances = [f"nearest_{rank}_um" for rank in self.ranks]
        return distances + [f"density_{radius:g}um_per_mm2" for radius in self.radii_um]

    def measure(self, specimen: Specimen) -> np.ndarray:
        """A neighbour that the image lacks counts as being the image's diagonal away."""
        source, points, mpp = specimen.tile.source, specimen.tile.masks.centroids, specimen.mpp
        tree = source.masks.tree
        # Each nucleus finds itself first.
        distances = tree.query(points, [rank + 1 for rank in self.ranks])[0].clip(max=math.hypot(*source.shape))
        columns = [distances * mpp]
        for radius in self.radii_um:
            others = tree.query_ball_point(points, radius / mpp, return_length=True) - 1
            columns.append(others / (_areas_inside(points, radius / mpp, *source.shape) * (mpp / 1000) ** 2))
        return np.column_stack(columns)


@kernel
def _areas_inside(points: np.ndarray, radius: float, height: int, width: int) -> np.ndarray:
    """Of the part of a disc around each point that lies in the image."""
    areas = np.zeros(len(points))
    for i in range(len(points)):
        x, y = points[i, 0] + 0.5, points[i, 1] + 0.5
        for across in (x, width - x):
            for down in (y, height - y):
                areas[i] += _quarter(min(across / radius, 1.0), min(down / radius, 1.0)) * radius * radius
    return areas


@kernel
def _quarter(across: float, down: float) -> float:
    """The area that the unit disc shares with a rectangle that has one corner at its centre."""
    if across * across + down * down <= 1:
        return across * down
    return np.pi / 4 - _cut_off(across) - _cut_off(down)


@kernel
def _cut_off(distance: float) -> float:
    """What a line at this distance from the centre cuts off a quarter of the unit disc."""
    return (np.arccos(distance) - distance * np.sqrt(1 - distance * distance)) / 2 if distance < 1 else 0.0
