"""Ways to read a trained network at each nucleus."""

import copy
import math
from collections.abc import Sequence
from typing import Annotated, Any, Protocol

import numpy as np
import torch
from torch.nn import functional

from .._jit import fast_kernel
from .._records import record
from ..nn import MEAN, STD, ResNet, Runtime, TissueNetwork, as_batch, laid_out, normalised
from ..table import NucleiArray
from ..views.batches import plain_batches
from ..views.grid import RIM, region_seen
from ..views.tiles import Tiling
from ..views.windows import Framing
from ._base import Chunks
from ._surroundings import Surroundings

SURROUNDINGS = 112
GROWTH = 1.0
ENLARGED = 224
ROWS_AT_A_TIME = 2048


class Reader(Protocol):
    """A trained network, with the way in which it is read. Each is a record, so that it can be saved."""

    @property
    def network(self) -> torch.nn.Module: ...

    def read(self, nuclei: NucleiArray, runtime: Runtime, tiling: Tiling) -> Chunks:
        """For every row once: the network's values, then the logarithms of the nucleus's height and width."""


@record("tissue_reader")
class TissueReader:
    """The tissue network's encoding of each nucleus. It reads the images at its own pixel size."""

    surroundings: Annotated[Surroundings, "surroundings"]

    @property
    def network(self) -> TissueNetwork:
        return self.surroundings.network

    def read(self, nuclei: NucleiArray, runtime: Runtime, tiling: Tiling) -> Chunks:
        """The sizes are in µm."""
        sizes = sizes_um(nuclei)
        for rows, encoding in self.surroundings.encode(nuclei, runtime, tiling.size):
            yield rows, with_sizes([encoding], sizes[rows])


@record("tile_reader")
class TileReader:
    """Runs a ResNet once over a tile, and takes each stage's mean over each nucleus's box and around its centre.

    Attributes
    ----------
    shrink : int
        The network sees the tissue so many times smaller.
    surroundings : int
        The side, in pixels, of the square around the centre.
    rim : int
        How far the image is mirrored beyond its edge.
    growth : float
        The cells by which a box grows on each side, in each stage. A mean over few cells would depend on where the
        nucleus lies on their grid.
    """

    network: Annotated[ResNet, "network"]
    shrink: Annotated[int, "shrink"]
    surroundings: Annotated[int, "surroundings"] = SURROUNDINGS
    rim: Annotated[int, "rim"] = RIM
    growth: Annotated[float, "growth"] = GROWTH

    def read(self, nuclei: NucleiArray, runtime: Runtime, tiling: Tiling) -> Chunks:
        network, strides = runtime.prepared(self.network), [self.shrink * stride for stride in self.network.strides]
        reach = self.shrink * (self.network.reach + 1) + math.ceil((self.growth + 0.5) * strides[-1])
        for tile in tiling.tiles(nuclei):
            region = region_seen(tile.bounds(self.surroundings // 2), reach, strides[-1], tile.source.shape, self.rim)
            pixels = tile.source.read(*region)
            maps = runtime.infer(network, functional.avg_pool2d(as_batch(pixels[None]), self.shrink))
            cells = [stage[0].permute(1, 2, 0).float().contiguous().cpu().numpy() for stage in maps]
            for start in range(0, len(tile.rows), ROWS_AT_A_TIME):
                part = slice(start, start + ROWS_AT_A_TIME)
                boxes = tile.masks.boxes[part]
                values = self._means(cells, strides, boxes - np.tile(region[:2], 2) - self.shrink / 2)
                yield tile.rows[part], with_sizes(values, boxes[:, 2:] - boxes[:, :2])

    def _means(self, cells: list[np.ndarray], strides: list[int], boxes: np.ndarray) -> list[np.ndarray]:
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        around = np.hstack([centres - self.surroundings / 2, centres + self.surroundings / 2])
        stages = list(zip(cells, strides, strict=True))
        margins = 0.5 + self.growth * np.array([-1, -1, 1, 1])
        return [_box_means(stage, own / stride + margins) for own in (boxes, around) for stage, stride in stages]


@record("sample_reader")
class SampleReader:
    """The paper's way: each nucleus's view, enlarged to `enlarged` pixels, goes through the whole network.

    `mean` and `std` normalise it for a user's module; a `ResNet` has its own.
    """

    network: Annotated[torch.nn.Module, "network"]
    framing: Annotated[Framing, "framing"]
    enlarged: Annotated[int, "enlarged"] = ENLARGED
    mean: Annotated[Sequence[float], "mean"] = MEAN
    std: Annotated[Sequence[float], "std"] = STD

    def read(self, nuclei: NucleiArray, runtime: Runtime, tiling: Tiling) -> Chunks:
        is_ours = isinstance(self.network, ResNet)
        network = runtime.prepared(self.network) if is_ours else copy.deepcopy(self.network).to(runtime.device)
        for rows, views in plain_batches(tiling.tiles(nuclei), 4 if runtime.is_cpu else 128, self.framing):
            images = functional.interpolate(views["x"][:, :3], size=self.enlarged, mode="bilinear")
            if is_ours:
                output = runtime.infer(network, laid_out(images))[-1]
            else:
                output = runtime.infer(network, normalised(images, self.mean, self.std))
            yield rows, with_sizes([_pooled(output)], views["sizes"].numpy())


def sizes_um(nuclei: NucleiArray) -> np.ndarray:
    """The height and width of each row's box."""
    sizes = np.empty((len(nuclei), 2), np.float32)
    for source, rows in nuclei.by_source():
        boxes = source.masks.boxes[nuclei.positions[rows]]
        sizes[rows] = (boxes[:, 2:] - boxes[:, :2]) * source.image.mpp
    return sizes


def with_sizes(values: list[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    return np.hstack([*values, np.log(sizes)], dtype=np.float32)


def _pooled(output: Any) -> np.ndarray:
    if not isinstance(output, torch.Tensor) or output.ndim not in (2, 3, 4):
        raise ValueError(
            "model must give a tensor of shape (n, features), (n, tokens, features) or (n, features, h, w)"
        )
    pooled = output if output.ndim == 2 else output.mean(dim=1 if output.ndim == 3 else (2, 3))
    return pooled.float().cpu().numpy()


@fast_kernel
def _box_means(cells: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each cell counts by its overlap with the box; cell (y, x) spans y to y + 1 and x to x + 1."""
    means = np.zeros((len(boxes), cells.shape[2]), np.float32)
    for i in range(len(boxes)):
        top, left = max(boxes[i, 0], 0.0), max(boxes[i, 1], 0.0)
        bottom, right = min(boxes[i, 2], cells.shape[0]), min(boxes[i, 3], cells.shape[1])
        for y in range(int(top), int(np.ceil(bottom))):
            for x in range(int(left), int(np.ceil(right))):
                overlap = (min(bottom, y + 1) - max(top, y)) * (min(right, x + 1) - max(left, x))
                weight = np.float32(overlap / ((bottom - top) * (right - left)))
                for c in range(cells.shape[2]):
                    means[i, c] += weight * cells[y, x, c]
    return means
