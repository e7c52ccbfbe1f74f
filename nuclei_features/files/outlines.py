"""What every reader of outlines gives."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from .properties import Role

BATCH_SIZE = 2048
MAX_GAP = 100  # px between the parts of one nucleus


class Outline(NamedTuple):
    """One object of a file. A ring is an array of shape (n, 2), or the flat sequence x, y, x, y, …"""

    rings: list[Any]
    id: Any = None
    type: Any = None
    role: Role = Role.UNSTATED
    plane: int = 0  # of a stack or a time series


class Batch(NamedTuple):
    """Some objects, as columns. Object `i` has the rings from `starts[i]` to `starts[i + 1]`, and so on down."""

    vertices: np.ndarray
    ring_starts: np.ndarray
    starts: np.ndarray
    ids: list[Any]
    types: list[Any]
    roles: np.ndarray
    planes: np.ndarray


class Outlines(NamedTuple):
    """A file's objects, and how its tool means their coordinates."""

    batches: Iterable[Batch]
    origin: str = "slide"
    with_edge: bool = False  # a ring runs through its nucleus's outermost pixels, not around them
    magnification: float | None = None  # of the pixels that it counts in, if they may not be the image's


def batched(outlines: Iterable[Outline]) -> Iterator[Batch]:
    stream = iter(outlines)
    while batch := list(islice(stream, BATCH_SIZE)):
        stated, ids, types, roles, planes = zip(*batch, strict=True)
        rings = [[r.ravel() if isinstance(r, np.ndarray) else r for r in own if len(r)] for own in stated]
        flat = list(chain.from_iterable(rings))
        yield Batch(
            np.concatenate([np.empty(0), *flat], dtype=np.float64).reshape(-1, 2),
            np.cumsum([0] + [len(ring) // 2 for ring in flat]),
            np.cumsum([0] + [len(own) for own in rings]),
            list(ids),
            list(types),
            np.array(roles, np.int8),
            np.array(planes, np.int64),
        )


def are_apart(boxes: np.ndarray, role: int) -> bool:
    """Whether an object's parts, as rows of left, top, right and bottom, are nuclei of their own and not lobes."""
    gap = (boxes[:, :2].max(axis=0) - boxes[:, 2:].min(axis=0)).max()
    return bool(gap > (MAX_GAP if role == Role.NUCLEUS else min(MAX_GAP, (boxes[:, 2:] - boxes[:, :2]).max())))


def ellipse(corner: Any, opposite: Any) -> np.ndarray:
    """The ring of the ellipse in this box."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    unit = np.column_stack([np.cos(angles), np.sin(angles)])
    return (np.add(corner, opposite) + unit * np.subtract(opposite, corner)) / 2


def rectangle(corner: Any, opposite: Any) -> np.ndarray:
    (left, top), (right, bottom) = corner, opposite
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
