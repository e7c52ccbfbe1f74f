"""The parts of an image that a fully convolutional network has to see."""

import math
from collections.abc import Callable

import numpy as np

from ..images import Region

RIM = 32  # pixels beyond an image's edge that a network is shown


def region_seen(wanted: Region, reach: int, stride: int, shape: tuple[int, ...], rim: int = RIM) -> Region:
    """A region over which the network gives, within `wanted`, what one run over the image and its rim would give.

    It starts on the image's own grid of the network's coarsest stride, and holds all that those values depend on.
    """
    top, left = (max(edge - reach, -rim) // stride * stride for edge in wanted[:2])
    ends = zip(wanted[2:], shape, strict=False)
    bottom, right = (math.ceil(min(edge + reach, length + rim) / stride) * stride for edge, length in ends)
    return top, left, bottom, right


def box_of(points: np.ndarray) -> Region:
    """The pixels that hold some x and y."""
    (left, top), (right, bottom) = np.floor(points.min(axis=0)).tolist(), np.ceil(points.max(axis=0)).tolist()
    return int(top), int(left), int(bottom) + 1, int(right) + 1


def area_of(region: Region) -> int:
    top, left, bottom, right = region
    return (bottom - top) * (right - left)


def group_points(
    points: np.ndarray, size: int, region_for: Callable[[Region], Region]
) -> list[tuple[np.ndarray, Region]]:
    """The numbers of points that are best seen together, at most `size` apart, and the region to see for each group.

    `region_for` gives that from a group's box. Scattered points are parted wherever that leaves less to see.
    """

    def parted(rows: np.ndarray, is_first: np.ndarray) -> list[tuple[np.ndarray, Region]]:
        return groups(rows[is_first]) + groups(rows[~is_first])

    def groups(rows: np.ndarray) -> list[tuple[np.ndarray, Region]]:
        own = points[rows]
        along = own[:, np.ptp(own, axis=0).argmax()]
        if (n_parts := math.ceil(np.ptp(along) / size)) > 1:
            return parted(rows, along <= along.min() + np.ptp(along) * (n_parts // 2) / n_parts)
        region = region_for(box_of(own))
        is_scattered = n_parts and len(rows) * area_of(region_for(box_of(own[:1]))) < 3 * area_of(region)
        if is_scattered:
            ordered = np.sort(along)
            apart = parted(rows, along <= ordered[np.diff(ordered).argmax()])
            if sum(area_of(part) for _, part in apart) < area_of(region):
                return apart
        return [(rows, region)]

    return groups(np.arange(len(points)))
