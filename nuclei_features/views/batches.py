"""The plain views of many tiles, in batches of an even size."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from .._threads import map_threads
from .render import render
from .tiles import Tile
from .windows import Windows, cut_windows


def cut_tiles(
    tiles: Iterable[Tile], *, context: int, align: bool, turnable: bool
) -> Iterator[tuple[np.ndarray, Windows]]:
    """Each tile's rows and windows, cut ahead on a few of the threads that torch may use."""

    def cut(tile: Tile) -> tuple[np.ndarray, Windows]:
        return tile.rows, cut_windows(tile, context=context, align=align, turnable=turnable)

    return map_threads(cut, tiles, min(torch.get_num_threads(), 4))


def plain_batches(
    tiles: Iterable[Tile], size: int, *, context: int = 0, align: bool = False
) -> Iterator[tuple[np.ndarray, dict[str, torch.Tensor]]]:
    """Row numbers and their views. Small tiles share a batch."""

    def drain() -> Iterator[tuple[np.ndarray, dict[str, torch.Tensor]]]:
        rows, windows = np.concatenate([r for r, _ in waiting]), Windows.concatenate([w for _, w in waiting])
        waiting.clear()
        for start in range(0, len(rows), size):
            batch = np.arange(start, min(start + size, len(rows)))
            yield rows[batch], render(windows, batch)

    waiting: list[tuple[np.ndarray, Windows]] = []
    count = 0
    for item in cut_tiles(tiles, context=context, align=align, turnable=False):
        waiting.append(item)
        count += len(item[0])
        if count >= 8 * size:
            count = 0
            yield from drain()
    if waiting:
        yield from drain()
