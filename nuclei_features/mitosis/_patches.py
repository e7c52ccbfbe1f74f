"""Drawing augmented patches from around the places that were chosen."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch.nn import functional

from ..views.augment import Changes
from ..views.colour import recolour
from ._places import Case
from ._recipes import Recipe
from ._scan import as_batch

MAX_KEPT_SIDE = 400  # a larger window takes less time to read than to train on, and much memory to keep
REFOCUSED = 0.2  # the share of patches that are blurred or sharpened


class Place(NamedTuple):
    case: int
    centre: np.ndarray
    pixels: np.ndarray | None
    mitoses: np.ndarray  # those in the window, from its centre


class Patches:
    """Pools of places by name. Each has a window so large that a turned and shifted patch shows real tissue."""

    def __init__(self, cases: list[Case], recipe: Recipe, resolution: float) -> None:
        self.cases, self.images = cases, [case.image.at(resolution) for case in cases]
        self.side, self.shift = recipe.side(resolution), recipe.shift / resolution
        self.radius = int(np.ceil(self.side / np.sqrt(2) * (1 + recipe.augmentation.zoom) + self.shift)) + 2
        self.pools: dict[str, list[Place]] = defaultdict(list)

    def add(self, pool: str, case: int, centres: np.ndarray) -> None:
        image, side = self.images[case], 2 * self.radius + 1
        mitoses = _with_mirror_images(image.to_working(self.cases[case].known), image.shape)
        centres = image.to_working(centres).round()
        nearby = KDTree(mitoses).query_ball_point(centres, self.radius, p=np.inf)
        for centre, near in zip(centres, nearby, strict=True):
            pixels = image.around(centre, side).copy() if side <= MAX_KEPT_SIDE else None
            self.pools[pool].append(Place(case, centre, pixels, mitoses[near] - centre))

    def plain(self, places: Sequence[Place]) -> np.ndarray:
        first = self.radius - self.side // 2
        return np.stack([self._window(place)[first : first + self.side, first : first + self.side] for place in places])

    def _window(self, place: Place) -> np.ndarray:
        if place.pixels is not None:
            return place.pixels
        return self.images[place.case].around(place.centre, 2 * self.radius + 1)

    def augmented(
        self, places: Sequence[Place], changes: Changes, random: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Patches, and their mitoses as `DetectionLoss` takes them."""
        n, cos, sin = len(places), np.cos(changes.turn), np.sin(changes.turn)
        axes = np.stack([cos, -sin, sin, cos], axis=1).reshape(n, 2, 2) * (changes.flips * changes.zoom)[:, None]
        shifts = np.einsum("nij,nj->ni", axes, random.uniform(-1, 1, (n, 2))) * self.shift / np.sqrt(2)
        # With aligned corners, -1 and 1 are the centres of the outermost pixels.
        maps = torch.from_numpy(np.dstack([axes * (self.side - 1) / 2, shifts]) / self.radius).float()
        images = functional.grid_sample(
            as_batch(np.stack([self._window(place) for place in places])),
            functional.affine_grid(maps, [n, 3, self.side, self.side], align_corners=True),
            mode="bicubic",  # bilinear would blur every patch, and no image at prediction
            padding_mode="reflection",
            align_corners=True,
        )
        images = _refocus(recolour(images.clamp_(0, 1), changes), random)
        points = np.full((n, max(1, *(len(place.mitoses) for place in places)), 2), np.inf, np.float32)
        for own, place, axis, shift in zip(points, places, axes, shifts, strict=True):
            own[: len(place.mitoses)] = np.linalg.solve(axis, (place.mitoses - shift).T).T + (self.side - 1) / 2
        return images.contiguous(memory_format=torch.channels_last), torch.from_numpy(points)


def _with_mirror_images(points: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A window over the edge shows the image mirrored, and a mirrored mitosis must not be taught as background."""
    xs, ys = ((v, -1 - v, 2 * n - 1 - v) for v, n in zip(points.T, shape[::-1], strict=True))
    return np.vstack([np.column_stack(pair) for pair in product(xs, ys)])


def _refocus(images: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """Move some images towards their 3×3 mean, or away from it."""
    chosen = torch.from_numpy(np.flatnonzero(random.random(len(images)) < REFOCUSED))
    amounts = torch.from_numpy(random.uniform(-1, 1, (len(chosen), 1, 1, 1))).float()
    blurred = functional.avg_pool2d(images[chosen], 3, 1, 1, count_include_pad=False)
    images[chosen] = images[chosen].lerp(blurred, amounts).clamp_(0, 1)
    return images
