"""The scale-dependent convolutional layer (SD-CL) of Naylor et al., arXiv 2207.10950.

By definition it upsamples 3×, convolves at a dilation `d` that each sample's size sets, and max-pools 3×.
Position `p` of a pooling window, at tap `k`, sees the original input at offset ⌊(p + k·d) / 3⌋. So the layer is
the maximum of at most three ordinary convolutions (*phases*) an axis, and of one where 3 divides `d`.
"""

import itertools
import math
import threading
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from . import _sdcl_kernels as kernels

FACTOR = 3
_one_caller = threading.Lock()  # numba's fallback thread pool aborts if two threads enter it


class _ScaleDependentConv(nn.Module):
    axes: int

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3, *, stride: int = 1) -> None:
        super().__init__()
        if kernel_size < 1 or kernel_size % 2 == 0:
            raise ValueError(f"kernel_size is {kernel_size}, but must be odd and positive")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = kernel_size, stride
        bound = 1 / math.sqrt(in_channels * kernel_size**self.axes)
        shape = (out_channels, in_channels) + (kernel_size,) * self.axes
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"

    def forward(self, x: Tensor, sizes: Tensor) -> Tensor:
        offsets = self.offsets(x, sizes)
        if x.device.type == "cpu" and self.weight.dtype in (torch.float32, torch.float64):
            return _Fused.apply(x.to(self.weight.dtype), self.weight, self.bias, offsets, self.stride)
        return gathered_convolution(x, self.weight, self.bias, offsets, self.stride)

    def offsets(self, x: Tensor, sizes: Tensor) -> Tensor:
        """Where each sample reads its input, of shape (n, axes, phases, taps)."""
        sizes = torch.as_tensor(sizes, device=x.device)
        if x.ndim != self.axes + 2 or x.shape[1] != self.in_channels:
            raise ValueError(
                f"x has shape {tuple(x.shape)}, but needs a batch axis, {self.in_channels} channels "
                f"and {self.axes} spatial axes"
            )
        if sizes.shape != (len(x), self.axes):
            raise ValueError(f"sizes has shape {tuple(sizes.shape)}, but must have {(len(x), self.axes)}")
        if not (sizes > 0).all():
            raise ValueError(f"sizes holds {sizes.min().item()}, but must be positive")
        upsampled = FACTOR * torch.tensor(x.shape[2:], device=x.device)
        dilations = torch.div(upsampled, sizes, rounding_mode="floor").clamp(1, 2**20).long()
        taps = torch.arange(self.kernel_size, device=x.device) - self.kernel_size // 2
        phases = torch.arange(FACTOR, device=x.device)
        return (phases[:, None] + taps * dilations[..., None, None]) // FACTOR


class ScaleDependentConv2d(_ScaleDependentConv):
    """A convolution whose dilation undoes the resizing of each sample.

    Call it as ``layer(x, sizes)``, with `x` of shape (n, in_channels, H, W) and `sizes` of shape (n, 2): each
    object's height and width before it was resized. The dilation is ``max(⌊3·H / height⌋, 1)``, and likewise
    for the width.

    Parameters
    ----------
    in_channels, out_channels : int
    kernel_size : int, default=3
        Odd.
    stride : int, default=1
        Compute only every `stride`-th output along each axis.
    """

    axes = 2


class ScaleDependentConv3d(_ScaleDependentConv):
    """`ScaleDependentConv2d` for volumes: `x` has shape (n, in_channels, D, H, W) and `sizes` (n, 3)."""

    axes = 3


def gathered_convolution(x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor, stride: int) -> Tensor:
    """The layer in plain torch, for any device: a gather and a product for each phase, all samples at once."""
    n, channels, *shape = x.shape
    axes, taps = len(shape), offsets.shape[-1]
    padded = functional.pad(x, (0, 1) * axes).flatten(2)  # reads outside the input go to this zero
    best = None
    for phases in itertools.product(range(FACTOR), repeat=axes):
        index = offsets.new_zeros((n, 1, 1))
        for axis, (phase, length) in enumerate(zip(phases, shape, strict=True)):
            at = offsets[:, axis, phase, :, None] + torch.arange(0, length, stride, device=x.device)
            at = at.where((at >= 0) & (at < length), length)
            index = index[:, :, None, :, None] * (length + 1) + at[:, None, :, None, :]
            index = index.flatten(3).flatten(1, 2)
        columns = padded.gather(2, index.flatten(1)[:, None].expand(-1, channels, -1))
        out = weight.flatten(1) @ columns.view(n, channels * taps**axes, index.shape[2])
        best = out if best is None else torch.where((out > best) | out.isnan(), out, best)
    assert best is not None
    return (best + bias[:, None]).unflatten(2, [math.ceil(length / stride) for length in shape])


def _run(kernel: Any, *arguments: Any) -> None:
    threads = torch.get_num_threads()
    arguments = tuple(a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments)
    if threads == 1:  # without the thread pool, which a forked process must not touch
        kernel.py_func(*arguments)
        return
    with _one_caller:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        kernel(*arguments)
        if torch.get_num_threads() != threads:  # numba's start-up resets the OpenMP pool that they share
            torch.set_num_threads(threads)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor, stride: int) -> Tensor:
        flat_axes = 5 - x.ndim
        volume = x.reshape(*x.shape[:2], *(1,) * flat_axes, *x.shape[2:]).contiguous()
        table = np.pad(offsets.numpy(), ((0, 0), (flat_axes, 0), (0, 0), (0, 0)))
        n_phases = np.where((table[:, :, 0] == table[:, :, -1]).all(axis=2), 1, FACTOR)
        ctx.geometry = table, n_phases, np.array((1,) * flat_axes + tuple(weight.shape[2:])), stride
        ctx.shapes = x.shape, weight.shape
        flat = functional.pad(weight.flatten(1), (0, -weight[0].numel() % kernels.UNROLL)).contiguous()
        out = x.new_empty(len(x), len(weight), *(math.ceil(length / stride) for length in x.shape[2:]))
        winners = torch.empty_like(out, dtype=torch.uint8).flatten(2)
        _run(kernels.forward, volume, flat, bias, ctx.geometry, out.flatten(2), winners)
        ctx.save_for_backward(volume, flat, winners)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        volume, flat, winners = ctx.saved_tensors
        (x_shape, weight_shape), needs_x = ctx.shapes, ctx.needs_input_grad[0]
        grad = grad.contiguous().flatten(2)
        grad_weights = flat.new_zeros(len(volume), *flat.shape)
        grad_x = torch.zeros_like(volume) if needs_x else volume.new_zeros(len(volume), 0, 0, 0, 0)
        _run(kernels.backward, volume, flat, ctx.geometry, grad, winners, grad_weights, grad_x)
        grad_weight = grad_weights.sum(dim=0)[:, : weight_shape[1:].numel()].reshape(weight_shape)
        return grad_x.view(x_shape) if needs_x else None, grad_weight, grad.sum(dim=(0, 2)), None, None
