"""Masks at another pixel size."""

import numpy as np

from .._jit import kernel
from ..images import apply_filter, filter_taps
from ._masks import Masks, paint


def scale_masks(masks: Masks, scale: float) -> Masks:
    """The masks in an image that is resampled to `scale` new pixels for each old one."""
    if scale == 1 or not len(masks):
        return masks
    parts = []
    for start in range(0, len(masks), 2**14):
        part = masks.take(np.arange(start, min(start + 2**14, len(masks))))
        scaled = Masks.from_runs(*_scale_runs(part.boxes, part.starts, part.runs, scale))
        parts.append(Masks(part.ids, scaled.boxes, scaled.starts, scaled.runs))
    return Masks.concatenate(parts)


@kernel
def _scale_runs(boxes: np.ndarray, starts: np.ndarray, runs: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Filter each mask as the image is, and keep the new pixels that are at least half covered."""
    found = []
    for i in range(len(boxes)):
        top, left = int(boxes[i, 0] * scale), int(boxes[i, 1] * scale)
        rows, down = filter_taps(top, int(np.ceil(boxes[i, 2] * scale)), scale)
        columns, across = filter_taps(left, int(np.ceil(boxes[i, 3] * scale)), scale)
        y, x, own = rows[0], columns[0], runs[starts[i] : starts[i + 1]]
        mask = np.zeros((rows[-1] + down.shape[1] - y, columns[-1] + across.shape[1] - x), np.uint8)
        paint(mask, own, boxes[i, 0] - y, boxes[i, 1] - x, 255)
        cover = apply_filter(mask.reshape((*mask.shape, 1)), rows - y, down, columns - x, across)
        threshold = min(128, cover.max())  # a nucleus thinner than a new pixel must not vanish
        for row in range(len(rows)):
            first = -1
            for column in range(len(columns) + 1):
                inside = column < len(columns) and cover[row, column, 0] >= threshold
                if inside and first < 0:
                    first = column
                elif not inside and first >= 0:
                    found.append((i, top + row, left + first, left + column))
                    first = -1
    table = np.array(found)
    return table[:, 0].copy(), table[:, 1:].astype(np.int32)
