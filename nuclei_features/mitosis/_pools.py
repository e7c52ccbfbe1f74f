"""The windows around the places that were chosen for training, and the mitoses in them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from ..detection import read_on_glass
from ..images import square_around
from ..training import draw_patches
from ..views.augment import Changes
from ._places import Case
from ._recipes import Recipe

MAX_KEPT_SIDE = 400  # a larger window takes less time to read than to train on, and much memory to keep


class Place(NamedTuple):
    case: int
    centre: np.ndarray
    pixels: np.ndarray | None
    mitoses: np.ndarray  # those in the window, in its pixels


class Pools:
    """Pools of places by name. Each has a window so large that a turned and shifted patch shows real tissue."""

    def __init__(self, cases: list[Case], recipe: Recipe, resolution: float) -> None:
        self.cases, self.images = cases, [case.image.at(resolution) for case in cases]
        self.side, self.shift = recipe.side(resolution), recipe.shift / resolution
        self.radius = int(np.ceil(self.side / np.sqrt(2) * (1 + recipe.augmentation.zoom) + self.shift)) + 2
        self.places: dict[str, list[Place]] = defaultdict(list)

    def add(self, pool: str, case: int, centres: np.ndarray) -> None:
        image, side = self.images[case], 2 * self.radius + 1
        mitoses = image.to_working(self.cases[case].known)
        centres = image.to_working(centres).round()
        nearby = KDTree(mitoses).query_ball_point(centres, self.radius, p=np.inf)
        for centre, near in zip(centres, nearby, strict=True):
            pixels = read_on_glass(image, *square_around(centre, side)).copy() if side <= MAX_KEPT_SIDE else None
            self.places[pool].append(Place(case, centre, pixels, mitoses[near] - centre + self.radius))

    def plain(self, places: Sequence[Place]) -> np.ndarray:
        first = self.radius - self.side // 2
        return np.stack([self._window(place)[first : first + self.side, first : first + self.side] for place in places])

    def _window(self, place: Place) -> np.ndarray:
        if place.pixels is not None:
            return place.pixels
        return read_on_glass(self.images[place.case], *square_around(place.centre, 2 * self.radius + 1))

    def augmented(
        self, places: Sequence[Place], changes: Changes, random: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Patches, and their mitoses as `DetectionLoss` takes them."""
        n, windows = len(places), [np.ascontiguousarray(self._window(place)) for place in places]
        # The shift is along the patch's own axes, so that a place stays in view however the patch is turned.
        shifts = random.uniform(-1, 1, (n, 2)) @ [1, 1j] * np.exp(1j * changes.turn) * self.shift / np.sqrt(2)
        patches = draw_patches(windows, self.radius + np.column_stack([shifts.real, shifts.imag]), self.side, changes)
        points = np.full((n, max(1, *(len(place.mitoses) for place in places)), 2), np.inf, np.float32)
        for i, place in enumerate(places):
            points[i, : len(place.mitoses)] = patches.locate(i, place.mitoses)
        return patches.images, torch.from_numpy(points)
