"""The choices that set our detector apart from the paper's, beyond its parameters. Lengths are in µm."""

from dataclasses import dataclass

from ..views.augment import Augmentation
from ..views.stains import PAPER_SHAPES

BOX = 11.3  # MIDOG's 50 px
MERGE_RADIUS = 4.5


@dataclass(frozen=True)
class Recipe:
    patch: float  # the side of a training patch
    shift: float  # how far a patch may move from its place
    on_grid: bool  # train on the third of a grid of patches that has most mitoses, rather than around single places
    augmentation: Augmentation
    stain_shapes: tuple | None  # of the domains' beta distributions; None fits them
    n_stages: int  # of a ResNet backbone
    neck_width: int
    mining: tuple[float, ...]  # the progress at which hard negatives are sought
    second_look: bool  # mirror only a patch around each candidate, rather than whole tiles
    spacing: float  # of two merged points this close, only the likelier stays


RECIPES = {
    "fast": Recipe(
        patch=29,
        shift=8,
        on_grid=False,
        augmentation=Augmentation(turn=180, flip=True, zoom=0.12, stain=0.25, stain_shift=0.03, colour=0.15, hue=10),
        stain_shapes=None,
        n_stages=3,
        neck_width=32,
        mining=(0.15, 0.45),
        second_look=True,
        spacing=10,
    ),
    "paper": Recipe(
        patch=1280 * 0.226,
        shift=200 * 0.226,
        on_grid=True,
        augmentation=Augmentation(turn=180, flip=True),
        stain_shapes=PAPER_SHAPES,
        n_stages=4,
        neck_width=128,
        mining=(),
        second_look=False,
        spacing=0,
    ),
}
