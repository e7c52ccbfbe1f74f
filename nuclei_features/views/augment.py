"""Drawing the random changes that make a view."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np


class Changes(NamedTuple):
    """What is done to each of n views."""

    turn: np.ndarray  # (n,) radians; the box grows to hold the turned one
    tilt: np.ndarray  # (n,) radians; the box keeps its size
    flips: np.ndarray  # (n, 2) 1 or -1, for y and x
    zoom: np.ndarray  # (n, 2) the share of the window's height and width that is shown
    shift: np.ndarray  # (n, 2) as a share of the window
    stain_factors: np.ndarray  # (n, 3)
    stain_shifts: np.ndarray  # (n, 3)
    stain_tints: np.ndarray  # (n, 3, 3) added to the stains' vectors
    gamma: np.ndarray  # (n,) the power to which transmitted light is raised
    colour_factors: np.ndarray  # (n, 3) brightness, contrast, saturation
    hue: np.ndarray  # (n,) radians
    blur: np.ndarray  # (n,) how far a patch moves towards its 3×3 mean; negative sharpens
    masked: np.ndarray  # (n, 2) whether the sample, and the context, keep their masks


@dataclass(frozen=True)
class Augmentation:
    """How strong each change may be. With no arguments, it changes nothing.

    Attributes
    ----------
    probability : float
        Of each change, for each view. Each flip always has 0.5.
    turn, tilt : float
        The largest rotation in degrees, with and without the paper's size update.
    flip : bool
    min_area : float
        A resized crop keeps between this share of the area and all of it.
    zoom : float
        The largest relative change of scale, either way.
    stain, stain_shift : float
        The largest log factor, and the largest added amount, of each stain.
    tint : float
        The largest change of each entry of the stains' vectors, which differ between labs and scanners.
    gamma : float
        The largest log factor on all optical density.
    colour : float
        The largest relative change of brightness, contrast and saturation.
    saturation : float
        The largest further relative change of saturation.
    hue : float
        The largest change of hue, in degrees.
    grey : float
        The probability of greyscale.
    refocus : float
        The probability of blurring or sharpening a patch.
    unmask : float
        The probability of blanking the mask channel. An outline identifies a nucleus so easily that a
        self-supervised network which always has it learns little else.
    """

    probability: float = 1.0
    turn: float = 0.0
    tilt: float = 0.0
    flip: bool = False
    min_area: float = 1.0
    zoom: float = 0.0
    stain: float = 0.0
    stain_shift: float = 0.0
    tint: float = 0.0
    gamma: float = 0.0
    colour: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0
    grey: float = 0.0
    refocus: float = 0.0
    unmask: float = 0.0

    def draw(self, n: int, random: np.random.Generator) -> Changes:
        def within(limit: float, columns: int = 1) -> np.ndarray:
            return limit * random.uniform(-1, 1, (n, columns)) * (random.random((n, 1)) < self.probability)

        area = 1 - np.abs(within(1 - self.min_area))
        height_share = area ** random.uniform(0, 1, (n, 1))
        crop = np.hstack([height_share, area / height_share])
        colour = within(1, 4)
        factors = 1 + self.colour * colour[:, :3]
        factors[:, 2:] *= 1 + within(self.saturation)
        factors[random.random(n) < self.grey, 2] = 0
        return Changes(
            turn=np.radians(within(self.turn))[:, 0],
            tilt=np.radians(within(self.tilt))[:, 0],
            flips=np.where(self.flip & (random.random((n, 2)) < 0.5), -1.0, 1.0),
            zoom=crop * (1 + within(self.zoom)),
            shift=(1 - crop) * random.uniform(-0.5, 0.5, (n, 2)),
            stain_factors=np.exp(within(self.stain, 3)),
            stain_shifts=within(self.stain_shift, 3),
            stain_tints=within(self.tint, 9).reshape(n, 3, 3),
            gamma=np.exp(within(self.gamma))[:, 0],
            colour_factors=factors,
            hue=np.radians(self.hue * colour[:, 3]),
            blur=random.uniform(-1, 1, n) * (random.random(n) < self.refocus),
            masked=random.random((n, 2)) >= self.unmask,
        )


def no_changes(n: int) -> Changes:
    return Augmentation().draw(n, np.random.default_rng(0))


PAPER = Augmentation(probability=0.5, turn=90, flip=True, min_area=0.8, colour=0.4, hue=36, grey=0.5)
# Wider than the differences between labs, so that colour tells a network nothing of where a slide is from.
ANY_LAB = Augmentation(
    turn=180,
    flip=True,
    zoom=0.15,
    stain=0.5,
    stain_shift=0.05,
    tint=0.13,
    gamma=0.4,
    colour=0.15,
    saturation=0.4,
    grey=0.1,
    refocus=0.6,
)
# Milder in colour, since how dark a body is says much of whether it divides.
MITOSES = replace(ANY_LAB, zoom=0.18, stain=0.3, tint=0.08, gamma=0.25, colour=0.1, grey=0.03)
