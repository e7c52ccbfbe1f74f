"""Running the layers with the largest maps over a large image, a band of rows at a time."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

BAND_PIXELS = 2**17  # of the image


def in_bands(layers: Callable[..., Tensor], inputs: Sequence[Tensor], stride: int, halo: int) -> Tensor:
    """What ``layers(*inputs)`` gives, but its inner maps stay in a CPU's cache and in memory that is already mapped.

    The first input is the image. Rows of `stride` of its pixels are whole rows of each other input and of the output,
    which depends on at most `halo` such rows to either side.
    """
    n, _, height, width = inputs[0].shape
    n_rows, step = height // stride, max(BAND_PIXELS // (n * stride * width), 8 * halo)
    if torch.is_grad_enabled() or inputs[0].device.type != "cpu" or height % stride or n_rows <= step:
        return layers(*inputs)
    result = None
    for start in range(0, n_rows, step):
        first, last = max(start - halo, 0), min(start + step + halo, n_rows)
        band = layers(*(_rows(x, n_rows, first, last) for x in inputs))
        if result is None:
            result = _empty_like(band, band.shape[2] // (last - first) * n_rows)
        _rows(result, n_rows, start, start + step).copy_(_rows(band, last - first, start - first, start + step - first))
    assert result is not None
    return result


def _empty_like(band: Tensor, height: int) -> Tensor:
    """In NumPy's memory, which comes in huge pages where the system has them, and so is much faster to touch."""
    n, channels, _, width = band.shape
    flat = torch.from_numpy(np.empty(n * channels * height * width * band.itemsize, np.uint8)).view(band.dtype)
    if band.is_contiguous():
        return flat.view(n, channels, height, width)
    return flat.view(n, height, width, channels).permute(0, 3, 1, 2)


def _rows(x: Tensor, n_rows: int, first: int, last: int) -> Tensor:
    height = x.shape[2] // n_rows
    return x[:, :, first * height : last * height]
