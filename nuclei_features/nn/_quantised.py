"""The 8-bit forms of our networks. Each is built from the plain one, with its batch norms folded, and mirrors it."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._bands import in_bands
from ._calibration import Calibration, Coding
from ._int8 import Cells, Int8Convolution
from ._layout import laid_out
from ._nuclei import DETAIL_MEAN, DETAIL_STD, UNITS, NucleiDecoder
from ._resnet import ResNet
from ._sresnet import SResNet
from ._tissue import TissueNetwork

MAPS = Coding(1 / 16)  # of the decoder's last layer, whose output stays in floats


def quantised(network: nn.Module, calibration: Calibration, gives_bytes: bool = False) -> Any:
    """The 8-bit form of a network. One that has none of its own is changed in place, to hold those of its parts."""
    if isinstance(network, ResNet):
        return Int8ResNet(network, calibration, gives_bytes)
    if isinstance(network, SResNet):
        return Int8SResNet(network, calibration)
    if isinstance(network, NucleiDecoder):
        return Int8Decoder(network, calibration)
    for name, part in network.named_children():
        setattr(network, name, quantised(part, calibration.within(name), isinstance(network, TissueNetwork)))
    return network


class _Builder:
    """Makes the 8-bit form of any convolution of one network."""

    def __init__(self, network: nn.Module, calibration: Calibration) -> None:
        self.network, self.calibration = network, calibration

    def layer(self, name: str, target: Coding, addend: Coding | None = None, rounds: bool = True) -> Int8Convolution:
        means, source = torch.tensor(self.calibration.means[name]), self.calibration.input_of(name)
        return Int8Convolution(self._convolution(name), means, source, target, addend, rounds)

    def on_pixels(
        self, name: str, mean: Sequence[float], std: Sequence[float], target: Coding, addend: Coding | None = None
    ) -> Int8Convolution:
        """One that takes normalised images, changed to take their bytes. It pads with the grey nearest to `mean`."""
        convolution = copy.deepcopy(self._convolution(name)).double().requires_grad_(False)
        assert convolution.bias is not None
        source, deviations = Coding(1 / 255, round(255 * sum(mean) / len(mean))), torch.tensor(std, dtype=torch.float64)
        offsets = torch.tensor(mean, dtype=torch.float64) - source.step * source.zero
        convolution.weight /= deviations[:, None, None]
        convolution.bias -= convolution.weight.sum(dim=(2, 3)) @ offsets
        means = torch.tensor(self.calibration.means[name]) * deviations + offsets
        return Int8Convolution(convolution, means, source, target, addend)

    def stage(self, name: str) -> nn.Sequential:
        blocks = self.network.get_submodule(name).named_children()
        return nn.Sequential(*(Int8Block(block, self.calibration.within(f"{name}.{own}")) for own, block in blocks))

    def _convolution(self, name: str) -> nn.Conv2d:
        found = self.network.get_submodule(name)
        assert isinstance(found, nn.Conv2d)
        return found


class Int8Block(nn.Module):
    """A `BasicBlock` or a `Bottleneck`. Unless its shortcut is a convolution, it may overwrite its input."""

    def __init__(self, block: nn.Module, calibration: Calibration) -> None:
        super().__init__()
        build = _Builder(block, calibration)
        names = [name for name, part in block.named_children() if isinstance(part, nn.Conv2d)]
        self.target = calibration.output_of("")
        self.inner = nn.Sequential(*(build.layer(a, calibration.input_of(b)) for a, b in pairwise(names)))
        self.shortcut: nn.Module = nn.Identity()
        addend = calibration.input_of("")
        if not isinstance(block.downsample, nn.Identity):
            addend = calibration.output_of("downsample.0")
            self.shortcut = build.layer("downsample.0", addend)
        self.last = build.layer(names[-1], self.target, addend)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.inner(x), self.shortcut(x))


class Int8ResNet(nn.Module):
    """Gives each stage's map as `Cells` if `gives_bytes`, and else as a `ResNet` does."""

    def __init__(self, network: ResNet, calibration: Calibration, gives_bytes: bool) -> None:
        super().__init__()
        self.channels, self.strides, self.reach = network.channels, network.strides, network.reach
        self.gives_bytes, build = gives_bytes, _Builder(network, calibration)
        self.first = build.on_pixels("conv1", network.mean, network.std, calibration.input_of("layer1.0"))
        stages = [build.stage(f"layer{i + 1}") for i in range(len(self.channels))]
        self.stages, self.codings = nn.ModuleList(stages), [_coding_after(stage) for stage in stages]

    def forward(self, images: Tensor) -> list[Cells] | list[Tensor]:
        x, maps = in_bands(self._stem, [images], stride=4, halo=2), []
        for stage, coding in zip(self.stages, self.codings, strict=True):
            x = stage(x)
            maps.append(Cells(x, coding))
        return maps if self.gives_bytes else [cells.values() for cells in maps]

    def _stem(self, images: Tensor) -> Tensor:
        return _max_pooled(self.first(_as_bytes(images)))


class Int8SResNet(nn.Module):
    """A scale-dependent first layer stays in floats, as does all that follows the stages."""

    def __init__(self, network: SResNet, calibration: Calibration) -> None:
        super().__init__()
        self.plain, self.out_features, build = network, network.out_features, _Builder(network, calibration)
        self.first_coding, n = calibration.input_of("stages.0.0"), network.config["in_channels"]
        self.first = None if network.config["sdcl"] else build.on_pixels("stem", [0.5] * n, [1] * n, self.first_coding)
        stages = [build.stage(f"stages.{i}") for i in range(len(network.stages))]
        self.stages, self.last_coding = nn.Sequential(*stages), _coding_after(stages[-1])

    def forward(self, x: Tensor, sizes: Tensor | None = None, context: Tensor | None = None) -> Tensor:
        if self.first is None:
            x = _as_bytes(self.plain.first_map(x, sizes), self.first_coding.step)
        else:
            x = self.first(laid_out(_as_bytes(x)))
        return self.plain.joined(self.stages(x).float().mean(dim=(2, 3)) * self.last_coding.step, sizes, context)


class Int8Decoder(nn.Module):
    """A `NucleiDecoder` that takes the `Cells` of an `Int8ResNet`."""

    def __init__(self, decoder: NucleiDecoder, calibration: Calibration) -> None:
        super().__init__()
        self.reach, build = decoder.reach, _Builder(decoder, calibration)
        into, out_of = calibration.input_of, calibration.output_of
        self.sixteenth = build.layer("laterals.2", out_of("laterals.2"))
        self.eighth = build.layer("laterals.1", into("coarse.0"), out_of("laterals.2"))
        coarse = out_of("coarse.0", rectified=True)
        self.coarse = build.layer("coarse.0", coarse)
        self.fourth = build.layer("laterals.0", into("middle.0.0"), coarse)
        self.middle = nn.Sequential(
            build.layer("middle.0.0", into("middle.1")), build.layer("middle.1", out_of("middle.1"))
        )
        self.detail = build.on_pixels("detail", DETAIL_MEAN, DETAIL_STD, into("fine.0"), out_of("middle.1"))
        self.maps = nn.Sequential(build.layer("fine.0", into("maps")), build.layer("maps", MAPS, rounds=False))

    def forward(self, images: Tensor, maps: Sequence[Cells]) -> Tensor:
        fourth, eighth, sixteenth = (cells.bytes for cells in maps)
        coarse = self.coarse(self.eighth(eighth, _doubled(self.sixteenth(sixteenth))))
        return in_bands(self._finer, (images, fourth, coarse), stride=8, halo=1)

    def _finer(self, images: Tensor, fourth: Tensor, coarse: Tensor) -> Tensor:
        x = self.middle(self.fourth(fourth, _doubled(coarse)))
        x = self.maps(self.detail(_as_bytes(images), _doubled(x)))
        return functional.pixel_shuffle(x, 2).mul_(MAPS.step * x.new_tensor(UNITS)[:, None, None])


def _coding_after(stage: Any) -> Coding:
    return stage[-1].target


def _as_bytes(x: Tensor, step: float = 1 / 255) -> Tensor:
    return x if x.dtype == torch.uint8 else (x * (1 / step)).round_().clamp_(0, 255).byte()


def _max_pooled(x: Tensor) -> Tensor:
    """Over 3×3 cells at stride 2, an axis at a time. torch's own pooling would write 8 bytes of index for each."""
    x = x.permute(0, 2, 3, 1)
    for axis in (1, 2):
        lines = x.movedim(axis, 0)
        pooled, between = lines[::2].clone(memory_format=torch.preserve_format), lines[1::2]
        for own in (pooled[: len(between)], pooled[1:]):
            torch.maximum(own, between[: len(own)], out=own)
        x = pooled.movedim(0, axis)
    return x.permute(0, 3, 1, 2)


def _doubled(x: Tensor) -> Tensor:
    n, channels, height, width = x.shape
    cells = x.permute(0, 2, 3, 1)[:, :, None, :, None].expand(n, height, 2, width, 2, channels)
    return cells.reshape(n, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
