"""Running a ResNet once over a tile, and reading its maps at each nucleus."""

import numpy as np
import torch
from torch.nn import functional

from .._jit import fast_kernel
from ..nn import ResNet, infer
from ..views.tiles import Tile

SURROUNDINGS = 112
MIRRORED = 32


def read_tile(network: ResNet, tile: Tile, shrink: int) -> np.ndarray:
    """The mean of each stage's map over each nucleus's box, and over the 112 px around its centre.

    The network sees the tissue `shrink` times smaller.

    The region starts on the image's own stride grid and extends past all that those cells can see, so a value
    is what one run over the whole image, with a mirrored rim, would give.
    """
    strides = [shrink * stride for stride in network.strides]
    stride = strides[-1]
    bounds = np.array(tile.bounds(SURROUNDINGS // 2 + stride // 2 + shrink * (network.reach + 1)))
    first = np.maximum(bounds[:2], -MIRRORED) // stride * stride
    last = -(-np.minimum(bounds[2:], np.add(tile.source.shape, MIRRORED)) // stride) * stride
    pixels = tile.source.read(*first.tolist(), *last.tolist())
    maps = infer(network, functional.avg_pool2d(torch.from_numpy(pixels)[None].permute(0, 3, 1, 2) / 255, shrink))

    boxes = tile.masks.boxes - np.tile(first, 2) - shrink / 2
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    around = np.hstack([centres - SURROUNDINGS / 2, centres + SURROUNDINGS / 2])
    cells = [stage[0].permute(1, 2, 0).contiguous().cpu().numpy() for stage in maps]
    return np.hstack([_box_means(c, b / s + 0.5) for b in (boxes, around) for c, s in zip(cells, strides, strict=True)])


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
