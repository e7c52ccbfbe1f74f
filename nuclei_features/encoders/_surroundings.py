"""A nucleus in its surroundings: the tissue network, run once over a scene and read at each of its nuclei."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Annotated, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from .._records import record
from ..nn import Calibration, Runtime, TissueNetwork, as_bytes, calibrated, shipped_calibration
from ..table import NucleiArray
from ..training import draw_patches
from ..views.augment import ANY_LAB
from ..views.grid import RIM, region_seen
from ..views.scenes import Scene, iter_scenes
from ._base import Chunks

SCENE_SIZE, SCENE_SIZE_IN_FLOATS = 2048, 1280  # maps of floats take four times the memory
BATCH_PIXELS = 2**18  # small scenes of one shape, such as crops, share a batch of up to this many
CELLS_AT_A_TIME = 2**17  # of the widest reading, over all its points
CALIBRATION_PATCHES, PATCH_SIDE = 32, 80

T = TypeVar("T")


@record("surroundings")
class Surroundings:
    """A tissue network, and how it is run.

    Attributes
    ----------
    rim : int
        How far, in the network's pixels, an image is mirrored beyond its edge.
    calibration : Calibration or None
        With one, the backbone computes in 8 bits, on any device.
    """

    network: Annotated[TissueNetwork, "network"]
    rim: Annotated[int, "rim"] = RIM
    calibration: Annotated[Calibration | None, "calibration"] = None

    @classmethod
    def shipped(cls, network: TissueNetwork, runtime: Runtime) -> Self:
        """For a network with the shipped backbone, in the precision that is fastest here."""
        return cls(network, calibration=shipped_calibration().within("tissue") if runtime.has_int8 else None)

    @classmethod
    def trained(cls, network: TissueNetwork, nuclei: NucleiArray, runtime: Runtime) -> Self:
        """Likewise for any other, which is calibrated on the tissue around some of these nuclei, in any stain."""
        if not runtime.has_int8:
            return cls(network)
        random = np.random.default_rng(0)
        chosen = nuclei[random.integers(len(nuclei), size=CALIBRATION_PATCHES)]
        images = []
        for source, rows in chosen.by_source():
            image = source.image.at(network.mpp, pyramid=True)
            points = image.to_working(source.masks.centroids[chosen.positions[rows]])
            images += [image.around(point, PATCH_SIDE) for point in points]
        centres = np.full((len(images), 2), PATCH_SIDE / 2)
        patches = draw_patches(images, centres, PATCH_SIDE, ANY_LAB.draw(len(images), random))
        return cls(network, calibration=calibrated(network, [patches.images], part="backbone"))

    def encode(self, nuclei: NucleiArray, runtime: Runtime, size: int = SCENE_SIZE) -> Chunks:
        """Each row's encoding, which does not depend on the other rows or on the scenes' `size`."""
        encode = runtime.prepared(self.network, self.calibration).encode
        return self._run(nuclei, runtime, size, lambda readings: runtime.infer(encode, readings).cpu().numpy())

    def read(self, nuclei: NucleiArray, runtime: Runtime) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Rows, and the backbone's readings of them."""
        return self._run(nuclei, runtime, SCENE_SIZE, lambda readings: readings)

    def _run(
        self, nuclei: NucleiArray, runtime: Runtime, size: int, finish: Callable[[Tensor], T]
    ) -> Iterator[tuple[np.ndarray, T]]:
        network = runtime.prepared(self.network, self.calibration)
        region_for = partial(region_seen, reach=network.reach + 1, stride=network.backbone.strides[-1], rim=self.rim)
        size = min(size, SCENE_SIZE_IN_FLOATS if self.calibration is None else SCENE_SIZE)

        def work(scenes: list[Scene]) -> list[tuple[np.ndarray, T]]:
            return [(rows, finish(readings)) for rows, readings in _readings(network, scenes, runtime)]

        for chunks in runtime.map(work, _batched(iter_scenes(nuclei, network.mpp, size, region_for))):
            yield from chunks


def _readings(network: TissueNetwork, scenes: list[Scene], runtime: Runtime) -> Iterator[tuple[np.ndarray, Tensor]]:
    pixels = scenes[0].read()[None] if len(scenes) == 1 else np.stack([scene.read() for scene in scenes])
    maps = runtime.infer(network.backbone, as_bytes(pixels))
    rows = np.concatenate([scene.rows for scene in scenes])
    owners = torch.from_numpy(np.repeat(np.arange(len(scenes)), [len(scene.rows) for scene in scenes]))
    # Double precision, so that a point is the same from the corner of any scene.
    points = torch.from_numpy(np.vstack([scene.points for scene in scenes]))
    step = max(int(CELLS_AT_A_TIME / (2 * network.readings[-1][1]) ** 2), 1)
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
