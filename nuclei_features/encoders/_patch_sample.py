"""The patches on which an encoder trains its view of the surroundings. Neighbours share a patch, and its work."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch

from ..table import NucleiArray
from ..training import Batch, draw_patches
from ..views.augment import ANY_LAB
from ..views.grid import area_of, region_seen
from ..views.scenes import Scene, iter_scenes

SIDE = 96
NUCLEI_A_PATCH = 12
SHIFT, JITTER = 12, 0.8  # of a patch from its nucleus, and of a point from its centroid, in pixels
MAX_BYTES = 250 * 2**20


@dataclass(frozen=True)
class PatchSample:
    """Scenes with their pixels. `targets` has an entry for each row that the scenes refer to."""

    scenes: list[Scene]
    pixels: list[np.ndarray]
    targets: np.ndarray

    @classmethod
    def read(cls, nuclei: NucleiArray, targets: np.ndarray, mpp: float, random: np.random.Generator) -> Self:
        """The tissue around these nuclei; around a random choice of them, if it would take too much memory."""
        scenes = list(iter_scenes(nuclei, mpp, 512, partial(region_seen, reach=SIDE, stride=1, rim=0)))
        shuffled = random.permutation(len(scenes))
        affordable = np.cumsum([3 * area_of(scenes[i].region) for i in shuffled]) <= MAX_BYTES
        scenes = [scenes[i] for i in np.sort(shuffled[affordable])]
        return cls(scenes, [np.ascontiguousarray(scene.read()) for scene in scenes], targets)

    def batches(self, n_places: int, n_views: int, random: np.random.Generator) -> Iterator[Batch]:
        """Without end: each view of some places in turn, the points of the same nuclei in each, and their targets."""
        # By the root of their counts, so that a crowded scene does not drown the sparse ones.
        chances = np.sqrt([len(scene.rows) for scene in self.scenes])
        while True:
            yield self._batch(random.choice(len(self.scenes), n_places, p=chances / chances.sum()), n_views, random)

    def _batch(self, chosen: np.ndarray, n_views: int, random: np.random.Generator) -> Batch:
        scenes, n = [self.scenes[i] for i in chosen], len(chosen)
        anchors = np.array([random.choice(scene.points) for scene in scenes])
        centres = np.tile(anchors, (n_views, 1)) + random.uniform(-SHIFT, SHIFT, (n_views * n, 2))
        images = [self.pixels[i] for i in np.tile(chosen, n_views)]
        patches = draw_patches(images, centres, SIDE, ANY_LAB.draw(n_views * n, random))
        points, rows = np.empty((n_views * n, NUCLEI_A_PATCH, 2), np.float32), []
        for place, scene in enumerate(scenes):
            views = range(place, n_views * n, n)
            shown = np.flatnonzero(np.all([patches.shows(view, scene.points, 5) for view in views], axis=0))
            picked = np.resize(random.permutation(shown), NUCLEI_A_PATCH)
            for view in views:
                points[view] = patches.locate(view, scene.points[picked])
            rows.append(scene.rows[picked])
        points += random.normal(0, JITTER, points.shape)
        inputs = {"images": patches.images, "points": torch.from_numpy(points)}
        return inputs, torch.from_numpy(self.targets[np.concatenate(rows)])
