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
from ._sample import Lesson

SIDE = 96
NUCLEI_A_PATCH = 12
SHIFT, JITTER = 12, 0.8  # of a patch from its nucleus, and of a point from its centroid, in pixels
MARGIN = 5  # between a point and its patch's edge
MAX_BYTES = 250 * 2**20


@dataclass(frozen=True)
class PatchSample:
    """Scenes with their pixels, which any number of trainings can share."""

    scenes: list[Scene]
    pixels: list[np.ndarray]

    @classmethod
    def read(cls, nuclei: NucleiArray, mpp: float, seed: int) -> Self:
        """The tissue around these nuclei; around a random choice of them, if it would take too much memory."""
        scenes = list(iter_scenes(nuclei, mpp, 512, partial(region_seen, reach=SIDE, stride=1, rim=0)))
        shuffled = np.random.default_rng(seed).permutation(len(scenes))
        affordable = np.cumsum([3 * area_of(scenes[i].region) for i in shuffled]) <= MAX_BYTES
        scenes = [scenes[i] for i in np.sort(shuffled[affordable])]
        return cls(scenes, [np.ascontiguousarray(scene.read()) for scene in scenes])

    @property
    def nbytes(self) -> int:
        return sum(pixels.nbytes for pixels in self.pixels)

    def batches(self, lesson: Lesson, random: np.random.Generator) -> Iterator[Batch]:
        """Without end: each view of some places in turn, with the points of about a batch of nuclei; and their targets.

        With look-alikes, the last view has the point of one, wherever it shows one.
        """
        n_places = max(lesson.batch_size // NUCLEI_A_PATCH, 2)
        # By the root of their counts, so that a crowded scene does not drown the sparse ones.
        chances = np.sqrt([len(scene.rows) for scene in self.scenes])
        while True:
            yield self._batch(random.choice(len(self.scenes), n_places, p=chances / chances.sum()), lesson, random)

    def _batch(self, chosen: np.ndarray, lesson: Lesson, random: np.random.Generator) -> Batch:
        scenes, n, n_views = [self.scenes[i] for i in chosen], len(chosen), lesson.n_views
        anchors = np.array([random.choice(scene.points) for scene in scenes])
        centres = np.tile(anchors, (n_views, 1)) + random.uniform(-SHIFT, SHIFT, (n_views * n, 2))
        images = [self.pixels[i] for i in np.tile(chosen, n_views)]
        patches = draw_patches(images, centres, SIDE, ANY_LAB.draw(n_views * n, random))
        points, rows = np.empty((n_views * n, NUCLEI_A_PATCH, 2), np.float32), []
        for place, scene in enumerate(scenes):
            views = range(place, n_views * n, n)
            shown = np.flatnonzero(np.all([patches.shows(view, scene.points, MARGIN) for view in views], axis=0))
            picked = np.resize(random.permutation(shown), NUCLEI_A_PATCH)
            for view in views:
                points[view] = patches.locate(view, scene.points[picked])
            if lesson.lookalikes is not None:
                is_shown = patches.shows(views[-1], scene.points, MARGIN)
                others = _alike_if_shown(scene, picked, lesson.lookalikes, is_shown, random)
                points[views[-1]] = patches.locate(views[-1], scene.points[others])
            rows.append(scene.rows[picked])
        points += random.normal(0, JITTER, points.shape)
        inputs = {"images": patches.images, "points": torch.from_numpy(points)}
        return inputs, torch.from_numpy(lesson.targets[np.concatenate(rows)])


def _alike_if_shown(
    scene: Scene, picked: np.ndarray, lookalikes: np.ndarray, is_shown: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For each picked point of a scene, one that looks like it and is shown too; or else itself."""
    places = dict(zip(scene.rows[is_shown].tolist(), np.flatnonzero(is_shown).tolist(), strict=True))
    choices = [[places[row] for row in rows if row in places] for rows in lookalikes[scene.rows[picked]].tolist()]
    return np.array([random.choice(others or [own]) for own, others in zip(picked, choices, strict=True)])
