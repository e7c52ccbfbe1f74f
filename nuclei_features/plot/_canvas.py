"""What the pictures share."""

import math
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from .._labels import class_name
from ..export import grouping
from ..masks import paint
from ..table import NucleiArray
from ..views.resample import pixel_size
from ..views.tiles import iter_tiles
from ._colours import colours

GAP = 2  # pixels around a thumbnail
LONGEST_NAME, MOST_IN_A_LEGEND = 36, 40


def new_axes(width: float, height: float) -> tuple[Any, Any]:
    return require("matplotlib.pyplot", "plot").subplots(figsize=(width, height), layout="constrained")


def plain(text: Any) -> str:
    """So that matplotlib does not read a user's text as mathematics."""
    return str(text).replace("$", r"\$")


def shortened(text: Any) -> str:
    """Without its middle if it is long, as the names of slides differ at either end."""
    text, half = str(text), LONGEST_NAME // 2
    return plain(text if len(text) <= LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}")


def classes_of(nuclei: pd.DataFrame, by: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's class as a number, -1 where it is missing, and the names of the classes."""
    if not len(nuclei):
        raise ValueError("the table has no nuclei to show")
    if by is None:
        return np.full(len(nuclei), -1), []
    codes, classes = grouping(nuclei, by, "by")
    return codes, [shortened(class_name(name)) for name in classes]


def add_legend(figure: Any, names: list[str]) -> None:
    """Below the axes, in as many columns as fit. The figure grows to hold it."""
    if 0 < len(names) <= MOST_IN_A_LEGEND:
        patch = require("matplotlib.patches", "plot").Patch
        handles = [patch(color=colour) for colour in colours(np.arange(len(names)))]
        column_inches = 0.7 + 0.085 * max(map(len, names))
        n_rows = math.ceil(len(names) / max(figure.get_figwidth() // column_inches, 1))
        figure.legend(handles, names, loc="outside lower center", ncols=math.ceil(len(names) / n_rows), frameon=False)
        figure.set_figheight(figure.get_figheight() + 0.22 * (n_rows - 1))


def add_scale_bar(axes: Any, about: float, mpp: float | None, pixel: float = 1, *, below: bool = False) -> None:
    """A bar of a round length near `about` pixels, in µm if their size is known. A `pixel` is so long on the x axis."""
    size, unit = (mpp, "µm") if mpp else (1, "px")
    decade = 10 ** math.floor(math.log10(about * size))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= about * size)
    boxes = require("matplotlib.offsetbox", "plot")
    bar = boxes.AuxTransformBox(axes.transData)
    bar.add_artist(
        require("matplotlib.lines", "plot").Line2D(
            [0, length / size * pixel], [0, 0], color="k", lw=3, solid_capstyle="butt"
        )
    )
    both = boxes.HPacker(children=[boxes.TextArea(f"{length:g} {unit}"), bar], align="center", sep=5)
    place = (
        {"loc": "upper right", "bbox_to_anchor": (1, 0), "bbox_transform": axes.transAxes}
        if below
        else {"loc": "lower right"}
    )
    axes.add_artist(
        boxes.AnchoredOffsetbox(child=both, frameon=not below, pad=0.25, borderpad=0.3, **place)
    ).set_clip_on(False)


def thumbnails(nuclei: NucleiArray) -> np.ndarray:
    """Squares of one size and scale, of shape (n, side, side, 3), with each nucleus's outline in white."""
    from scipy.ndimage import binary_dilation

    tiles = list(iter_tiles(nuclei, pixel_size(nuclei)))
    lengths = np.concatenate([(tile.masks.boxes[:, 2:] - tile.masks.boxes[:, :2]).max(axis=1) for tile in tiles])
    side = int(np.quantile(lengths, 0.9)) + 16
    pictures = np.empty((len(nuclei), side, side, 3), np.uint8)
    for tile in tiles:
        masks = tile.masks
        for i, (row, box) in enumerate(zip(tile.rows, masks.boxes, strict=True)):
            top, left = ((box[:2] + box[2:] - side) // 2).tolist()
            mask = np.zeros((side, side), np.uint8)
            paint(mask, masks.runs[masks.starts[i] : masks.starts[i + 1]], box[0] - top, box[1] - left, 1)
            pictures[row] = tile.source.read(top, left, top + side, left + side)
            pictures[row][binary_dilation(mask) & (mask == 0)] = 255
    return pictures


def show_rows(pictures: np.ndarray, lengths: list[int], n: int, labels: list[str], axes: Any) -> None:
    """Show the pictures in turn, in labelled rows of these lengths and of `n` cells."""
    filled = np.arange(n) < np.array(lengths)[:, None]
    mosaic(pictures, np.where(filled, filled.cumsum().reshape(filled.shape) - 1, -1), axes)
    axes.set_yticks(range(len(labels)), labels)


def mosaic(pictures: np.ndarray, cells: np.ndarray, axes: Any, gap: int = GAP) -> None:
    """Show picture ``cells[row, column]`` centred on (column, row); -1 leaves a cell empty."""
    padded = np.pad(pictures, ((0, 1), (gap, gap), (gap, gap), (0, 0)), constant_values=255)
    image = padded[cells].transpose(0, 2, 1, 3, 4).reshape(cells.shape[0] * padded.shape[1], -1, 3)
    axes.imshow(image, extent=(-0.5, cells.shape[1] - 0.5, cells.shape[0] - 0.5, -0.5))
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.tick_params(length=0)


def add_thumbnail_scale(axes: Any, pictures: np.ndarray, nuclei: NucleiArray) -> None:
    """Below a `mosaic` of these nuclei's thumbnails."""
    add_scale_bar(axes, pictures.shape[2], pixel_size(nuclei), 1 / (pictures.shape[2] + 2 * GAP), below=True)
