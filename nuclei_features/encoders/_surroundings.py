"""A nucleus in its surroundings: the tissue network, run once over a scene and read at each of its nuclei."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from .._records import record
from .._threads import map_threads
from ..nn import Runtime, TissueNetwork, as_batch
from ..table import NucleiArray
from ..views.grid import RIM, region_seen
from ..views.scenes import Scene, iter_scenes
from ._base import Chunks

SCENE_SIZE = 1280
BATCH_PIXELS = 2**18  # small scenes of one shape, such as crops, share a batch of up to this many
CELLS_AT_A_TIME = 2**17  # of the widest reading, over all its points


@record("surroundings")
class Surroundings:
    """`rim` is how far, in the network's pixels, an image is mirrored beyond its edge."""

    network: Annotated[TissueNetwork, "network"]
    rim: Annotated[int, "rim"] = RIM

    def encode(self, nuclei: NucleiArray, runtime: Runtime, size: int = SCENE_SIZE) -> Chunks:
        """Each row's encoding, which does not depend on the other rows or on the scenes' `size`."""
        network = runtime.prepared(self.network)
        for rows, readings in self.read(nuclei, runtime, size):
            yield rows, runtime.infer(network.encode, readings).cpu().numpy()

    def read(
        self, nuclei: NucleiArray, runtime: Runtime, size: int = SCENE_SIZE
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Rows, and the backbone's readings of them."""
        network = runtime.prepared(self.network)
        region_for = partial(region_seen, reach=network.reach + 1, stride=network.backbone.strides[-1], rim=self.rim)
        batches = _batched(iter_scenes(nuclei, network.mpp, min(size, SCENE_SIZE), region_for))
        step = max(int(CELLS_AT_A_TIME / (2 * network.readings[-1][1]) ** 2), 1)
        for scenes, pixels in map_threads(_with_pixels, batches, min(torch.get_num_threads(), 2)):
            maps = runtime.infer(network.backbone, as_batch(pixels))
            rows = np.concatenate([scene.rows for scene in scenes])
            owners = torch.from_numpy(np.repeat(np.arange(len(scenes)), [len(scene.rows) for scene in scenes]))
            # Double precision, so that a point is the same from the corner of any scene.
            points = torch.from_numpy(np.vstack([scene.points for scene in scenes]))
            for start in range(0, len(rows), step):
                part = slice(start, start + step)
                yield rows[part], network.read(maps, owners[part], points[part])


def _batched(scenes: Iterable[Scene]) -> Iterator[list[Scene]]:
    waiting: dict[tuple[int, int], list[Scene]] = {}
    for scene in scenes:
        top, left, bottom, right = scene.region
        height, width = shape = bottom - top, right - left
        waiting.setdefault(shape, []).append(scene)
        if (len(waiting[shape]) + 1) * height * width > BATCH_PIXELS or not _is_whole(scene):
            yield waiting.pop(shape)
    yield from waiting.values()


def _is_whole(scene: Scene) -> bool:
    """A part of an image does not wait for others, or its file would have to be decoded again."""
    return max(scene.region[:2]) <= 0 and min(np.subtract(scene.region[2:], scene.image.shape)) >= 0


def _with_pixels(scenes: list[Scene]) -> tuple[list[Scene], np.ndarray]:
    return scenes, np.stack([scene.read() for scene in scenes])
