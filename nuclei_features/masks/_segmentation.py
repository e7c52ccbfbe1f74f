"""What a segmentation holds, and how a label image becomes one."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..images import Pixels
from ._labels import masks_from_labels
from ._masks import Masks, paint

STRIP_PIXELS = 2**23


@dataclass(frozen=True)
class Segmentation:
    """Masks in id order, a value of each column (`type`, `object_id`) for each, and what was left out."""

    masks: Masks
    columns: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=dict)


def segment_labels(
    labels: Pixels, shape: tuple[int, ...], name: str, *, types: Any = None, kind: str | None = None
) -> Segmentation:
    """Read a label image that belongs to an image of this shape and name."""
    check_label_shape(labels.shape, shape, name)
    masks, classes = masks_from_labels(_strips(labels), kind)
    if types is not None:
        classes = _look_up_types(types, masks, shape)
    return Segmentation(masks, {} if classes is None else {"type": classes})


def check_label_shape(own: tuple[int, ...], shape: tuple[int, ...], name: str) -> None:
    if own[:2] != shape[:2] or len(own) > 3:
        raise ValueError(
            f"labels has shape {own} but image {name!r} has {shape[:2]}; pass a mask at the image's resolution"
        )


def _strips(labels: Pixels) -> Iterator[np.ndarray]:
    height, width = labels.shape[:2]
    rows = getattr(labels, "chunk", (1,))[0]
    rows *= max(STRIP_PIXELS // (rows * width), 1)
    for top in range(0, height, rows):
        strip = labels.read(top, 0, min(top + rows, height), width)
        if strip.ndim == 3:
            if strip.shape[2] > 4 or (strip.shape[2] > 2 and (strip[..., 1:3] != strip[..., :1]).any()):
                raise ValueError("labels has channels that differ; pass one channel of ids, not a picture")
            strip = strip[..., 0]
        # A tiled TIFF is decoded a row of tiles at a time, but widened to int64 in smaller pieces.
        yield from np.array_split(strip, min(math.ceil(strip.size / STRIP_PIXELS), len(strip)))


def _look_up_types(types: Any, masks: Masks, shape: tuple[int, ...]) -> Any:
    if isinstance(types, Mapping | pd.Series):
        found = pd.Series(types).reindex(masks.ids)
        if len(masks) and len(types) and found.isna().all():
            raise ValueError(f"types has none of the ids as a key; the first id is {masks.ids[0]}")
        return found.to_numpy()
    types = np.asarray(types)
    if types.shape != shape[:2]:
        raise ValueError(
            f"types has shape {types.shape} but the image has {shape[:2]}; "
            "pass a class map of the image's shape, or a mapping from id to type"
        )
    return _majority(types, masks)


def _majority(types: np.ndarray, masks: Masks) -> np.ndarray:
    """The commonest class under each mask. 0 is background, and wins only where there is nothing else."""
    owners = np.full(types.shape, -1, np.int32)
    for i, (top, left) in enumerate(masks.boxes[:, :2].tolist()):
        paint(owners, masks.runs[masks.starts[i] : masks.starts[i + 1]], top, left, i)
    inside = owners >= 0
    classes, codes = np.unique(types[inside], return_inverse=True)
    votes = np.zeros((len(masks), max(len(classes), 1)))
    np.add.at(votes, (owners[inside], codes), np.where(classes == 0, 1e-9, 1)[codes])
    return whole_if_possible(classes[votes.argmax(axis=1)])


def whole_if_possible(values: np.ndarray) -> np.ndarray:
    """MATLAB stores classes as floats."""
    return values.astype(np.int64) if values.dtype.kind in "iuf" and (values % 1 == 0).all() else values
