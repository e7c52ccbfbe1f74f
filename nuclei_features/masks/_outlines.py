"""From polygons to masks."""

import numpy as np

from .._jit import kernel


@kernel
def rasterise(
    vertices: np.ndarray,
    ring_starts: np.ndarray,
    starts: np.ndarray,
    wanted: np.ndarray,
    height: int,
    width: int,
    with_edge: bool,
) -> np.ndarray:
    """The runs of the wanted outlines within the image, as rows of (outline, y, first x, end x).

    Outline `i` has the rings `starts[i]` to `starts[i + 1]`. Pixel (0, 0) spans 0 to 1 on both axes, and is
    inside if its centre is, by the even-odd rule; so touching outlines share no pixel. An outline that holds
    no centre gets the pixel under its middle. `with_edge` adds the pixels that the rings pass through.
    """
    found = [(0, 0, 0, 0)][:0]
    for i in wanted:
        own = vertices[ring_starts[starts[i]] : ring_starts[starts[i + 1]]]
        top, bottom = int(np.floor(own[:, 1].min())), int(np.floor(own[:, 1].max())) + 1
        left, right = int(np.floor(own[:, 0].min())), int(np.floor(own[:, 0].max())) + 1
        if bottom <= 0 or right <= 0 or top >= height or left >= width:
            continue
        # Bit 0 marks where a row enters or leaves the outline; bit 1 marks the edge.
        marks = np.zeros((bottom - top, right - left + 1), np.uint8)
        for ring in range(starts[i], starts[i + 1]):
            _mark_ring(vertices[ring_starts[ring] : ring_starts[ring + 1]], top, left, with_edge, marks)
        if not marks.any():
            marks[int(own[:, 1].mean() - top), int(own[:, 0].mean() - left)] = 2
        for y in range(max(top, 0), min(bottom, height)):
            parity, first = 0, -1
            for x in range(left, min(right, width) + 1):
                parity ^= marks[y - top, x - left] & 1
                inside = 0 <= x < width and (parity == 1 or marks[y - top, x - left] > 1)
                if inside and first < 0:
                    first = x
                elif not inside and first >= 0:
                    found.append((i, y, first, x))
                    first = -1
    runs = np.empty((len(found), 4), np.int32)
    for k, run in enumerate(found):
        runs[k, 0], runs[k, 1], runs[k, 2], runs[k, 3] = run
    return runs


@kernel
def _mark_ring(ring: np.ndarray, top: int, left: int, with_edge: bool, marks: np.ndarray) -> None:
    for k in range(len(ring)):
        x0, y0, x1, y1 = ring[k - 1, 0], ring[k - 1, 1], ring[k, 0], ring[k, 1]
        if y1 < y0:  # so that two outlines which share this edge round it alike
            x0, y0, x1, y1 = x1, y1, x0, y0
        for y in range(int(np.ceil(y0 - 0.5)), int(np.ceil(y1 - 0.5))):
            crossing = x0 + (x1 - x0) * (y + 0.5 - y0) / (y1 - y0)
            marks[y - top, min(max(int(np.ceil(crossing - 0.5)) - left, 0), marks.shape[1] - 1)] ^= 1
        if with_edge:
            steps = max(int(np.ceil(max(abs(x1 - x0), y1 - y0))), 1)
            for step in range(steps + 1):
                marks[int(y0 + (y1 - y0) * step / steps - top), int(x0 + (x1 - x0) * step / steps - left)] |= 2
