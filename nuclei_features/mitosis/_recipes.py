"""The choices that set our detector apart from the paper's, beyond its parameters. Lengths are in µm."""

import math
from dataclasses import dataclass, replace

from ..detection import Scanner
from ..images import GRID, TILE, TOLERANCE
from ..nn import PointDetector
from ..views.augment import Augmentation
from ..views.stains import PAPER_SHAPES

BOX = 11.3  # MIDOG's 50 px
MERGE_RADIUS = 4.5
LEAST_VOTE = 0.02
SCREEN_SHARE = 0.25
PROMISING = 0.1
GEOMETRY = Augmentation(turn=180, flip=True, refocus=0.2)


@dataclass(frozen=True)
class Recipe:
    patch: float  # the side of a training patch
    shift: float  # how far a patch may move from its place
    on_grid: bool  # train on the third of a grid of patches that has most mitoses, rather than around single places
    augmentation: Augmentation
    stain_shapes: tuple | None  # of the domains' beta distributions; None fits them
    blocks: tuple[int, ...]  # the most that are kept of each stage of a ResNet
    neck_width: int
    focus: float  # the exponent of the focal loss
    spacing: float  # of two merged points this close, only the likelier stays
    screened: bool  # look only where a small network, at `SCREEN_RESOLUTION`, finds a candidate

    def side(self, resolution: float) -> int:
        """Of a patch, in pixels."""
        return 16 * max(round(self.patch / resolution / 16), 3)

    def scanner(self, network: PointDetector, resolution: float) -> Scanner:
        return Scanner(
            network,
            mpp=resolution,
            mpp_tolerance=TOLERANCE,
            tile=TILE,
            halo=GRID * math.ceil(1.25 * BOX / resolution / GRID),
            patch=self.side(resolution),
            least_vote=LEAST_VOTE,
            merge_radius=MERGE_RADIUS,
            spacing=self.spacing,
        )


RECIPES = {
    "fast": Recipe(
        patch=19,
        shift=3.5,
        on_grid=False,
        augmentation=replace(GEOMETRY, zoom=0.12, stain=0.2, stain_shift=0.03, colour=0.12, hue=8),
        stain_shapes=None,
        blocks=(3, 4, 2),
        neck_width=32,
        focus=0,
        spacing=10,
        screened=True,
    ),
    "paper": Recipe(
        patch=1280 * 0.226,
        shift=200 * 0.226,
        on_grid=True,
        augmentation=GEOMETRY,
        stain_shapes=PAPER_SHAPES,
        blocks=(99, 99, 99, 99),
        neck_width=128,
        focus=1.5,
        spacing=0,
        screened=False,
    ),
}
SCREEN_RESOLUTION = 0.6
SCREEN = replace(RECIPES["fast"], patch=29, shift=9, blocks=(1, 1, 1), neck_width=16, spacing=0, screened=False)
