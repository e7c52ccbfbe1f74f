"""Screening a whole image once, and looking closely at what that finds."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy.spatial import KDTree

from .._records import record
from ..images import Image, Region
from ..nn import Runtime
from ._scan import Scanner


@record("screen")
class Screen:
    """The pass over all tissue that proposes candidates.

    Attributes
    ----------
    scanner : Scanner or None
        None lets the judge do it. Some stored detectors have a smaller network for it.
    cut : float
        The least probability of a candidate.
    share, share_radius : float
        It sees more of the surroundings and errs in other ways than the judge, so its likeliest candidate within
        so many µm has this share in a point's probability.
    promising : float
        A point that the judge puts below this in its first view is not shown in the others.
    """

    scanner: Annotated[Scanner | None, "scanner"]
    cut: Annotated[float, "cut"]
    share: Annotated[float, "share"]
    share_radius: Annotated[float, "share_radius_um"]
    promising: Annotated[float, "promising"]

    def blended(self, judged: np.ndarray, screened: np.ndarray, mpp: float) -> np.ndarray:
        """The judge's rows of x, y and probability, with our share in each, likeliest first."""
        nearby = KDTree(screened[:, :2]).query_ball_point(judged[:, :2], self.share_radius / mpp)
        judged[:, 2] += self.share * ([screened[near, 2].max(initial=0) for near in nearby] - judged[:, 2])
        return judged[np.argsort(-judged[:, 2], kind="stable")]


@record("cascade")
class Cascade:
    """Without a `screen`, the `judge` scans everything itself. Points are in the image's own pixels."""

    judge: Annotated[Scanner, "judge"]
    screen: Annotated[Screen | None, "screen"]
    precision: Annotated[str, "precision"]

    @property
    def _first(self) -> Scanner:
        return self.judge if self.screen is None or self.screen.scanner is None else self.screen.scanner

    def tiles(self, image: Image) -> list[Region]:
        return self._first.tiles(image)

    def detect(self, image: Image, tiles: Iterable[Region], n_views: int, device: Any) -> tuple[np.ndarray, float]:
        """Rows of x, y and probability, and the mm² of tissue in these tiles."""
        runtime = Runtime.on(device, self.precision)
        if self.screen is None:
            return self.judge.scan(image, tiles, n_views, runtime)
        votes, screened, area = [], [np.empty((0, 3))], 0.0
        for candidates, own, tissue in runtime.map(partial(self._examine, self.screen, image, n_views, runtime), tiles):
            screened.append(candidates)
            votes += own
            area += tissue
        return self.screen.blended(self.judge.merge(image, votes, n_views), np.vstack(screened), image.mpp), area

    def _examine(
        self, screen: Screen, image: Image, n_views: int, runtime: Runtime, tile: Region
    ) -> tuple[np.ndarray, list[np.ndarray], float]:
        """A tile's candidates, the judge's votes for them, and its mm² of tissue."""
        found, tissue = self._first.scan(image, [tile], 1, runtime)
        candidates = found[found[:, 2] >= screen.cut]
        votes = self.judge.look(image, candidates[:, :2], 1, runtime)
        if n_views > 1:
            judged = self.judge.merge(image, votes, 1)
            votes = self.judge.look(image, judged[judged[:, 2] >= screen.promising, :2], n_views, runtime)
        return candidates, votes, tissue
