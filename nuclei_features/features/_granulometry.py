"""How much grey successive openings remove."""

from typing import Any

import numpy as np
from numba.extending import overload

from .._jit import kernel
from ._canvas import PAD, at, layout

FAR = np.int32(2**30)  # outside the crop, so that it never is the minimum

# A disk of radius r reaches CHORDS[r, dy] pixels to either side, dy rows from its centre.
CHORDS = np.array([[int(np.sqrt(max(r * r - dy * dy, 0))) for dy in range(PAD + 1)] for r in range(PAD + 1)])


def _taps(radius: int, half: int) -> tuple[tuple[int, int, int], ...]:
    """A disk as a union of pixels (plane 0) and of rows that reach `half` to either side (plane 1): plane, dy, dx."""
    taps = {(0, radius, 0), (0, -radius, 0)}
    for dy in range(1 - radius, radius):
        beyond = int(CHORDS[radius, abs(dy)]) - half
        taps |= {(1, dy, -beyond), (1, dy, beyond)}
    return tuple(sorted(taps))


# Tuples have their length in their type, so each gets a loop of its own, unrolled and vectorised.
HALVES = (1, 1, 2, 2, 3)
ROWS = tuple(tuple((0, 0, dx) for dx in range(-half, half + 1)) for half in HALVES)
DISKS = tuple(_taps(radius, half) for radius, half in enumerate(HALVES, 1))


@kernel
def granulometry(grey: np.ndarray, inside: np.ndarray, height: int, width: int, out: np.ndarray) -> None:
    stride, first, length, size = layout(height, width)
    outside = np.full(size, FAR, np.int32)
    for y in range(height):
        for x in range(width):
            outside[at(first + y * stride + x)] = -FAR
    planes, eroded = np.full(2 * size, FAR, np.int32), np.empty(length, np.int32)
    for i in range(size):
        planes[i] = max(np.int32(grey[i]), outside[i])
    whole = before = _sum(planes, inside)
    for step in range(PAD):
        for _ in range(2):  # a dilation is the erosion of the negative
            _erode(planes, first, stride, step, eroded)
            for i in range(length):
                planes[at(first + i)] = max(np.int32(-eroded[i]), outside[at(first + i)])
        after = _sum(planes, inside)
        out[step] = (before - after) / whole if whole else 0.0
        before = after


@kernel
def _sum(image: np.ndarray, inside: np.ndarray) -> int:
    total = 0
    for i in inside:
        total += image[i]
    return total


@kernel
def _erode(planes: np.ndarray, first: int, stride: int, step: int, eroded: np.ndarray) -> None:
    if step == 0:
        _by_disk(planes, first, stride, ROWS[0], DISKS[0], eroded)
    elif step == 1:
        _by_disk(planes, first, stride, ROWS[1], DISKS[1], eroded)
    elif step == 2:
        _by_disk(planes, first, stride, ROWS[2], DISKS[2], eroded)
    elif step == 3:
        _by_disk(planes, first, stride, ROWS[3], DISKS[3], eroded)
    else:
        _by_disk(planes, first, stride, ROWS[4], DISKS[4], eroded)


@kernel
def _by_disk(planes: np.ndarray, first: int, stride: int, row: tuple, disk: tuple, eroded: np.ndarray) -> None:
    size, early = len(planes) // 2, first - 2  # a row's centre may lie two pixels before the crop
    image, rows = planes[:size], planes[size:]
    for i in range(len(eroded)):
        rows[at(early + i)] = _least(image, early + i, size, stride, row)
    for i in range(len(eroded)):
        eroded[i] = _least(planes, first + i, size, stride, disk)


def _least(planes: np.ndarray, i: int, size: int, stride: int, taps: tuple) -> int:
    """The minimum over the taps around pixel `i`."""
    return min(planes[i + plane * size + dy * stride + dx] for plane, dy, dx in taps)


@overload(_least, jit_options={"forceinline": True})
def _least_unrolled(planes: Any, i: Any, size: Any, stride: Any, taps: Any) -> Any:
    """In kernels, by recursion on the tuple's length: a loop over the taps would not vectorise."""

    def one(planes: Any, i: Any, size: Any, stride: Any, taps: Any) -> Any:
        return planes[at(i + taps[0][0] * size + taps[0][1] * stride + taps[0][2])]

    def several(planes: Any, i: Any, size: Any, stride: Any, taps: Any) -> Any:
        return min(_least(planes, i, size, stride, taps[:1]), _least(planes, i, size, stride, taps[1:]))

    return one if len(taps) == 1 else several
