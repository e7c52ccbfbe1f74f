"""Pixels at another pixel size."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._jit import kernel
from ._pixels import read_mirrored


def scaled_shape(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    return int(np.ceil(shape[0] * scale)), int(np.ceil(shape[1] * scale))


def read_scaled(read: Callable[..., np.ndarray], shape: tuple[int, ...], scale: float, *region: int) -> np.ndarray:
    """Any region of a scaled image, mirrored beyond its edge. `read` and `shape` are the original's."""
    if scale == 1:
        return read(*region)
    return read_mirrored(partial(read_resampled, read, scale), scaled_shape(shape, scale), *region)


def read_resampled(
    read: Callable[..., np.ndarray], scale: float, top: int, left: int, bottom: int, right: int
) -> np.ndarray:
    """A region of the image scaled by an antialiased bilinear filter.

    The weights come from absolute coordinates, so a pixel is the same in every region that holds it.
    """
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
    channels = image.shape[2]
    flat = image.reshape(len(image), -1)
    result = np.empty((len(rows), len(columns), channels), np.uint8)
    line = np.empty(flat.shape[1], np.float32)
    for y in range(len(rows)):
        line[:] = 0
        for k in range(down.shape[1]):
            weight, old = down[y, k], flat[rows[y] + k]
            for i in range(len(line)):
                line[i] += weight * np.float32(old[i])
        for x in range(len(columns)):
            for c in range(channels):
                value = np.float32(0.5)
                for k in range(across.shape[1]):
                    value += across[x, k] * line[np.uint64((columns[x] + k) * channels + c)]
                result[y, x, c] = value
    return result
