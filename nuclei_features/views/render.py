"""Drawing a batch of views from windows."""

from collections.abc import Iterator

import numpy as np
import torch

from .._jit import inline_kernel, kernel
from .augment import Changes, no_changes
from .colour import recolour
from .windows import Windows


def render(windows: Windows, rows: np.ndarray, changes: Changes | None = None) -> dict[str, torch.Tensor]:
    """Views of some rows, as `SResNet` takes them.

    Returns
    -------
    x : tensor of shape (n, 4, size, size)
        The box and its margin, resized bilinearly; RGB and the mask, from 0 to 1.
    sizes : tensor of shape (n, 2)
        The bare box's height and width, updated for the geometry.
    context : tensor of shape (n, 4, size, size)
        Only if the windows have one. It is never changed.
    """
    changes = no_changes(len(rows)) if changes is None else changes
    frames, size = windows.frames[rows], windows.framing.size
    cos, sin = np.abs(np.cos(changes.turn))[:, None], np.abs(np.sin(changes.turn))[:, None]
    sizes = frames[:, 2:4] * cos + frames[:, 3:1:-1] * sin
    angles = frames[:, 4] + changes.turn + changes.tilt

    maps = _maps(frames[:, :2], sizes + 2 * windows.framing.margin, angles, changes, size)
    warped = _warp(windows.patches, windows.starts[rows], windows.sides[rows], maps, size)
    warped[~changes.masked[:, 0], 3] = 0
    views = {"x": torch.from_numpy(warped), "sizes": torch.from_numpy((sizes * changes.zoom).astype(np.float32))}
    views["x"][:, :3] = recolour(views["x"][:, :3], changes)
    if windows.framing.context:
        views["context"] = torch.from_numpy(_context(windows, rows))
    return views


def _context(windows: Windows, rows: np.ndarray) -> np.ndarray:
    n, side, size = len(rows), windows.context.shape[1], windows.framing.size
    maps = _maps(np.full((n, 2), (side - 1) / 2), np.full((n, 2), size), windows.frames[rows, 4], no_changes(n), size)
    return _warp(windows.context.reshape(-1, 4), rows * side**2, np.full(n, side), maps, size)


def render_plain(windows: Windows, rows: np.ndarray, batch_size: int = 256) -> Iterator[dict[str, torch.Tensor]]:
    """The unchanged views of any number of rows, a batch at a time."""
    for start in range(0, len(rows), batch_size):
        yield render(windows, rows[start : start + batch_size])


def _maps(centres: np.ndarray, extents: np.ndarray, angles: np.ndarray, changes: Changes, size: int) -> np.ndarray:
    """Affine maps, of shape (n, 2, 3), from a view's (row, column, 1) to a patch's (y, x)."""
    cos, sin = np.cos(angles), np.sin(angles)
    axes = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2) * extents[:, None, :]
    steps = axes * (changes.zoom * changes.flips)[:, None, :] / size
    first = centres + (axes * changes.shift[:, None, :]).sum(axis=2) - steps.sum(axis=2) * (size - 1) / 2
    return np.concatenate([steps, first[..., None]], axis=2)


@kernel
def _warp(patches: np.ndarray, starts: np.ndarray, sides: np.ndarray, maps: np.ndarray, size: int) -> np.ndarray:
    """Bilinear sampling in three loops, so that only the one that fetches whole pixels does not vectorise."""
    area, pixels = size**2, patches.reshape(-1).view(np.uint32)
    views = np.empty((len(starts), 4, area), np.float32)
    rows, columns = (np.arange(area) // size).astype(np.float64), (np.arange(area) % size).astype(np.float64)
    places, down, across = np.empty(area, np.int32), np.empty(area, np.float32), np.empty(area, np.float32)
    corners = np.empty((4, area), np.uint32)
    for i in range(len(starts)):
        side, limit, (y0, y1, y2), (x0, x1, x2) = sides[i], sides[i] - 1.0, maps[i, 0], maps[i, 1]
        for k in range(area):
            y = min(max(y0 * rows[k] + y1 * columns[k] + y2, 0.0), limit)
            x = min(max(x0 * rows[k] + x1 * columns[k] + x2, 0.0), limit)
            top, left = min(np.floor(y), limit - 1), min(np.floor(x), limit - 1)
            places[k], down[k], across[k] = np.int32(top * side + left), y - top, x - left
        for k in range(area):
            at = starts[i] + places[k]
            corners[0, k], corners[1, k] = pixels[np.uint64(at)], pixels[np.uint64(at + 1)]
            corners[2, k], corners[3, k] = pixels[np.uint64(at + side)], pixels[np.uint64(at + side + 1)]
        for c in range(4):
            for k in range(area):
                above, below = _channel(corners[0, k], c), _channel(corners[2, k], c)
                above += across[k] * (_channel(corners[1, k], c) - above)
                below += across[k] * (_channel(corners[3, k], c) - below)
                views[i, c, k] = (above + down[k] * (below - above)) * np.float32(1 / 255)
    return views.reshape(len(starts), 4, size, size)


@inline_kernel
def _channel(pixel: np.uint32, c: int) -> np.float32:
    """Of four bytes read as one little-endian number."""
    return np.float32(np.int32(np.uint32(pixel >> np.uint32(8 * c & 31)) & np.uint32(255)))
