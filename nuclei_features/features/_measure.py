"""The 68 features of each nucleus of a tile."""

import math
from dataclasses import replace

import numpy as np

from .._jit import kernel
from ..images import apply_filter, filter_taps
from ..masks import scale_masks
from ..views.tiles import Tile
from ._canvas import at, layout
from ._granulometry import CHORDS, granulometry
from ._lbp import Pattern, lbp_deciles, pattern
from ._shape import elongation, perimeter

DILATION = 4

_REGION_NAMES = (
    "area",
    *(f"{statistic}_{channel}" for statistic in ("mean", "std") for channel in ("grey", "red", "green", "blue")),
    *(f"lbp_r{radius}_q{q}" for radius in (1, 3) for q in range(10, 100, 10)),
    *(f"granulometry_{step}" for step in range(1, 6)),
)
FEATURE_NAMES = (
    *("width", "height", "elongation", "circularity"),
    *(f"{region}_{name}" for region in ("nucleus", "dilated") for name in _REGION_NAMES),
)


def measure(tile: Tile, scale: float = 1, dilation: int = DILATION) -> np.ndarray:
    """The raw features, as float32 of shape (n, 68), at `scale` new pixels for each of the tile's.

    Each nucleus is resampled on a grid that starts at its own box, so its values do not depend on where it lies.
    """
    if not 0 <= dilation < len(CHORDS):
        raise ValueError(f"dilation is {dilation}, but must be from 0 to {len(CHORDS) - 1}")
    margin = dilation if scale == 1 else math.ceil((dilation + 3) / scale) + 2  # beyond the filter's reach
    top, left, bottom, right = tile.bounds(margin)
    pixels, masks, patterns = tile.source.read(top, left, bottom, right), tile.masks, (pattern(1), pattern(3))
    boxes = masks.boxes - np.array([top, left, top, left])
    if scale == 1:
        return _measure(pixels, boxes, masks.starts, masks.runs, dilation, *patterns)
    corners = boxes[:, :2].copy()
    scaled = scale_masks(replace(masks, boxes=(boxes - np.tile(corners, 2)).astype(np.int32)), scale)
    return _measure_scaled(
        pixels, corners, scale, scaled.boxes.astype(np.int64), scaled.starts, scaled.runs, dilation, *patterns
    )


@kernel
def _measure(
    pixels: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    runs: np.ndarray,
    dilation: int,
    inner: Pattern,
    outer: Pattern,
) -> np.ndarray:
    features, counts = np.empty((len(boxes), 68), np.float32), np.zeros(len(outer[2]), np.uint32)
    for i in range(len(boxes)):
        _measure_one(pixels, boxes[i], runs[starts[i] : starts[i + 1]], dilation, inner, outer, counts, features[i])
    return features


@kernel
def _measure_scaled(
    pixels: np.ndarray,
    corners: np.ndarray,
    scale: float,
    boxes: np.ndarray,
    starts: np.ndarray,
    runs: np.ndarray,
    dilation: int,
    inner: Pattern,
    outer: Pattern,
) -> np.ndarray:
    """Each box is in new pixels, counted from its nucleus's corner in `pixels`."""
    features, counts = np.empty((len(boxes), 68), np.float32), np.zeros(len(outer[2]), np.uint32)
    for i in range(len(boxes)):
        top, left, bottom, right = boxes[i]
        rows, down = filter_taps(top - dilation, bottom + dilation, scale)
        columns, across = filter_taps(left - dilation, right + dilation, scale)
        crop = apply_filter(pixels, rows + corners[i, 0], down, columns + corners[i, 1], across)
        box = np.array([dilation, dilation, dilation + bottom - top, dilation + right - left])
        _measure_one(crop, box, runs[starts[i] : starts[i + 1]], dilation, inner, outer, counts, features[i])
    return features


@kernel
def _measure_one(
    pixels: np.ndarray,
    box: np.ndarray,
    runs: np.ndarray,
    dilation: int,
    inner: Pattern,
    outer: Pattern,
    counts: np.ndarray,
    row: np.ndarray,
) -> None:
    for grown, out in ((0, row[4:36]), (dilation, row[36:])):
        top, left = box[0] - grown, box[1] - grown
        height, width = box[2] + grown - top, box[3] + grown - left
        stride = layout(height, width)[0]
        mask = _dilated_mask(runs, height, width, grown)
        grey, inside = _colour(pixels, top, left, height, width, mask, out[1:9])
        out[0] = len(inside)
        lbp_deciles(grey, inside, stride, inner, counts, out[9:18])
        lbp_deciles(grey, inside, stride, outer, counts, out[18:27])
        granulometry(grey, inside, height, width, out[27:])
        if not grown:
            row[0], row[1], row[2] = width, height, elongation(runs)
            row[3] = perimeter(mask, inside, stride) ** 2 / (4 * np.pi * len(inside))


@kernel
def _dilated_mask(runs: np.ndarray, height: int, width: int, radius: int) -> np.ndarray:
    """Dilating by a disk widens each run by each of the disk's chords."""
    stride, first, _, size = layout(height, width)
    mask = np.zeros(size, np.uint8)
    for dy in range(-radius, radius + 1):
        reach = CHORDS[radius, abs(dy)]
        for k in range(len(runs)):
            line = first + (runs[k, 0] + radius + dy) * stride + radius
            for i in range(line + runs[k, 1] - reach, line + runs[k, 2] + reach):
                mask[at(i)] = 1
    return mask


@kernel
def _colour(
    pixels: np.ndarray, top: int, left: int, height: int, width: int, mask: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Write the means and deviations; return the crop's grey, times 2,550,000, and the region's indices."""
    stride, first, _, size = layout(height, width)
    grey, inside = np.zeros(size, np.float32), np.empty(height * width, np.uint32)
    n = 0
    v1 = r1 = g1 = b1 = v2 = r2 = g2 = b2 = np.int64(0)
    for y in range(height):
        for x in range(width):
            i, row, column = at(first + y * stride + x), at(top + y), at(left + x)
            r, g, b = (
                np.int64(pixels[row, column, 0]),
                np.int64(pixels[row, column, 1]),
                np.int64(pixels[row, column, 2]),
            )
            v = 2125 * r + 7154 * g + 721 * b
            grey[i] = v
            if mask[i]:
                inside[at(n)] = i
                n += 1
                v1, r1, g1, b1 = v1 + v, r1 + r, g1 + g, b1 + b
                v2, r2, g2, b2 = v2 + v * v, r2 + r * r, g2 + g * g, b2 + b * b
    for c, (total, squares, white) in enumerate(((v1, v2, 2_550_000), (r1, r2, 255), (g1, g2, 255), (b1, b2, 255))):
        out[c] = total / n / white
        out[4 + c] = np.sqrt(max(squares / n - (total / n) ** 2, 0.0)) / white
    return grey, inside[:n]
