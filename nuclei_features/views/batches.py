"""The windows and plain views of many tiles, in pieces whose memory is bounded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from .._threads import map_threads
from .render import render
from .tiles import Tile
from .windows import Framing, Windows, cut_windows, window_bytes

PIECE_BYTES = 24 * 2**20


def _threads() -> int:
    """Windows are cut on a few of the threads that torch may use."""
    return min(torch.get_num_threads(), 4)


def _pieces(tiles: Iterable[Tile], framing: Framing, turnable: bool) -> Iterator[Tile]:
    """The tiles' rows in their order, in parts whose windows take about `PIECE_BYTES` at most."""
    for tile in tiles:
        if len(tile.rows) == 1 or (sizes := window_bytes(tile.masks, framing, turnable)).sum() <= PIECE_BYTES:
            yield tile
            continue
        piece = np.cumsum(sizes) // PIECE_BYTES
        for own in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(piece)) + 1):
            yield replace(tile, rows=tile.rows[own], masks=tile.masks.take(own))


def training_windows(tiles: Sequence[Tile], framing: Framing) -> Windows:
    """The turnable windows of the tiles' rows end to end. They are written into place, so none is held twice."""
    windows, pieces = Windows.blank([tile.masks for tile in tiles], framing), list(_pieces(tiles, framing, True))
    firsts = np.cumsum([0, *(len(piece.rows) for piece in pieces)])

    def fill(i: int) -> None:
        windows.write(firsts[i], cut_windows(pieces[i], framing))

    list(map_threads(fill, range(len(pieces)), _threads()))
    return windows


def plain_batches(
    tiles: Iterable[Tile], size: int, framing: Framing
) -> Iterator[tuple[np.ndarray, dict[str, torch.Tensor]]]:
    """Row numbers and their views. Small tiles share a batch."""

    def cut(tile: Tile) -> tuple[np.ndarray, Windows]:
        return tile.rows, cut_windows(tile, framing, turnable=False)

    def drain() -> Iterator[tuple[np.ndarray, dict[str, torch.Tensor]]]:
        rows, windows = np.concatenate([r for r, _ in waiting]), Windows.concatenate([w for _, w in waiting])
        waiting.clear()
        for start in range(0, len(rows), size):
            batch = np.arange(start, min(start + size, len(rows)))
            yield rows[batch], render(windows, batch)

    waiting: list[tuple[np.ndarray, Windows]] = []
    count = held = 0
    for rows, windows in map_threads(cut, _pieces(tiles, framing, False), _threads()):
        waiting.append((rows, windows))
        count, held = count + len(rows), held + windows.patches.nbytes
        if count >= 8 * size or held >= PIECE_BYTES:
            count = held = 0
            yield from drain()
    if waiting:
        yield from drain()
