"""Square windows for a network of fixed input size, and the weight of each of its tokens in each nucleus."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._jit import kernel
from ..images import Resampled
from ..masks import Masks

BAND = 8  # rows of windows that are walked together, so that a file's tiles are not decoded again for each row


class Span(NamedTuple):
    """Where a window starts along one axis, and over how many pixels at each end it gives way to its neighbour."""

    start: int
    fade_in: int = 0
    fade_out: int = 0


class Window(NamedTuple):
    """A square of an image, and the nuclei that are read in it, by their places in some `masks`."""

    image: Resampled
    side: int
    down: Span
    across: Span
    masks: Masks
    nuclei: np.ndarray

    def read(self) -> np.ndarray:
        top, left = self.down.start, self.across.start
        return self.image.read(top, left, top + self.side, left + self.side)

    def weights(self, patch: float, n_patches: int) -> np.ndarray:
        """The share of each nucleus's pixels that each token stands for, of shape (n, n_patches, n_patches)."""
        masks = self.masks.take(self.nuclei)
        spans = self.down, self.across
        return _weights(masks.boxes, masks.starts, masks.runs, self.image.scale, self.side, *spans, patch, n_patches)


def windows_around(image: Resampled, masks: Masks, side: int) -> list[Window]:
    """One for each nucleus, with its centroid in the middle."""
    corners = np.floor(image.to_working(masks.centroids) + 1 - side / 2).astype(int).tolist()
    return [Window(image, side, Span(top), Span(left), masks, np.array([i])) for i, (left, top) in enumerate(corners)]


def windows_on_grid(image: Resampled, masks: Masks, side: int, step: int) -> list[Window]:
    """Of the windows that start every `step` pixels from the image's corner, those that meet a nucleus's box."""
    last = np.array([max(math.ceil((length - side) / step), 0) for length in image.shape])
    boxes = (masks.boxes + np.array([0.5, 0.5, -0.5, -0.5])) * image.scale  # the centres of the outer pixels
    firsts = ((boxes[:, :2] - side) // step + 1).clip(0, last).astype(np.int64)
    lasts = (boxes[:, 2:] // step).clip(0, last).astype(np.int64)
    rows, columns, nuclei = np.concatenate(list(_meetings(firsts, lasts))).T
    order = np.lexsort((rows, columns, rows // BAND))
    is_new = (np.diff(rows[order]) != 0) | (np.diff(columns[order]) != 0)

    def span(place: int, axis: int) -> Span:
        return Span(int(place) * step, side - step if place > 0 else 0, side - step if place < last[axis] else 0)

    return [
        Window(image, side, span(rows[own[0]], 0), span(columns[own[0]], 1), masks, nuclei[own])
        for own in np.split(order, np.flatnonzero(is_new) + 1)
    ]


def _meetings(firsts: np.ndarray, lasts: np.ndarray) -> Iterator[np.ndarray]:
    """Row and column of a window, and a nucleus whose first and last windows enclose that one."""
    for offset in np.ndindex(*(lasts - firsts).max(axis=0) + 1):
        nuclei = np.flatnonzero((firsts + offset <= lasts).all(axis=1))
        yield np.column_stack([firsts[nuclei] + offset, nuclei])


@kernel
def _weights(
    boxes: np.ndarray,
    starts: np.ndarray,
    runs: np.ndarray,
    scale: float,
    side: int,
    down: Span,
    across: Span,
    patch: float,
    n_patches: int,
) -> np.ndarray:
    """The masks stay in the image's own pixels, each of which counts for the token that its centre lies on."""
    weights = np.zeros((len(boxes), n_patches, n_patches))
    for i in range(len(boxes)):
        area = 0
        for k in range(starts[i], starts[i + 1]):
            area += runs[k, 2] - runs[k, 1]
        for k in range(starts[i], starts[i + 1]):
            row, row_share = _token(boxes[i, 0] + runs[k, 0], scale, side, down, patch, n_patches)
            for x in range(boxes[i, 1] + runs[k, 1], boxes[i, 1] + runs[k, 2]):
                column, share = _token(x, scale, side, across, patch, n_patches)
                weights[i, row, column] += row_share * share / area
    return weights


@kernel
def _token(pixel: int, scale: float, side: int, span: Span, patch: float, n_patches: int) -> tuple[int, float]:
    """Along one axis: the token nearest to a pixel, and this window's share of that pixel. The shares add up to 1."""
    place, share = (pixel + 0.5) * scale - span.start, 1.0
    if span.fade_in:
        share = min(share, place / span.fade_in)
    if span.fade_out:
        share = min(share, (side - place) / span.fade_out)
    return min(max(int(place // patch), 0), n_patches - 1), max(share, 0.0)
