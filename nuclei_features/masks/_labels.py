"""From a label image to masks."""

from collections.abc import Iterable

import numpy as np

from .._jit import kernel
from ..files.outlines import MAX_GAP
from ._masks import Masks

KINDS = ("binary", "instances", "classes")


def masks_from_labels(
    strips: Iterable[np.ndarray], kind: str | None = None, *, trust_ids: bool = False
) -> tuple[Masks, np.ndarray | None]:
    """Find the nuclei of a label image, given as full-width strips from the top down.

    Returns the masks and, if `kind` is "classes", the class of each. Unless `trust_ids`, one id on patches
    that lie far apart is an error.
    """
    if kind is not None and kind not in KINDS:
        raise ValueError(f"kind is {kind!r}, but must be None or one of {KINDS}")
    found, top = [], 0
    for strip in strips:
        strip = _whole_numbers(strip)
        found.append(_find_runs((strip != 0).view(np.uint8) if kind == "binary" else strip, top))
        top += len(strip)
    values, runs = (np.concatenate(part) for part in zip(*found, strict=True))
    del found
    if kind is None:
        kind = "binary" if any((values == white).all() for white in (1, 255, 65535)) else "instances"
    if kind == "instances":
        if not trust_ids:
            _refuse_scattered_ids(values, runs)
        return Masks.from_runs(values, runs), None
    patches = _connect(values, runs)
    masks = Masks.from_runs(patches + 1, runs)
    if kind == "binary":
        return masks, None
    classes = np.empty(len(masks), np.int64)
    classes[patches] = values
    return masks, classes


def _whole_numbers(labels: np.ndarray) -> np.ndarray:
    """Check the values, and narrow the dtypes to three so that few kernels get compiled."""
    if labels.dtype.kind not in "biuf":
        raise ValueError(f"labels has dtype {labels.dtype}; pass booleans or whole numbers")
    if labels.dtype.kind == "f":
        broken = ~np.isfinite(labels) | (labels != np.floor(labels))
        if broken.any():
            raise ValueError(
                f"labels holds {labels[broken][0]}, which is not a whole number: it was probably "
                "interpolated; resize label images with nearest-neighbour interpolation"
            )
    if labels.dtype.kind in "if" and labels.min(initial=0) < 0:
        raise ValueError(f"labels holds {labels.min()}; use 0 for background and positive ids for nuclei")
    narrow = np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64
    return np.ascontiguousarray(labels, np.uint8 if labels.dtype.itemsize == 1 else narrow)


@kernel
def _find_runs(labels: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    height, width = labels.shape
    count = 0
    for y in range(height):
        left, right = labels[y, :-1], labels[y, 1:]
        count += labels[y, 0] != 0
        for x in range(width - 1):
            count += (right[x] != 0) & (right[x] != left[x])
    values, runs = np.empty(count, np.int64), np.empty((count, 3), np.int32)
    i = 0
    for y in range(height):
        line, start, value = labels[y], 0, labels[y, 0]
        for x in range(width):
            if line[x] != value:
                if value:
                    values[i], runs[i, 0], runs[i, 1], runs[i, 2] = value, top + y, start, x
                    i += 1
                start, value = x, line[x]
        if value:
            values[i], runs[i, 0], runs[i, 1], runs[i, 2] = value, top + y, start, width
            i += 1
    return values, runs


@kernel
def _root(parents: np.ndarray, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@kernel
def _connect(values: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Number the 8-connected patches of equal value from 0, in raster order, and give each run's patch."""
    parents = np.arange(len(runs)).astype(np.int32)
    above = 0
    for i in range(len(runs)):
        y = runs[i, 0]
        while runs[above, 0] < y - 1 or (runs[above, 0] == y - 1 and runs[above, 2] < runs[i, 1]):
            above += 1
        j = above
        while runs[j, 0] == y - 1 and runs[j, 1] <= runs[i, 2]:
            if values[j] == values[i]:
                a, b = _root(parents, i), _root(parents, j)
                parents[max(a, b)] = min(a, b)
            j += 1
    patches, count = np.empty(len(runs), np.int32), 0
    for i in range(len(runs)):
        if parents[i] == i:
            patches[i] = count
            count += 1
        else:
            patches[i] = patches[parents[i]]
    return patches


@kernel
def _patch_boxes(values: np.ndarray, runs: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Each patch's top, left, bottom, right and value."""
    boxes = np.zeros((patches.max() + 1, 5), np.int64)
    for i in range(len(runs)):
        box = boxes[patches[i]]
        if box[4] == 0:
            box[0], box[1], box[4] = runs[i, 0], runs[i, 1], values[i]
        box[1], box[2], box[3] = min(box[1], runs[i, 1]), runs[i, 0] + 1, max(box[3], runs[i, 2])
    return boxes


def _refuse_scattered_ids(values: np.ndarray, runs: np.ndarray) -> None:
    if not len(runs):
        return
    boxes = _patch_boxes(values, runs, _connect(values, runs))
    ids, owners = np.unique(boxes[:, 4], return_inverse=True)
    last_start, first_end = np.zeros((len(ids), 2), np.int64), np.full((len(ids), 2), 2**31)
    np.maximum.at(last_start, owners, boxes[:, :2])
    np.minimum.at(first_end, owners, boxes[:, 2:4])
    gaps = (last_start - first_end).max(axis=1)
    if gaps.max() > MAX_GAP:
        raise ValueError(
            f"id {ids[gaps.argmax()]} lies on patches {gaps.max()} px apart. Either the ids wrapped around "
            "(save them with more bits), or this is a class map; in both cases kind='classes' makes each "
            "connected patch a nucleus of its own"
        )
