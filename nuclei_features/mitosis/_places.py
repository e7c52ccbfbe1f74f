"""Where to train: on mitoses, on what resembles them, and on the rest of the tissue."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ._images import Image
from ._metric import RADIUS
from ._scan import Region, Scanner, tiles_of

SURVEY_PIXELS = 80e6


@dataclass
class Case:
    """A training image, with its points in working pixels."""

    image: Image
    mitoses: np.ndarray | None  # None if it has no annotation
    negatives: np.ndarray

    @classmethod
    def of(cls, image: Image, mitoses: np.ndarray | None, negatives: np.ndarray | None) -> Self:
        """From points in the image's own pixels."""
        negatives = image.check_inside(np.empty((0, 2)) if negatives is None else negatives, "negatives")
        mitoses = None if mitoses is None else image.to_working(image.check_inside(mitoses, "points"))
        return cls(image, mitoses, image.to_working(negatives))

    def is_clear(self, places: np.ndarray) -> np.ndarray:
        """Whether each place is too far from any mitosis to count as a hit."""
        known = np.empty((0, 2)) if self.mitoses is None else self.mitoses
        return KDTree(known).query(places)[0] > RADIUS * self.image.scale / self.image.mpp


def survey(cases: list[Case], pixels: float, random: np.random.Generator) -> Iterator[list[Region]]:
    """For each case, a random choice of its tiles, which hold about an equal share of `pixels`."""
    owed = 0.0
    for case in cases:
        tiles, chosen = tiles_of(case.image.shape), []
        owed += pixels / len(cases)
        for top, left, bottom, right in (tiles[i] for i in random.permutation(len(tiles))):
            if owed > 0:
                chosen.append((top, left, bottom, right))
                owed -= (bottom - top) * (right - left)
        yield chosen


def background(case: Case, tiles: list[Region], n: int, random: np.random.Generator) -> np.ndarray:
    """About `n` places: mostly among the darkest nuclei, which a mitosis is confused with, and some anywhere."""
    spots = []
    for top, left, bottom, right in tiles:
        red = ndimage.gaussian_filter(case.image.read(top, left, bottom, right)[::2, ::2, 0].astype(np.float32), 2)
        rows, columns = np.nonzero(red == ndimage.minimum_filter(red, 9))
        spots.append(np.column_stack([left + 2 * columns, top + 2 * rows, red[rows, columns]]))
    found = np.concatenate(spots)
    darkest = found[np.argsort(found[:, 2], kind="stable")[:n], :2]
    regions = np.array(tiles)[random.integers(len(tiles), size=n // 4 + 1)]
    anywhere = random.uniform(regions[:, 1::-1], regions[:, :1:-1])
    dark = random.permutation(darkest)[: n - n // 4]
    return np.vstack([dark[case.is_clear(dark)], anywhere])


def grid(case: Case, side: int) -> np.ndarray:
    """The centres of overlapping patches that cover the image: the third of them that holds most mitoses."""
    axes = [np.linspace(min(side, n) / 2, n - min(side, n) / 2, -(-n // side)) for n in case.image.shape[::-1]]
    centres = np.array(list(product(*axes)))
    known = np.empty((0, 2)) if case.mitoses is None else case.mitoses
    counts = KDTree(known).query_ball_point(centres, side / 2, p=np.inf, return_length=True)
    return centres[np.argsort(-counts, kind="stable")[: -(-len(centres) // 3)]]


def mine(
    cases: list[Case], scanner: Scanner, pixels: float, n: int, random: np.random.Generator
) -> dict[int, np.ndarray]:
    """The `n` likeliest false alarms in about `pixels` of the annotated cases, by case."""
    annotated = [i for i, case in enumerate(cases) if case.mitoses is not None]
    alarms = []
    for i, tiles in zip(annotated, survey([cases[i] for i in annotated], pixels, random), strict=True):
        found = scanner.scan(cases[i].image, tiles, 1)[0]
        alarms += [(-probability, i, x, y) for x, y, probability in found[cases[i].is_clear(found[:, :2])][:n]]
    places = defaultdict(list)
    for _, i, x, y in sorted(alarms)[:n]:
        places[i].append((x, y))
    return {i: np.array(places[i]) for i in sorted(places)}
