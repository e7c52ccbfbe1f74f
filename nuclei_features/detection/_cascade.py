"""Screening a whole image cheaply, and looking closely at what that finds."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from scipy.spatial import KDTree

from .._records import record
from ..images import Image, Region
from ..nn import Runtime
from ._scan import Scanner


@record("screen")
class Screen:
    """A small network that proposes candidates.

    Attributes
    ----------
    cut : float
        The least probability of a candidate.
    share, share_radius : float
        It sees more of the surroundings and errs in other ways than the judge, so its likeliest candidate within
        so many µm has this share in a point's probability.
    promising : float
        A point that the judge puts below this in its first view is not shown in the others.
    """

    scanner: Annotated[Scanner, "scanner"]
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

    def tiles(self, image: Image) -> list[Region]:
        return (self.judge if self.screen is None else self.screen.scanner).tiles(image)

    def detect(self, image: Image, tiles: Iterable[Region], n_views: int, device: Any) -> tuple[np.ndarray, float]:
        """Rows of x, y and probability, and the mm² of tissue in these tiles."""
        judge, screen, runtime = self.judge, self.screen, Runtime.on(device, self.precision)
        if screen is None:
            return judge.scan(image, tiles, n_views, runtime)
        votes, screened, area = [], [np.empty((0, 3))], 0.0
        for tile in tiles:
            found, tissue = screen.scanner.scan(image, [tile], 1, runtime)
            screened.append(found[found[:, 2] >= screen.cut])
            own = judge.look(image, screened[-1][:, :2], 1, runtime)
            if n_views > 1:
                found = judge.merge(image, own, 1)
                own = judge.look(image, found[found[:, 2] >= screen.promising, :2], n_views, runtime)
            votes += own
            area += tissue
        return screen.blended(judge.merge(image, votes, n_views), np.vstack(screened), image.mpp), area
