"""The pixels around each nucleus, cut once so that any number of views can be drawn from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from .._jit import kernel
from .._records import record
from ..images import read_mirrored
from ..masks import Masks, paint, second_moments
from .tiles import Tile

VIEW_SIZE = 32
MARGIN = 5
MAX_ZOOM = 1.15


@record("framing")
class Framing:
    """What a view shows of a nucleus.

    Attributes
    ----------
    context : int
        The side of a second window around it, in pixels: a multiple of `size`, or 0 for none. Only stored models
        whose close-up has a context branch ask for one, and only to predict.
    align : bool
        Whether its box follows its long axis.
    size : int
        The side of a view.
    margin : int
        The pixels around the box that the view shows too.
    """

    context: Annotated[int, "context"] = 0
    align: Annotated[bool, "align"] = False
    size: Annotated[int, "size"] = VIEW_SIZE
    margin: Annotated[int, "margin"] = MARGIN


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
    framing : Framing
    """

    patches: np.ndarray
    sides: np.ndarray
    frames: np.ndarray
    context: np.ndarray
    framing: Framing

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays = zip(*((part.patches, part.sides, part.frames, part.context) for part in parts), strict=True)
        patches, sides, frames, context = map(np.concatenate, arrays)
        return cls(patches, sides, frames, context, parts[0].framing)

    @classmethod
    def blank(cls, groups: Sequence[Masks], framing: Framing) -> Self:
        """Room for the turnable windows of these nuclei, which `write` fills."""
        sides = np.concatenate([_measure(masks, framing, turnable=True)[1] for masks in groups])
        patches, frames = np.empty(((sides**2).sum(), 4), np.uint8), np.empty((len(sides), 5))
        return cls(patches, sides, frames, _no_context(len(sides)), framing)

    def write(self, first: int, part: Self) -> None:
        """Fill the rows from `first` on."""
        rows, start = slice(first, first + len(part)), self.starts[first]
        self.patches[start : start + len(part.patches)] = part.patches
        self.frames[rows] = part.frames

    def __len__(self) -> int:
        return len(self.sides)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each patch begins."""
        return np.cumsum(self.sides**2) - self.sides**2


def window_bytes(masks: Masks, framing: Framing, turnable: bool) -> np.ndarray:
    """The memory that the windows of each nucleus take."""
    return 4 * (_measure(masks, framing, turnable)[1] ** 2 + _context_cells(framing) ** 2)


def _measure(masks: Masks, framing: Framing, turnable: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each nucleus's frame in its image, and the side of a patch that has room for its views."""
    frames = _frames(masks.boxes, masks.starts, masks.runs, framing.align)
    height, width = frames[:, 2:4].T
    reach = np.hypot(height / 2 + framing.margin, width / 2 + framing.margin)
    if turnable:  # an upright box grows as it turns, most at 45°; an aligned one is only tilted
        reach = MAX_ZOOM * (reach if framing.align else (height + width) / 2 + framing.margin * np.sqrt(2))
    return frames, 2 * np.ceil(reach).astype(np.int64) + 3


def _context_cells(framing: Framing) -> int:
    """The side of the shrunk surroundings, with room to turn them along the nucleus if it is aligned."""
    if not framing.context:
        return 0
    return 2 * math.ceil(framing.size / 2 * (math.sqrt(2) * MAX_ZOOM if framing.align else 1))


def _no_context(n: int) -> np.ndarray:
    return np.empty((n, 0, 0, 4), np.uint8)


def cut_windows(tile: Tile, framing: Framing, *, turnable: bool = True) -> Windows:
    """Cut the windows of a tile's nuclei. Unless `turnable`, there is room only for the plain view."""
    masks = tile.masks
    frames, sides = _measure(masks, framing, turnable)
    centres = np.floor(frames[:, :2]).astype(np.int64)
    corners = centres - sides[:, None] // 2
    frames[:, :2] -= corners

    step, cells = framing.context // framing.size, _context_cells(framing)
    half = np.maximum(sides // 2 + 1, cells * step // 2 + 1)[:, None]
    origin = (centres - half).min(axis=0)
    region = (*origin.tolist(), *(centres + half).max(axis=0).tolist())
    pixels = tile.source.read(*region)
    patches = _cut(pixels, corners - origin, sides, masks.boxes[:, :2] - corners, masks.starts, masks.runs)
    if not step:
        return Windows(patches, sides, frames, _no_context(len(sides)), framing)
    cover = read_mirrored(tile.source.masks.draw, tile.source.shape, *region)
    shrunk = _shrink(pixels, cover, centres + 1 - cells * step // 2 - origin, cells, step)
    return Windows(patches, sides, frames, shrunk, framing)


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
    """Means over squares of `step` px. Windows overlap, so the mean at every pixel is found once, and they pick."""
    means, width = _square_means(pixels, cover, step).view(np.uint32), cover.shape[1]
    shrunk = np.empty((len(corners), cells, cells), np.uint32)
    for i in range(len(corners)):
        for y in range(cells):
            first = (corners[i, 0] + y * step) * width + corners[i, 1]
            for x in range(cells):
                shrunk[i, y, x] = means[np.uint64(first + x * step)]
    return shrunk.view(np.uint8).reshape(len(corners), cells, cells, 4)


@kernel
def _square_means(pixels: np.ndarray, cover: np.ndarray, step: int) -> np.ndarray:
    """Flat RGB and mask, for the square that starts at each pixel and fits. 16² bytes sum to under 2¹⁶."""
    height, width = cover.shape
    means, share = np.empty((height, 4 * width), np.uint8), np.float32(1 / (step * step))
    lines, columns = np.zeros((step + 1, 4 * width), np.uint8), np.zeros(4 * width, np.uint16)
    squares = np.empty(4 * (width - step + 1), np.uint16)
    for y in range(height):
        new, old = lines[y % (step + 1)], lines[(y + 1) % (step + 1)]
        for x in range(width):
            new[4 * x], new[4 * x + 1], new[4 * x + 2] = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
            new[4 * x + 3] = cover[y, x]
        for k in range(len(columns)):
            columns[k] = columns[k] + new[k] - old[k]
        if y >= step - 1:
            squares[:] = 0
            for dx in range(step):
                shifted = columns[4 * dx :]
                for k in range(len(squares)):
                    squares[k] += shifted[k]
            out = means[y - step + 1]
            for k in range(len(squares)):
                out[k] = np.int32(np.float32(squares[k]) * share + np.float32(0.5))
    return means.reshape(-1)
