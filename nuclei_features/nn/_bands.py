"""Running the layers with the largest maps over a large image, a band of rows at a time."""

from collections.abc import Callable, Sequence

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
    bands = []
    for start in range(0, n_rows, step):
        first, last = max(start - halo, 0), min(start + step + halo, n_rows)
        band = layers(*(_rows(x, n_rows, first, last) for x in inputs))
        bands.append(_rows(band, last - first, start - first, start + step - first))
    return torch.cat(bands, dim=2)


def _rows(x: Tensor, n_rows: int, first: int, last: int) -> Tensor:
    height = x.shape[2] // n_rows
    return x[:, :, first * height : last * height]
