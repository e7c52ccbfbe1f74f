"""From a file's objects to one mask for each nucleus."""

import importlib.util
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..files.outlines import Batch, Outlines
from ..files.properties import Role
from ._enclosing import are_enclosures
from ._masks import MAX_NUCLEUS_SIZE, Masks
from ._outlines import measure_outlines, rasterise
from ._segmentation import Segmentation

MAX_VERTICES = 100_000

# Why an object is no nucleus, by a number; 0 is a nucleus.
OUTSIDE = "outlines that lie outside the image"
REASONS = (
    "",
    OUTSIDE,
    "objects without an area",
    "region annotations",
    "outlines of whole cells",
    "subcellular objects",
    "objects on other planes",
)
KEPT, IS_OUTSIDE, NO_AREA, IS_REGION, IS_CELL, IS_SPOT, OTHER_PLANE = range(len(REASONS))
REASON_OF_ROLE = np.array([{Role.REGION: IS_REGION, Role.CELL: IS_CELL, Role.SPOT: IS_SPOT}.get(r, KEPT) for r in Role])


def segment_outlines(outlines: Outlines, shape: Sequence[int], shift: np.ndarray) -> Segmentation:
    """Rasterise outlines, moved by `shift` in x and y, for an image of this shape."""
    ids: list[Any] = []
    types: list[Any] = []
    distinct: dict[Any, Any] = {}
    parts = [Masks.from_runs(np.empty(0, np.int64), np.empty((0, 3), np.int32))]
    facts = [np.empty((3, 0), np.int64)]
    for batch in outlines.batches:
        masks, reasons = _rasterise_batch(
            batch._replace(vertices=batch.vertices + shift), len(ids), shape, outlines.with_edge
        )
        parts.append(masks)
        facts.append(np.array([reasons, batch.roles, batch.planes]))
        ids += batch.ids
        types += map(distinct.setdefault, batch.types, batch.types)
    masks = Masks.concatenate(parts)  # its ids are positions in the file
    del parts
    reasons, roles, planes = np.concatenate(facts, axis=1)
    classes = pd.Series(types, dtype=object)
    _drop_cells(reasons, classes, distinct)
    _drop_planes_and_regions(reasons, roles, planes)
    masks = _kept(masks, reasons)
    reasons[masks.ids[are_enclosures(masks, roles[masks.ids] != Role.NUCLEUS)]] = IS_REGION
    masks, positions, columns = _identify(_kept(masks, reasons), ids)
    if (own := classes.iloc[positions]).notna().any():
        columns["type"] = pd.Series(own.tolist()).to_numpy()
    skipped = {
        REASONS[reason]: [_name(ids[i], i) for i in np.flatnonzero(reasons == reason).tolist()]
        for reason in np.unique(reasons[reasons != KEPT])
    }
    return Segmentation(masks, columns, skipped)


def _name(own_id: Any, position: int) -> str:
    return f"object {position}" + ("" if own_id is None else f" (id {own_id})")


def _kept(masks: Masks, reasons: np.ndarray) -> Masks:
    is_kept = reasons[masks.ids] == KEPT
    return masks if is_kept.all() else masks.take(np.flatnonzero(is_kept))


def _rasterise_batch(batch: Batch, first: int, shape: Sequence[int], with_edge: bool) -> tuple[Masks, np.ndarray]:
    """The masks, and each object's reason for having none."""
    bounds = batch.ring_starts[batch.starts]
    extents, is_flat = measure_outlines(batch.vertices, bounds)
    n_vertices, reasons = np.diff(bounds), REASON_OF_ROLE[batch.roles]
    is_meant = batch.roles <= Role.UNSTATED
    for bad, problem in (
        (~np.isfinite(extents), "has a coordinate that is not a finite number"),
        (is_meant & (n_vertices > MAX_VERTICES), f"has over {MAX_VERTICES:,} vertices, which is the limit"),
        (is_meant & (extents > MAX_NUCLEUS_SIZE), f"is over {MAX_NUCLEUS_SIZE} px across, the limit for a nucleus"),
    ):
        if bad.any():
            raise ValueError(f"{_name(batch.ids[bad.argmax()], first + int(bad.argmax()))} {problem}")
    reasons[(batch.roles == Role.DRAWN) & ((extents > MAX_NUCLEUS_SIZE - 2) | (n_vertices > MAX_VERTICES))] = IS_REGION
    reasons[(reasons == KEPT) & (n_vertices == 0 if with_edge else is_flat)] = NO_AREA

    wanted, vertices = np.flatnonzero(reasons == KEPT), batch.vertices.clip(-(2**30), 2**30)
    runs = rasterise(vertices, batch.ring_starts, batch.starts, wanted, shape[0], shape[1], with_edge)
    masks = Masks.from_runs(runs[:, 0], runs[:, 1:])
    reasons[wanted] = IS_OUTSIDE
    reasons[masks.ids] = KEPT
    return replace(masks, ids=masks.ids + first), reasons


def _drop_cells(reasons: np.ndarray, classes: pd.Series, names: dict[Any, Any]) -> None:
    """InstanSeg writes nuclei and cells as two classes, which then say nothing of a nucleus's type."""
    nuclei, cells = (
        [name for name in names if str(name).lower() in words] for words in (("nuclei", "nucleus"), ("cells", "cell"))
    )
    if nuclei and cells:
        reasons[classes.isin(cells)] = IS_CELL
        classes[classes.isin(nuclei)] = None


def _drop_planes_and_regions(reasons: np.ndarray, roles: np.ndarray, planes: np.ndarray) -> None:
    """Of a stack the first plane counts. What was drawn is a region, wherever anything was detected."""
    if np.isin(roles[reasons != NO_AREA], (Role.NUCLEUS, Role.UNSTATED, Role.CELL)).any():
        reasons[(roles == Role.DRAWN) & (reasons == KEPT)] = IS_REGION
    if (is_kept := reasons == KEPT).any():
        reasons[is_kept & (planes != planes[is_kept].min())] = OTHER_PLANE


def _identify(masks: Masks, ids: list[Any]) -> tuple[Masks, np.ndarray, dict[str, Any]]:
    """Use the file's ids if they are unique integers; else keep the positions. `object_id` has what that loses."""
    positions = masks.ids
    own = ids if len(ids) == len(masks) else [ids[i] for i in positions.tolist()]
    if all(value is None for value in own):
        return masks, positions, {}
    if (numbers := _as_integers(own)) is not None:
        unique, order = np.unique(numbers, return_index=True)
        if len(unique) == len(numbers):
            masks = replace(masks, ids=numbers)
            if (order != np.arange(len(order))).any():
                masks, positions = masks.take(order), positions[order]
            is_padded = isinstance(own[0], str) and any(re.match(r"0\d", str(value)) for value in own)
            return masks, positions, {"object_id": _as_text(own)[order]} if is_padded else {}
    return masks, positions, {"object_id": _as_text(own)}


def _as_integers(values: list[Any]) -> np.ndarray | None:
    if set(map(type, values)) == {int} and max(map(abs, values)) < 2**63:
        return np.array(values, np.int64)
    if all(re.fullmatch(r"-?\d{1,18}(\.0)?", str(value)) for value in values):
        return np.array([int(str(value).removesuffix(".0")) for value in values], np.int64)
    return None


def _as_text(values: list[Any]) -> Any:
    storage = "pyarrow" if importlib.util.find_spec("pyarrow") else "python"  # half the memory for UUIDs
    return pd.array(values, pd.StringDtype(storage))
