"""The choices that set our detector apart from the paper's, beyond its parameters. Lengths are in µm."""

import math
from dataclasses import dataclass

from ..detection import Cascade, Scanner, Screen
from ..images import GRID, TILE, TOLERANCE
from ..nn import Calibration, PointDetector
from ..views.augment import MITOSES, Augmentation
from ..views.stains import PAPER_SHAPES
from ._metric import RADIUS

BOX = 11.3  # MIDOG's 50 px
MERGE_RADIUS = 4.5
LEAST_VOTE = 0.02
CANDIDATE = 0.03  # the least probability, in the scan, of a point that is looked at again
SCREEN_SHARE = 0.25
PROMISING = 0.1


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
    mines: bool  # train on the network's own false alarms; at prediction, look again at what a scan finds
    f1_slack: float  # the share of the best held-out F1 that a lower threshold may cost

    def side(self, resolution: float) -> int:
        """Of a patch, in pixels."""
        return 16 * max(round(self.patch / resolution / 16), 3)

    def scanner(self, network: PointDetector, resolution: float, calibration: Calibration | None = None) -> Scanner:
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
            on_glass=True,
            calibration=calibration,
        )

    def cascade(self, network: PointDetector, resolution: float, calibration: Calibration | None = None) -> Cascade:
        screen = Screen(None, CANDIDATE, SCREEN_SHARE, share_radius=RADIUS, promising=PROMISING)
        return Cascade(self.scanner(network, resolution, calibration), screen if self.mines else None, "float32")


RECIPES = {
    "fast": Recipe(
        patch=25.6,
        shift=8,
        on_grid=False,
        augmentation=MITOSES,
        stain_shapes=None,
        blocks=(3, 4, 2),
        neck_width=32,
        focus=0,
        spacing=10,
        mines=True,
        f1_slack=0.03,
    ),
    "paper": Recipe(
        patch=1280 * 0.226,
        shift=200 * 0.226,
        on_grid=True,
        augmentation=Augmentation(turn=180, flip=True, refocus=0.2),
        stain_shapes=PAPER_SHAPES,
        blocks=(99, 99, 99, 99),
        neck_width=128,
        focus=1.5,
        spacing=0,
        mines=False,
        f1_slack=0,
    ),
}
