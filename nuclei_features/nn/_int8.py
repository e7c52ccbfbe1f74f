"""A convolution of bytes with 8-bit weights.

Its products are summed as integers, and its factors and biases are multiples of `GRAIN`, so no step but the last
rounds. The order of the steps therefore cannot matter: any batch, tile, CPU or kernel gives the same bytes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._jit import kernel
from ._calibration import Coding

# Without VNNI, a CPU adds two products in 16 bits, which 2 × 255 × 64 just fits.
LARGEST_WEIGHT = 64
GRAIN = 2**-14  # float32 holds its multiples exactly up to 1,024, which is four times a byte's range


class Cells(NamedTuple):
    """A map of shape (n, channels, height, width), as bytes."""

    bytes: Tensor
    coding: Coding

    def values(self) -> Tensor:
        return self.bytes.float().sub_(self.coding.zero).mul_(self.coding.step)


class Int8Convolution(nn.Module):
    """Call it with bytes in channels-last layout, and perhaps with others to add, which it may overwrite.

    Parameters
    ----------
    convolution : Conv2d
        With any batch norm folded in.
    means : tensor
        Of each channel of its input. The bias makes up for what rounding the weights adds on average.
    source, target, addend : Coding
        Of the input, the output, and what is added to it.
    rounds : bool, default=True
        False gives floats that count in steps of `target`, neither rounded nor clipped.
    """

    weight: Tensor
    factors: Tensor
    bias: Tensor

    def __init__(
        self,
        convolution: nn.Conv2d,
        means: Tensor,
        source: Coding,
        target: Coding,
        addend: Coding | None = None,
        rounds: bool = True,
    ) -> None:
        super().__init__()
        assert convolution.bias is not None
        self.stride, self.padding = list(convolution.stride), list(map(int, convolution.padding))
        self.zero, self.rounds = source.zero, rounds
        exact, scale = convolution.weight.detach().flatten(2).float(), source.step / target.step
        largest = scale * exact.abs().amax(dim=(1, 2)).double()
        factors = GRAIN * (largest / LARGEST_WEIGHT / GRAIN).floor().add(1)
        weight, lost = map(torch.from_numpy, _rounded(exact.contiguous().numpy(), (scale / factors).numpy()))
        bias = convolution.bias.detach().double() / target.step + target.zero
        bias += factors * (lost @ (means.double() / source.step))
        self.share = 0.0
        if addend is not None:
            self.share = round(addend.step / target.step / GRAIN) * GRAIN
            bias -= self.share * addend.zero
        self.register_buffer("weight", weight.view(convolution.weight.shape))
        self.register_buffer("factors", factors.float())
        self.register_buffer("bias", ((bias / GRAIN).round() * GRAIN).float())
        self._packed: Tensor | None = None

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        return self.by_kernel(x, addend) if x.is_cpu and has_int8_kernels() else self.in_floats(x, addend)

    def in_floats(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """The definition, for any device. Whole numbers of this size are exact in float32."""
        with torch.autocast(x.device.type, enabled=False):
            sums = functional.conv2d(x.float().sub_(self.zero), self.weight.float(), None, self.stride, self.padding)
        y = sums.mul_(self.factors[:, None, None]).add_(self.bias[:, None, None])
        if addend is not None:
            y.add_(addend, alpha=self.share)
        return y.round_().clamp_(0, 255).byte() if self.rounds else y

    def by_kernel(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """Through oneDNN. All scales but the weights' are 1, so that it divides by nothing."""
        onednn, geometry = torch.ops.onednn, (self.stride, self.padding, [1, 1], 1)
        if self._packed is None:
            self._packed = onednn.qconv_prepack(self.weight.contiguous(), self.factors, 1.0, self.zero, *geometry, None)
        operands = x, 1.0, self.zero, self._packed, self.factors, torch.zeros(len(self.factors), dtype=torch.long)
        output = 1.0, 0, None if self.rounds else torch.float32
        if addend is None:
            return onednn.qconv_pointwise(*operands, self.bias, *geometry, *output, "none", [], "")
        adding: tuple[object, ...] = self.share, 0, "sum", 1.0, "none", [], ""
        addend = addend.contiguous(memory_format=torch.channels_last)
        return onednn.qconv2d_pointwise.binary(*operands, addend, self.bias, *geometry, *output, *adding)


@kernel
def _rounded(weight: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scaled weights of shape (outputs, inputs, taps) as whole numbers, and what each kernel's sum has lost.

    Neighbouring cells hold like values, so keeping the sums halves the error. Where a sum is off by more than a half,
    the weights that lay nearest to halfway round the other way.
    """
    n_outputs, n_inputs, n_taps = weight.shape
    whole, lost = np.empty(weight.shape, np.int8), np.zeros((n_outputs, n_inputs))
    rests = np.empty(n_taps)
    for i in range(n_outputs):
        for j in range(n_inputs):
            for tap in range(n_taps):
                exact = weight[i, j, tap] * scales[i]
                whole[i, j, tap] = np.rint(exact)
                rests[tap] = exact - whole[i, j, tap]
                lost[i, j] += rests[tap]
            while abs(lost[i, j]) > 0.5:
                direction, nearest = 1 if lost[i, j] > 0 else -1, 0
                for tap in range(n_taps):
                    if direction * rests[tap] > direction * rests[nearest]:
                        nearest = tap
                whole[i, j, nearest] += direction
                rests[nearest] -= direction
                lost[i, j] -= direction
    return whole, lost


@cache
def has_int8_kernels() -> bool:
    """Whether this torch has fast kernels for this CPU. They are no public part of it, so they are tried out first."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    convolution = nn.utils.skip_init(nn.Conv2d, 16, 16, 3, padding=1)
    random = torch.Generator().manual_seed(0)
    for parameter in convolution.requires_grad_(False).parameters():
        parameter.uniform_(-1, 1, generator=random)
    layer = Int8Convolution(convolution, torch.zeros(16), Coding(1, 100), Coding(10, 128), Coding(3, 50))
    x = torch.randint(256, (1, 6, 6, 16), generator=random, dtype=torch.uint8).permute(0, 3, 1, 2)
    try:
        found = layer.by_kernel(x), layer.by_kernel(x, x.clone())
    except (AttributeError, RuntimeError, TypeError):
        return False
    return all(map(torch.equal, found, (layer.in_floats(x), layer.in_floats(x, x))))
