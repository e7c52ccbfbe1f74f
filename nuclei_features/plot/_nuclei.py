"""Pictures of nuclei."""

from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from ..export import aligned
from ..masks import trace
from ..table import Source, as_nuclei
from ._canvas import (
    add_legend,
    add_scale_bar,
    add_thumbnail_scale,
    classes_of,
    mosaic,
    new_axes,
    shortened,
    show_rows,
    thumbnails,
)
from ._colours import colours

MAX_POINTS = 20_000
MAX_SIDE = 1000


def gallery(nuclei: pd.DataFrame, by: Any = "type", *, n: int = 12, random_state: int = 0) -> Any:
    """A row of `n` random nuclei for each class. `by` is a column's name, "image", or values such as clusters."""
    codes, names = classes_of(nuclei, by)
    if not names:
        codes, names = codes + 1, ["all"]
    random = np.random.default_rng(random_state)
    chosen = [random.permutation(np.flatnonzero(codes == code))[:n] for code in range(len(names))]
    figure, axes = new_axes(0.7 * n + 1.6, 0.7 * len(names) + 0.5)
    labels = [f"{name}\nn = {(codes == code).sum():,}" for code, name in enumerate(names)]
    shown = as_nuclei(nuclei)[np.concatenate(chosen)]
    pictures = thumbnails(shown)
    show_rows(pictures, [len(rows) for rows in chosen], n, labels, axes)
    add_thumbnail_scale(axes, pictures, shown)
    return figure


def embedding(nuclei: pd.DataFrame, features: Any, by: Any = None, *, grid: int = 9, random_state: int = 0) -> Any:
    """A map of the features, coloured by `by`, and beside it a nucleus from each of its `grid` × `grid` cells.

    Two columns, such as UMAP's, are shown as they are; more are reduced to two principal components.
    """
    codes, names = classes_of(nuclei, by)
    rows = np.random.default_rng(random_state).permutation(len(nuclei))[:MAX_POINTS]
    points = aligned(nuclei, features, "features").iloc[rows].to_numpy(float)
    is_reduced = points.shape[1] != 2
    if is_reduced:
        points = np.pad(points - points.mean(axis=0), ((0, 0), (0, 1)))
        points = points @ np.linalg.eigh(points.T @ points)[1][:, :-3:-1]
    figure, (axes, beside) = require("matplotlib.pyplot", "plot").subplots(
        1, 2, figsize=(10, 5.6), layout="constrained"
    )
    axes.scatter(*points.T, c=colours(codes[rows]), s=np.clip(2e4 / len(rows), 2, 30), linewidths=0, alpha=0.6)
    axes.set(xticks=[], yticks=[], box_aspect=1)
    if is_reduced:
        axes.set(xlabel="component 1", ylabel="component 2")

    places = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9) * grid * 0.9999
    by_centrality = np.argsort(np.abs(places % 1 - 0.5).max(axis=1))
    shown = by_centrality[np.unique(places[by_centrality].astype(int), axis=0, return_index=True)[1]]
    cells, (column, row) = np.full((grid, grid), -1), places[shown].astype(int).T
    cells[grid - 1 - row, column] = np.arange(len(shown))
    pictures = thumbnails(as_nuclei(nuclei)[rows[shown]])
    mosaic(pictures, cells, beside)
    add_thumbnail_scale(beside, pictures, as_nuclei(nuclei)[rows[shown]])
    add_legend(figure, names)
    return figure


def neighbors(nuclei: pd.DataFrame, features: Any, rows: Any = 0, *, n: int = 10) -> Any:
    """For each of `rows` (positions in the table), that nucleus and the `n` whose features are nearest."""
    from sklearn.neighbors import NearestNeighbors

    values, rows, array = (aligned(nuclei, features, "features").to_numpy(), np.atleast_1d(rows), as_nuclei(nuclei))
    rows, n = np.arange(len(values))[rows], min(n, len(values) - 1)
    found = NearestNeighbors(n_neighbors=n + 1).fit(values).kneighbors(values[rows], return_distance=False)
    shown = np.array([[row, *near[near != row][:n]] for row, near in zip(rows, found, strict=True)])
    figure, axes = new_axes(0.7 * n + 2.3, 0.7 * len(rows) + 0.8)
    pictures = thumbnails(array[shown.ravel()])
    mosaic(pictures, np.arange(shown.size).reshape(shown.shape), axes)
    add_thumbnail_scale(axes, pictures, array[shown.ravel()])
    axes.xaxis.tick_top()
    axes.axvline(0.5, color="black")
    axes.set_xticks(range(n + 1), ["nucleus", *range(1, n + 1)])
    axes.set_yticks(range(len(rows)), map(shortened, array[rows].image_names()), fontsize=8)
    return figure


def outlines(nuclei: pd.DataFrame, by: Any = None, *, image: str | None = None, region: Any = None) -> Any:
    """Outlines on the tissue, coloured by `by`.

    `image` is by default the one with most rows. `region` is (left, top, right, bottom) in pixels; by default
    at most 1,000 × 1,000, where the rows are densest.
    """
    codes, names = classes_of(nuclei, by)
    array = as_nuclei(nuclei)
    candidates = [(source, rows) for source, rows in array.by_source() if image in (None, source.name)]
    if not candidates:
        raise ValueError(f"image is {image!r}, but the table has no nuclei of that image")
    source, rows = max(candidates, key=lambda candidate: len(candidate[1]))
    masks, positions = source.masks, array.positions[rows]
    left, top, right, bottom = map(int, densest_region(source, positions, MAX_SIDE) if region is None else region)
    visible = np.flatnonzero(visible_in(masks.boxes[positions], (left, top, right, bottom)))
    rings = [(ring, codes[rows[i]]) for i in visible for part in trace(masks, positions[i]) for ring in part]

    figure, axes = new_axes(6.5, float(np.clip(6 * (bottom - top) / (right - left), 2, 10)) + 0.8)
    axes.imshow(source.read(top, left, bottom, right), extent=(left, right, bottom, top))
    edges = colours(np.array([code if names else 0 for _, code in rings], int))
    lines = require("matplotlib.collections", "plot").LineCollection([r for r, _ in rings], colors=edges, lw=1.3)
    axes.add_collection(lines, autolim=False)
    axes.set_title(shortened(source.name))
    add_scale_bar(axes, (right - left) / 4, source.mpp)
    add_legend(figure, names)
    return figure


def densest_region(source: Source, positions: np.ndarray, side: int) -> tuple[int, ...]:
    """Left, top, right and bottom of the square of a grid that holds most of these nuclei, moved into the image."""
    cells, counts = np.unique(source.masks.centroids[positions] // side, axis=0, return_counts=True)
    end = np.minimum((cells[counts.argmax()] + 1) * side, source.shape[::-1])
    return tuple(map(int, (*np.maximum(end - side, 0), *end)))


def visible_in(boxes: np.ndarray, region: tuple[int, ...]) -> np.ndarray:
    left, top, right, bottom = region
    return (boxes[:, 2] > top) & (boxes[:, 3] > left) & (boxes[:, 0] < bottom) & (boxes[:, 1] < right)
