"""Where to train: on mitoses, on what resembles them, and on the rest of the tissue."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..images import Image, Region, tiles_of
from ._metric import RADIUS

RESOLUTION = 0.9  # µm per pixel, at which dark nuclei are sought


@dataclass(frozen=True, eq=False)
class Case:
    """A training image. Its points, and all that are found in it, are in its own pixels."""

    image: Image
    mitoses: np.ndarray | None  # None if it has no annotation
    negatives: np.ndarray

    @classmethod
    def checked(cls, image: Image, mitoses: np.ndarray | None, negatives: np.ndarray | None) -> Self:
        negatives = image.check_inside(np.empty((0, 2)) if negatives is None else negatives, "negatives")
        return cls(image, None if mitoses is None else image.check_inside(mitoses, "points"), negatives)

    @property
    def known(self) -> np.ndarray:
        return np.empty((0, 2)) if self.mitoses is None else self.mitoses

    def cropped(self, corner: np.ndarray, end: np.ndarray) -> Self:
        """The part from `corner` to `end`, which are whole x, y."""

        def within(points: np.ndarray) -> np.ndarray:
            pixels = points.round().clip(0, np.subtract(self.image.shape[::-1], 1))
            return points[((pixels >= corner) & (pixels < end)).all(axis=1)] - corner

        return type(self)(self.image.cropped(corner, end), within(self.known), within(self.negatives))

    def is_clear(self, places: np.ndarray) -> np.ndarray:
        """Whether each place is too far from any mitosis to count as a hit."""
        return KDTree(self.known).query(places)[0] > RADIUS / self.image.mpp


def survey(cases: list[Case], resolution: float, mm2: float, random: np.random.Generator) -> Iterator[list[Region]]:
    """For each case, a random choice of its tiles, which hold about an equal share of `mm2`."""
    owed = 0.0
    for case in cases:
        scaled, chosen = case.image.at(resolution), []
        tiles = tiles_of(scaled.shape)
        owed += mm2 / len(cases)
        for top, left, bottom, right in (tiles[i] for i in random.permutation(len(tiles))):
            if owed > 0:
                chosen.append((top, left, bottom, right))
                owed -= (bottom - top) * (right - left) * scaled.pixel_mm2
        yield chosen


def background(case: Case, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `n` places: the very darkest nuclei, which a mitosis is confused with; and other nuclei and tissue."""
    scaled, spots = case.image.at(RESOLUTION), []
    tiles = next(survey([case], RESOLUTION, n / 300, random))
    for top, left, bottom, right in tiles:
        red = ndimage.gaussian_filter(scaled.read(top, left, bottom, right)[..., 0].astype(np.float32), 2)
        rows, columns = np.nonzero(red == ndimage.minimum_filter(red, 9))
        spots.append(np.column_stack([left + columns, top + rows, red[rows, columns]]))
    found = np.concatenate(spots)
    dark = scaled.to_own(found[np.argsort(found[:, 2], kind="stable")[: 4 * n], :2])
    dark, third = dark[case.is_clear(dark)], n // 3
    regions = np.array(tiles)[random.integers(len(tiles), size=n // 6 + 1)]
    anywhere = scaled.to_own(random.uniform(regions[:, 1::-1], regions[:, :1:-1]))
    return dark[:third], np.vstack([random.permutation(dark[third:])[: n // 2], anywhere])


def grid(case: Case, microns: float) -> np.ndarray:
    """The centres of overlapping patches that cover the image: the third of them that holds most mitoses."""
    side = round(microns / case.image.mpp)
    axes = [np.linspace(min(side, n) / 2, n - min(side, n) / 2, math.ceil(n / side)) for n in case.image.shape[::-1]]
    centres = np.array(list(product(*axes)))
    counts = KDTree(case.known).query_ball_point(centres, side / 2, p=np.inf, return_length=True)
    return centres[np.argsort(-counts, kind="stable")[: math.ceil(len(centres) / 3)]]
