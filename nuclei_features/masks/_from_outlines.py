"""From the outlines that a reader yields to a segmentation, a batch at a time."""

import importlib.util
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from ..files.outlines import BATCH_SIZE, Outline
from ._masks import MAX_NUCLEUS_SIZE, Masks
from ._outlines import rasterise
from ._segmentation import Segmentation

MAX_VERTICES = 100_000
OUTSIDE = "outlines that lie outside the image"
NO_AREA = "objects without an area"
REGIONS = "region annotations"


def segment_outlines(outlines: Iterable[Outline], shape: tuple[int, ...], *, with_edge: bool = False) -> Segmentation:
    """Rasterise outlines for an image of this shape; see `rasterise` for `with_edge`."""
    ids: list[Any] = []
    types: list[Any] = []
    drawn: list[bool] = []
    distinct_types: dict[Any, Any] = {}
    skipped: dict[str, list[int]] = defaultdict(list)
    parts = [Masks.from_runs(np.empty(0, np.int64), np.empty((0, 3), np.int32))]
    stream = iter(outlines)
    while batch := list(islice(stream, BATCH_SIZE)):
        first = len(ids)
        ids.extend(outline.id for outline in batch)
        types.extend(distinct_types.setdefault(outline.type, outline.type) for outline in batch)
        drawn.extend(outline.drawn for outline in batch)
        parts.append(_rasterise_batch(batch, first, shape, with_edge, skipped))
    masks = Masks.concatenate(parts)  # its ids are positions in the file
    del parts

    is_drawn = np.array(drawn, bool)
    if not is_drawn[masks.ids].all() and is_drawn[masks.ids].any():
        skipped[REGIONS].extend(masks.ids[is_drawn[masks.ids]].tolist())
        masks = masks.take(np.flatnonzero(~is_drawn[masks.ids]))
    _check_scale(len(masks), len(skipped[OUTSIDE]), shape)
    names = {reason: [_name(ids[i], i) for i in sorted(where)] for reason, where in skipped.items() if where}
    masks, positions, columns = _identify(masks, ids)
    if any(kind is not None for kind in distinct_types):
        columns["type"] = pd.Series(types).to_numpy()[positions]
    return Segmentation(masks, columns, names)


def _name(own_id: Any, position: int) -> str:
    return f"object {position}" + ("" if own_id is None else f" (id {own_id})")


def _rasterise_batch(
    batch: list[Outline], first: int, shape: tuple[int, ...], with_edge: bool, skipped: dict[str, list[int]]
) -> Masks:
    rings = [[np.ravel(r) if isinstance(r, np.ndarray) else r for r in o.rings if len(r)] for o in batch]
    skipped[NO_AREA].extend(first + i for i, own in enumerate(rings) if not own)
    positions = np.array([first + i for i, own in enumerate(rings) if own], np.int64)
    flat = list(chain.from_iterable(rings))
    starts = np.cumsum([0] + [len(own) for own in rings if own])
    ring_starts = np.cumsum([0] + [len(ring) // 2 for ring in flat])
    vertices = np.concatenate([np.empty(0), *flat], dtype=np.float64).reshape(-1, 2)

    bounds = ring_starts[starts]
    extents = (np.maximum.reduceat(vertices, bounds[:-1]) - np.minimum.reduceat(vertices, bounds[:-1])).max(axis=1)
    is_drawn = np.array([batch[i - first].drawn for i in positions], bool)
    is_flat = np.zeros(len(positions), bool) if with_edge else _are_flat(vertices, bounds)
    for bad, problem in (
        (~np.isfinite(extents), "has a coordinate that is not a finite number"),
        (~is_drawn & (np.diff(bounds) > MAX_VERTICES), f"has over {MAX_VERTICES:,} vertices, which is the limit"),
        (~is_drawn & (extents > MAX_NUCLEUS_SIZE), f"is over {MAX_NUCLEUS_SIZE} px across, the limit for a nucleus"),
    ):
        if bad.any():
            position = positions[bad.argmax()]
            raise ValueError(f"{_name(batch[position - first].id, position)} {problem}")
    is_region = (extents > MAX_NUCLEUS_SIZE - 2) & is_drawn | (np.diff(bounds) > MAX_VERTICES)
    skipped[REGIONS].extend(positions[is_region].tolist())
    skipped[NO_AREA].extend(positions[is_flat & ~is_region].tolist())

    wanted = np.flatnonzero(~is_region & ~is_flat)
    runs = rasterise(vertices.clip(-(2**30), 2**30), ring_starts, starts, wanted, shape[0], shape[1], with_edge)
    masks = Masks.from_runs(positions[runs[:, 0]], np.ascontiguousarray(runs[:, 1:]))
    skipped[OUTSIDE].extend(np.setdiff1d(positions[wanted], masks.ids).tolist())
    return masks


def _are_flat(vertices: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Whether each outline lies on one line. Signed area would not do: a bow-tie's can be 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        x, y = (vertices - np.repeat(vertices[bounds[:-1]], np.diff(bounds), axis=0)).T
        xx, yy, xy = (np.add.reduceat(product, bounds[:-1]) for product in (x * x, y * y, x * y))
        return xx * yy - xy * xy <= 1e-12 * xx * yy


def _check_scale(inside: int, outside: int, shape: tuple[int, ...]) -> None:
    if outside and (not inside or (outside > inside and outside >= 20)):
        raise ValueError(
            f"{outside} of its {inside + outside} outlines miss the image of {shape[1]} × {shape[0]} px. They may be "
            "at another scale, in µm, or of another image; export them in pixels of the full-resolution image"
        )


def _identify(masks: Masks, ids: list[Any]) -> tuple[Masks, np.ndarray, dict[str, Any]]:
    """Use the file's ids if they are unique integers; else keep the positions, and add `object_id`."""
    positions = masks.ids
    own = [ids[i] for i in positions.tolist()]
    if all(re.fullmatch(r"-?\d{1,18}(\.0)?", str(value)) for value in own):
        numbers = np.array([int(str(value).removesuffix(".0")) for value in own], np.int64)
        unique, order = np.unique(numbers, return_index=True)
        if len(unique) == len(numbers):
            masks = Masks(numbers, masks.boxes, masks.starts, masks.runs)
            return masks.take(order), positions[order], {}
    if all(value is None for value in own):
        return masks, positions, {}
    storage = "pyarrow" if importlib.util.find_spec("pyarrow") else "python"  # half the memory for UUIDs
    return masks, positions, {"object_id": pd.array(own, pd.StringDtype(storage))}
