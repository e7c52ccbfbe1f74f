"""Drawing a batch of 32×32 views from windows."""

import numpy as np
import torch

from .._jit import kernel
from .augment import Changes, no_changes
from .colour import recolour
from .windows import MARGIN, VIEW_SIZE, Windows


def render(windows: Windows, rows: np.ndarray, changes: Changes | None = None) -> dict[str, torch.Tensor]:
    """Views of some rows, as `SResNet` takes them.

    Returns
    -------
    x : tensor of shape (n, 4, 32, 32)
        The box and its margin, resized bilinearly; RGB and the mask, from 0 to 1.
    sizes : tensor of shape (n, 2)
        The bare box's height and width, updated for the geometry.
    context : tensor of shape (n, 4, 32, 32)
        Only if the windows have one.
    """
    changes = no_changes(len(rows)) if changes is None else changes
    frames = windows.frames[rows]
    cos, sin = np.abs(np.cos(changes.turn))[:, None], np.abs(np.sin(changes.turn))[:, None]
    sizes = frames[:, 2:4] * cos + frames[:, 3:1:-1] * sin
    angles = frames[:, 4] + changes.turn + changes.tilt

    maps = _maps(frames[:, :2], sizes + 2 * MARGIN, angles, changes)
    views = {"x": _warp(windows.patches, windows.starts[rows], windows.sides[rows], maps)}
    if side := windows.context.shape[1]:
        maps = _maps(np.full((len(rows), 2), (side - 1) / 2), np.full((len(rows), 2), VIEW_SIZE), angles, changes)
        views["context"] = _warp(windows.context.reshape(-1, 4), rows * side**2, np.full(len(rows), side), maps)
    for view, masked in zip(views.values(), changes.masked.T, strict=False):
        view[~masked, 3] = 0
    batch = {name: torch.from_numpy(view) for name, view in views.items()}
    for tensor in batch.values():
        tensor[:, :3] = recolour(tensor[:, :3], changes)
    return {**batch, "sizes": torch.from_numpy((sizes * changes.zoom).astype(np.float32))}


def _maps(centres: np.ndarray, extents: np.ndarray, angles: np.ndarray, changes: Changes) -> np.ndarray:
    """Affine maps, of shape (n, 2, 3), from a view's (row, column, 1) to a patch's (y, x)."""
    cos, sin = np.cos(angles), np.sin(angles)
    axes = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2) * extents[:, None, :]
    steps = axes * (changes.zoom * changes.flips)[:, None, :] / VIEW_SIZE
    first = centres + (axes * changes.shift[:, None, :]).sum(axis=2) - steps.sum(axis=2) * (VIEW_SIZE - 1) / 2
    return np.concatenate([steps, first[..., None]], axis=2)


@kernel
def _warp(patches: np.ndarray, starts: np.ndarray, sides: np.ndarray, maps: np.ndarray) -> np.ndarray:
    views = np.empty((len(starts), 4, VIEW_SIZE, VIEW_SIZE), np.float32)
    for i in range(len(starts)):
        side, limit = sides[i], sides[i] - 1.0
        for row in range(VIEW_SIZE):
            for column in range(VIEW_SIZE):
                y = min(max(maps[i, 0, 0] * row + maps[i, 0, 1] * column + maps[i, 0, 2], 0.0), limit)
                x = min(max(maps[i, 1, 0] * row + maps[i, 1, 1] * column + maps[i, 1, 2], 0.0), limit)
                top, left = min(int(y), side - 2), min(int(x), side - 2)
                down, across = np.float32(y - top), np.float32(x - left)
                at = starts[i] + top * side + left
                a, b, d, e = np.uint64(at), np.uint64(at + 1), np.uint64(at + side), np.uint64(at + side + 1)
                for c in range(4):
                    above, below = np.float32(patches[a, c]), np.float32(patches[d, c])
                    above += across * (np.float32(patches[b, c]) - above)
                    below += across * (np.float32(patches[e, c]) - below)
                    views[i, c, row, column] = (above + down * (below - above)) * np.float32(1 / 255)
    return views
