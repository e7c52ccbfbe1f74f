"""Pixels at another pixel size."""

from collections.abc import Callable

import numpy as np

from .._jit import inline_kernel, kernel

STRIP_PIXELS = 2**22  # of the image


def scaled_shape(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    return int(np.ceil(shape[0] * scale)), int(np.ceil(shape[1] * scale))


def read_resampled(
    read: Callable[..., np.ndarray], scale: float, top: int, left: int, bottom: int, right: int
) -> np.ndarray:
    """A region of the image scaled by an antialiased bilinear filter.

    The weights come from absolute coordinates, so a pixel is the same in every region that holds it.
    """
    # In strips, so that the finer pixels are never all in memory.
    step = max(int(STRIP_PIXELS * scale**2 / max(right - left, 1)), 1)
    strips = [_resampled(read, scale, y, left, min(y + step, bottom), right) for y in range(top, bottom, step)]
    return strips[0] if len(strips) == 1 else np.concatenate(strips)


def _resampled(
    read: Callable[..., np.ndarray], scale: float, top: int, left: int, bottom: int, right: int
) -> np.ndarray:
    if scale == 0.5:
        return _halve(read(2 * top - 1, 2 * left - 1, 2 * bottom + 1, 2 * right + 1))
    (rows, down), (columns, across) = filter_taps(top, bottom, scale), filter_taps(left, right, scale)
    y, x = int(rows[0]), int(columns[0])
    region = read(y, x, int(rows[-1]) + down.shape[1], int(columns[-1]) + across.shape[1])
    return apply_filter(region, rows - y, down, columns - x, across)


@kernel
def filter_taps(start: int, stop: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the first old pixel that it reads, and the weights from there on."""
    radius = max(1.0, 1 / scale)
    firsts = np.empty(stop - start, np.int64)
    weights = np.empty((stop - start, int(np.ceil(2 * radius))), np.float32)
    for i in range(stop - start):
        centre = (start + i + 0.5) / scale - 0.5
        firsts[i] = np.floor(centre - radius) + 1
        total = 0.0
        for k in range(weights.shape[1]):
            weights[i, k] = max(0.0, 1 - abs(firsts[i] + k - centre) / radius)
            total += weights[i, k]
        for k in range(weights.shape[1]):
            weights[i, k] /= total
    return firsts, weights


@kernel
def apply_filter(
    image: np.ndarray, rows: np.ndarray, down: np.ndarray, columns: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """Resample with the taps of `filter_taps`, whose first pixels count from this image's corner."""
    channels, first = image.shape[2], columns[0]
    flat = image.reshape(len(image), -1)
    result = np.empty((len(rows), len(columns), channels), np.uint8)
    line = np.empty((columns[-1] + across.shape[1] - first) * channels, np.float32)
    for y in range(len(rows)):
        line[:] = 0
        for k in range(down.shape[1]):
            weight, old = down[y, k], flat[rows[y] + k, first * channels :]
            for i in range(len(line)):
                line[i] += weight * np.float32(old[i])
        if channels == 3:
            _filter_rgb_line(line, columns, across, result[y])
            continue
        for x in range(len(columns)):
            for c in range(channels):
                value = np.float32(0.5)
                for k in range(across.shape[1]):
                    value += across[x, k] * line[np.uint64((columns[x] - first + k) * channels + c)]
                result[y, x, c] = value
    return result


@inline_kernel
def _filter_rgb_line(line: np.ndarray, columns: np.ndarray, across: np.ndarray, result: np.ndarray) -> None:
    """The same sums, three at a time."""
    for x in range(len(columns)):
        red = green = blue = np.float32(0.5)
        start = 3 * (columns[x] - columns[0])
        for k in range(across.shape[1]):
            red += across[x, k] * line[np.uint64(start + 3 * k)]
            green += across[x, k] * line[np.uint64(start + 3 * k + 1)]
            blue += across[x, k] * line[np.uint64(start + 3 * k + 2)]
        result[x, 0], result[x, 1], result[x, 2] = red, green, blue


@kernel
def _halve(image: np.ndarray) -> np.ndarray:
    """Shrink RGB that has a margin of one pixel. At this scale the filter's weights are (1, 3, 3, 1) / 8 everywhere.

    Their sums are exact in floats too, so whole numbers give the very same pixels. Filtering across at every
    old pixel, and then keeping half, is faster than skipping, because the loops vectorise.
    """
    height, width = image.shape[0] // 2 - 1, image.shape[1] // 2 - 1
    flat, result = image.reshape(len(image), -1), np.empty((height, width * 3), np.uint8)
    line, filtered = np.empty(flat.shape[1], np.uint16), np.empty(flat.shape[1] - 9, np.uint8)
    for y in range(height):
        a, b, c, d = flat[2 * y], flat[2 * y + 1], flat[2 * y + 2], flat[2 * y + 3]
        for i in range(len(line)):
            line[i] = a[i] + 3 * (b[i] + c[i]) + d[i]
        second, third, fourth = line[3:], line[6:], line[9:]
        for i in range(len(filtered)):
            filtered[i] = np.uint16(line[i] + 3 * (second[i] + third[i]) + fourth[i] + 32) >> 6
        new = result[y]
        for x in range(width):
            for channel in range(3):
                new[np.uint64(3 * x + channel)] = filtered[np.uint64(6 * x + channel)]
    return result.reshape(height, width, 3)
