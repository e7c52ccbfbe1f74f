"""The tissue around groups of nuclei, at the pixel size of a fully convolutional network."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..images import Region, Resampled
from ..table import NucleiArray
from .grid import group_points


class Scene(NamedTuple):
    """A region of an image, and some rows whose nuclei lie in it. It holds no pixels until `read` is called."""

    image: Resampled
    region: Region
    rows: np.ndarray
    points: np.ndarray  # x and y of each row's centroid, from the region's corner

    def read(self) -> np.ndarray:
        return self.image.read(*self.region)


def iter_scenes(nuclei: NucleiArray, mpp: float, size: int, region_for: Callable[..., Region]) -> Iterator[Scene]:
    """Every row once, a source at a time. `region_for` takes a box of centroids and, as `shape`, the image's."""
    for source, rows in nuclei.by_source():
        image = source.image.at(mpp, pyramid=True)
        points = image.to_working(source.masks.centroids[nuclei.positions[rows]])
        for group, region in group_points(points, size, partial(region_for, shape=image.shape)):
            yield Scene(image, region, rows[group], points[group] - region[1::-1])
