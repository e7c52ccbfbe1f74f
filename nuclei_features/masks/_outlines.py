"""From polygons to masks."""

import numpy as np

from .._jit import kernel

CROSSING, EDGE = 1, 2  # the marks of a pixel: its row enters or leaves the outline there; a ring passes through it


@kernel
def measure_outlines(vertices: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The longer side of each outline's box, and whether it lies on one line. Signed area would miss a bow-tie."""
    extents, is_flat = np.zeros(len(bounds) - 1), np.ones(len(bounds) - 1, np.bool_)
    for i in range(len(extents)):
        own = vertices[bounds[i] : bounds[i + 1]]
        if len(own):
            xx = yy = xy = 0.0
            for k in range(len(own)):
                x, y = own[k, 0] - own[0, 0], own[k, 1] - own[0, 1]
                xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
            left, top, right, bottom = _box(own)
            extents[i] = np.nan if np.isnan(xx + yy) else max(right - left, bottom - top)
            is_flat[i] = xx * yy - xy * xy <= 1e-12 * xx * yy
    return extents, is_flat


@kernel
def _box(vertices: np.ndarray) -> tuple[float, float, float, float]:
    left, top, right, bottom = vertices[0, 0], vertices[0, 1], vertices[0, 0], vertices[0, 1]
    for k in range(1, len(vertices)):
        x, y = vertices[k, 0], vertices[k, 1]
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return left, top, right, bottom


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
    runs, count = np.empty((32 * len(wanted), 4), np.int32), 0
    for i in wanted:
        own = vertices[ring_starts[starts[i]] : ring_starts[starts[i + 1]]]
        x0, y0, x1, y1 = _box(own)
        top, left, bottom, right = int(np.floor(y0)), int(np.floor(x0)), int(np.floor(y1)) + 1, int(np.floor(x1)) + 1
        if bottom <= 0 or right <= 0 or top >= height or left >= width:
            continue
        most = (bottom - top) * (right - left + 1) // 2 + 1
        if count + most > len(runs):
            runs = np.concatenate((runs, np.empty((len(runs) + most, 4), np.int32)))
        # Most outlines cross each row twice, and need no marks.
        added = 0
        if not with_edge and starts[i + 1] - starts[i] == 1:
            added = _fill_between(own, top, bottom, height, width, runs[count:])
        if not added:
            marks = np.zeros((bottom - top, right - left + 1), np.uint8)
            for ring in range(starts[i], starts[i + 1]):
                _mark_ring(vertices[ring_starts[ring] : ring_starts[ring + 1]], top, left, with_edge, marks)
            if not marks.any():
                marks[int(own[:, 1].mean() - top), int(own[:, 0].mean() - left)] = EDGE
            added = _fill_marked(marks, top, left, height, width, runs[count:])
        runs[count : count + added, 0] = i
        count += added
    return runs[:count]


@kernel
def _side(ring: np.ndarray, k: int) -> tuple[float, float, float, float]:
    """From its upper end, so that two outlines which share a side round it alike."""
    x0, y0, x1, y1 = ring[k - 1, 0], ring[k - 1, 1], ring[k, 0], ring[k, 1]
    return (x1, y1, x0, y0) if y1 < y0 else (x0, y0, x1, y1)


@kernel
def _first_centre(coordinate: float) -> int:
    """The first pixel whose centre is at or beyond a coordinate."""
    return int(np.ceil(coordinate - 0.5))


@kernel
def _fill_between(ring: np.ndarray, top: int, bottom: int, height: int, width: int, runs: np.ndarray) -> int:
    """Write the runs of a ring that crosses no row more than twice, and give their number; else 0."""
    rows = np.zeros((bottom - top, 3), np.int64)  # the number of crossings, and the two
    for k in range(len(ring)):
        x0, y0, x1, y1 = _side(ring, k)
        for y in range(_first_centre(y0), _first_centre(y1)):
            row = np.uint64(y - top)
            if rows[row, 0] == 2:
                return 0
            rows[row, 0] += 1
            rows[row, np.uint64(rows[row, 0])] = _first_centre(x0 + (x1 - x0) * (y + 0.5 - y0) / (y1 - y0))
    count = 0
    for y in range(max(top, 0), min(bottom, height)):
        one, other = rows[y - top, 1], rows[y - top, 2]
        first, end = max(min(one, other), 0), min(max(one, other), width)
        if first < end:
            runs[count, 1], runs[count, 2], runs[count, 3] = y, first, end
            count += 1
    return count


@kernel
def _mark_ring(ring: np.ndarray, top: int, left: int, with_edge: bool, marks: np.ndarray) -> None:
    for k in range(len(ring)):
        x0, y0, x1, y1 = _side(ring, k)
        for y in range(_first_centre(y0), _first_centre(y1)):
            crossing = _first_centre(x0 + (x1 - x0) * (y + 0.5 - y0) / (y1 - y0))
            marks[y - top, min(max(crossing - left, 0), marks.shape[1] - 1)] ^= CROSSING
        if with_edge:
            steps = max(int(np.ceil(max(abs(x1 - x0), y1 - y0))), 1)
            for step in range(steps + 1):
                marks[int(y0 + (y1 - y0) * step / steps - top), int(x0 + (x1 - x0) * step / steps - left)] |= EDGE


@kernel
def _fill_marked(marks: np.ndarray, top: int, left: int, height: int, width: int, runs: np.ndarray) -> int:
    count = 0
    for y in range(max(top, 0), min(top + len(marks), height)):
        line, parity, first = marks[y - top], 0, -1
        for x in range(left, min(left + len(line), width + 1)):
            mark = line[np.uint64(x - left)]
            parity ^= mark & CROSSING
            inside = 0 <= x < width and (parity == 1 or mark >= EDGE)
            if inside and first < 0:
                first = x
            elif not inside and first >= 0:
                runs[count, 1], runs[count, 2], runs[count, 3] = y, first, x
                count, first = count + 1, -1
    return count
