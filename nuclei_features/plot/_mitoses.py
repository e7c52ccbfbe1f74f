"""A picture of a mitosis detector's hits and misses."""

from typing import Any

import numpy as np

from ..images import as_images, one_each, pixel_sizes
from ..mitosis import match_points
from ..mitosis.points import as_points, points_for
from ..table import match_rows
from ._canvas import new_axes, show_rows

SIDE = 96
RESOLUTION = 0.3


def hits_and_misses(
    images: Any,
    points: Any,
    detections: Any,
    *,
    mpp: Any = None,
    override_mpp: bool = False,
    n: int = 12,
    random_state: int = 0,
) -> Any:
    """A row of `n` random examples each of the hits, the false alarms and the missed mitoses, 29 µm across.

    `images` and `points` are as `MitosisDetector.fit` takes them, and `detections` as `predict` gives them.
    Unless `override_mpp`, the pixel size that `predict` noted in a table holds for its image.
    """
    points = match_rows(images, points, "points")
    tables = one_each(match_rows(images, detections, "detections"), len(images), "detections")
    settled = pixel_sizes(images, match_rows(images, mpp, "mpp"), override_mpp)
    sizes = [own if override_mpp else table.attrs.get("mpp", own) for own, table in zip(settled, tables, strict=True)]
    opened = as_images(images, sizes, override_mpp=any(sizes))
    kinds: dict[str, list[Any]] = {"hits": [], "false alarms": [], "misses": []}
    for image, truth, table in zip(opened, points_for(points, len(opened), "points"), tables, strict=True):
        if truth is not None:
            found, shown = as_points(table, "detections"), image.at(RESOLUTION)
            matches = match_points(truth, found, image.mpp)
            hits = matches[matches >= 0]
            for kept, own in zip(
                kinds.values(), (found[hits], np.delete(found, hits, 0), truth[matches < 0]), strict=True
            ):
                kept += [(shown, point) for point in shown.to_working(own).round()]
    random = np.random.default_rng(random_state)
    rows = [[kept[i] for i in np.sort(random.permutation(len(kept))[:n])] for kept in kinds.values()]
    pictures = np.array([image.around(point, SIDE) for row in rows for image, point in row], np.uint8)
    figure, axes = new_axes(0.9 * n + 1.3, 2.9)
    labels = [f"{name}\nn = {len(kept):,}" for name, kept in kinds.items()]
    show_rows(pictures.reshape(-1, SIDE, SIDE, 3), [len(row) for row in rows], n, labels, axes)
    return figure
