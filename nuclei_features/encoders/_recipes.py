"""The choices that set our training apart from the paper's, beyond the encoders' parameters."""

from dataclasses import dataclass, replace

from ..views.augment import ANY_LAB, PAPER, Augmentation


@dataclass(frozen=True)
class Recipe:
    augmentation: Augmentation
    channels: int  # 4 gives the network the mask
    align: bool  # turn each nucleus so that its long axis is level
    stride: int  # of the first convolution
    one_cycle: bool  # AdamW with a warm-up and a cosine decay, rather than plain Adam
    projector_width: int
    label_smoothing: float
    lookalikes: float  # how often Barlow Twins takes its second view from a look-alike neighbour
    descriptors: bool  # join the nucleus's size to a self-supervised encoding


RECIPES = {
    "fast": Recipe(
        replace(ANY_LAB, turn=0, tilt=10, zoom=0.12, min_area=0.6, unmask=0.3),
        channels=4,
        align=True,
        stride=2,
        one_cycle=True,
        projector_width=128,
        label_smoothing=0.1,
        lookalikes=0.5,
        descriptors=True,
    ),
    "paper": Recipe(
        PAPER,
        channels=3,
        align=False,
        stride=1,
        one_cycle=False,
        projector_width=64,
        label_smoothing=0,
        lookalikes=0,
        descriptors=False,
    ),
}
