"""What the pictures share."""

from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from ..export import aligned
from ..masks import paint
from ..table import NucleiArray
from ..views.resample import pixel_size
from ..views.tiles import iter_tiles

UNLABELLED = "#9a9a9a"
# Chosen to stand out on pink and purple tissue.
PALETTE = ("#00a651", "#ffc20a", "#0a84ff", "#e8230d", "#00d5d5", "#222222", "#ff7f0e", "#8c564b", "#a6d854", "#7b3fe4")


def new_axes(width: float, height: float) -> tuple[Any, Any]:
    return require("matplotlib.pyplot", "plot").subplots(figsize=(width, height), layout="constrained")


def plain(text: Any) -> str:
    """So that matplotlib does not read a user's text as mathematics."""
    return str(text).replace("$", r"\$")


def classes_of(nuclei: pd.DataFrame, by: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's class as a number, -1 where it is missing, and the names of the classes."""
    if not len(nuclei):
        raise ValueError("the table has no nuclei to show")
    if by is None:
        return np.full(len(nuclei), -1), []
    codes, classes = pd.factorize(aligned(nuclei, by, "by").iloc[:, 0], sort=True)
    return codes, [plain(name) for name in classes]


def colours(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, UNLABELLED, np.array(PALETTE)[codes % len(PALETTE)])


def add_legend(figure: Any, names: list[str]) -> None:
    if names:
        patch = require("matplotlib.patches", "plot").Patch
        handles = [patch(color=colour) for colour in colours(np.arange(len(names)))]
        figure.legend(handles, names, loc="outside lower center", ncols=min(len(names), 5), frameon=False)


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


def mosaic(pictures: np.ndarray, cells: np.ndarray, axes: Any, gap: int = 2) -> None:
    """Show picture ``cells[row, column]`` centred on (column, row); -1 leaves a cell empty."""
    padded = np.pad(pictures, ((0, 1), (gap, gap), (gap, gap), (0, 0)), constant_values=255)
    image = padded[cells].transpose(0, 2, 1, 3, 4).reshape(cells.shape[0] * padded.shape[1], -1, 3)
    axes.imshow(image, extent=(-0.5, cells.shape[1] - 0.5, cells.shape[0] - 0.5, -0.5))
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.tick_params(length=0)
