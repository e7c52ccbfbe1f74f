"""Screening a whole image cheaply, and looking closely at what that finds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..images import Image, Region, tiles_of
from ._metric import RADIUS
from ._places import Case, survey
from ._scan import Scanner

CANDIDATES_PER_MM2 = 180  # how many false alarms of the training images the screen lets through
SURVEYED_MM2 = 30
MAX_CUT = 0.2
SCREEN_SHARE = 0.25
PROMISING = 0.1  # a point below this in its first view is not shown in the others


@dataclass(frozen=True)
class Cascade:
    """Without a `screen`, the `judge` scans everything itself. Points are in the image's own pixels."""

    judge: Scanner
    n_views: int
    screen: Scanner | None
    cut: float

    def tiles(self, image: Image) -> list[Region]:
        return tiles_of(image.at((self.screen or self.judge).resolution).shape)

    def detect(self, image: Image, tiles: Iterable[Region]) -> tuple[np.ndarray, float]:
        """Rows of x, y and probability, and the mm² of tissue in these tiles."""
        if self.screen is None:
            return self.judge.scan(image, tiles, self.n_views)
        votes, screened, area = [], [np.empty((0, 3))], 0.0
        for tile in tiles:
            found, tissue = self.screen.scan(image, [tile], 1)
            screened.append(found[found[:, 2] >= self.cut])
            own = self.judge.look(image, screened[-1][:, :2], 1)
            if self.n_views > 1:
                found = self.judge.merge(image, own, 1)
                own = self.judge.look(image, found[found[:, 2] >= PROMISING, :2], self.n_views)
            votes += own
            area += tissue
        return _blended(self.judge.merge(image, votes, self.n_views), np.vstack(screened), RADIUS / image.mpp), area


def _blended(judged: np.ndarray, screened: np.ndarray, radius: float) -> np.ndarray:
    """The screen sees more of the surroundings and errs in other ways, so it has a share in each probability."""
    nearby = KDTree(screened[:, :2]).query_ball_point(judged[:, :2], radius)
    judged[:, 2] += SCREEN_SHARE * ([screened[near, 2].max(initial=0) for near in nearby] - judged[:, 2])
    return judged[np.argsort(-judged[:, 2], kind="stable")]


def mine(cases: list[Case], screen: Scanner, random: np.random.Generator) -> tuple[list[Case], float]:
    """The cases with the screen's likeliest false alarms among their negatives, and the least probability of those."""
    annotated = [case for case in cases if case.mitoses is not None]
    alarms, area = {}, 0.0
    for case, tiles in zip(annotated, survey(annotated, screen.resolution, SURVEYED_MM2, random), strict=True):
        found, tissue = screen.scan(case.image, tiles, 1)
        alarms[case] = found[case.is_clear(found[:, :2])]
        area += tissue
    probabilities = np.sort(np.concatenate([[0], *(found[:, 2] for found in alarms.values())]))
    cut = float(probabilities[-int(CANDIDATES_PER_MM2 * area) - 1 :][0])
    mined = {case: np.vstack([case.negatives, found[found[:, 2] >= cut, :2]]) for case, found in alarms.items()}
    return [replace(case, negatives=mined.get(case, case.negatives)) for case in cases], min(cut, MAX_CUT)
