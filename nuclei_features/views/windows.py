"""The pixels around each nucleus, cut once so that any number of views can be drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from .._jit import kernel
from ..files.pixels import read_mirrored
from ..masks import paint, second_moments
from .tiles import Tile

VIEW_SIZE = 32
MARGIN = 5
MAX_ZOOM = 1.15
MAX_CONTEXT = 512


@dataclass(frozen=True)
class Windows:
    """What the views of some nuclei need. Pixels have four channels: RGB and a mask.

    Attributes
    ----------
    patches : uint8 array of shape (n_pixels, 4)
        One square for each nucleus, end to end, at full resolution and with its own mask.
    sides : int64 array of shape (n,)
    frames : float64 array of shape (n, 5)
        The nucleus's box: its centre's y and x in its patch, its height, its width and its angle.
    context : uint8 array of shape (n, side, side, 4)
        The surroundings, shrunk, with the masks of all nuclei. `side` is 0 if there is no context.
    """

    patches: np.ndarray
    sides: np.ndarray
    frames: np.ndarray
    context: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.sides)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each patch begins."""
        return np.cumsum(self.sides**2) - self.sides**2


def cut_windows(tile: Tile, *, context: int = 0, align: bool = False, turnable: bool = True) -> Windows:
    """Cut the windows of a tile's nuclei.

    `context` is the side of the context window, a multiple of 32 px, or 0. With `align`, a box follows its
    nucleus's long axis. Unless `turnable`, there is room only for the plain view, which is the same.
    """
    masks = tile.masks
    frames = _frames(masks.boxes, masks.starts, masks.runs, align)
    height, width = frames[:, 2:4].T
    reach = np.hypot(height / 2 + MARGIN, width / 2 + MARGIN)
    if turnable:  # an upright box grows as it turns, most at 45°; an aligned one is only tilted
        reach = MAX_ZOOM * (reach if align else (height + width) / 2 + MARGIN * np.sqrt(2))
    sides = 2 * np.ceil(reach).astype(np.int64) + 3
    centres = np.floor(frames[:, :2]).astype(np.int64)
    corners = centres - sides[:, None] // 2
    frames[:, :2] -= corners

    step = context // VIEW_SIZE
    cells = 2 * int(np.ceil(VIEW_SIZE / 2 * (np.sqrt(2) * MAX_ZOOM if turnable or align else 1))) * (step > 0)
    half = np.maximum(sides // 2 + 1, cells * step // 2 + 1)[:, None]
    origin = (centres - half).min(axis=0)
    region = (*origin.tolist(), *(centres + half).max(axis=0).tolist())
    pixels = tile.source.read(*region)
    patches = _cut(pixels, corners - origin, sides, masks.boxes[:, :2] - corners, masks.starts, masks.runs)
    if not step:
        return Windows(patches, sides, frames, np.empty((len(sides), 0, 0, 4), np.uint8))
    cover = read_mirrored((tile.nearby or tile.source.masks).draw, tile.source.shape, *region)
    shrunk = _shrink(pixels, cover, centres + 1 - cells * step // 2 - origin, cells, step)
    return Windows(patches, sides, frames, shrunk)


@kernel
def _frames(boxes: np.ndarray, starts: np.ndarray, runs: np.ndarray, align: bool) -> np.ndarray:
    frames = np.empty((len(boxes), 5))
    for i in range(len(boxes)):
        own = runs[starts[i] : starts[i + 1]]
        xx, yy, xy = second_moments(own)
        angle = 0.5 * np.arctan2(2 * xy, xx - yy) if align else 0.0
        cos, sin = np.cos(angle), np.sin(angle)
        u0, u1, v0, v1 = np.inf, -np.inf, np.inf, -np.inf
        for k in range(len(own)):
            for x in (np.int64(own[k, 1]), own[k, 2] - 1):
                u, v = cos * x + sin * own[k, 0], cos * own[k, 0] - sin * x
                u0, u1, v0, v1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v)
        u, v = (u0 + u1) / 2, (v0 + v1) / 2
        frames[i, 0], frames[i, 1] = boxes[i, 0] + sin * u + cos * v, boxes[i, 1] + cos * u - sin * v
        frames[i, 2], frames[i, 3], frames[i, 4] = v1 - v0 + 1, u1 - u0 + 1, angle
    return frames


@kernel
def _cut(
    pixels: np.ndarray,
    corners: np.ndarray,
    sides: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    runs: np.ndarray,
) -> np.ndarray:
    patches = np.zeros(((sides * sides).sum(), 4), np.uint8)
    end = 0
    for i in range(len(sides)):
        side = sides[i]
        patch = patches[end : end + side * side].reshape(side, side, 4)
        end += side * side
        for y in range(side):
            line = pixels[corners[i, 0] + y, corners[i, 1] :]
            for x in range(side):
                for c in range(3):
                    patch[y, x, c] = line[x, c]
        paint(patch[:, :, 3], runs[starts[i] : starts[i + 1]], offsets[i, 0], offsets[i, 1], 255)
    return patches


@kernel
def _shrink(pixels: np.ndarray, cover: np.ndarray, corners: np.ndarray, cells: int, step: int) -> np.ndarray:
    """Means over squares of `step` px, from a summed-area table, so a wide window costs what a narrow one does.

    The table may wrap around: a difference of its entries is still right modulo 2³².
    """
    height, width = cover.shape
    table = np.zeros((height + 1, width + 1, 4), np.uint32)
    for y in range(height):
        red = green = blue = mask = 0
        for x in range(width):
            red, green, blue = red + pixels[y, x, 0], green + pixels[y, x, 1], blue + pixels[y, x, 2]
            mask += cover[y, x]
            table[y + 1, x + 1, 0], table[y + 1, x + 1, 1] = (table[y, x + 1, 0] + red, table[y, x + 1, 1] + green)
            table[y + 1, x + 1, 2], table[y + 1, x + 1, 3] = (table[y, x + 1, 2] + blue, table[y, x + 1, 3] + mask)
    shrunk = np.empty((len(corners), cells, cells, 4), np.uint8)
    share = np.float32(1 / (step * step))
    for i in range(len(corners)):
        for y in range(cells):
            top, left = corners[i, 0] + y * step, corners[i, 1]
            above, below = table[top, left:], table[top + step, left:]
            for x in range(cells):
                a, b = np.uint64(x * step), np.uint64(x * step + step)
                for c in range(4):
                    total = np.uint32(below[b, c] - below[a, c] - above[b, c] + above[a, c])
                    shrunk[i, y, x, c] = np.float32(total) * share + np.float32(0.5)
    return shrunk
