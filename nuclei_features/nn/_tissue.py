"""The tissue network: it runs once over a tile, and is read at each nucleus."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._jit import fast_kernel
from ._int8 import Cells
from ._resnet import MEAN, STD, ResNet

# Which stage each reading takes, and the radius of its window in that stage's cells. The last is the wide view.
READINGS = ((0, 2.0), (1, 1.5), (2, 1.5), (2, 3.0))
HEAD, DETAIL, ENCODING = 128, 64, 128
DETAIL_RIDGE, MIX_RIDGE = 0.01, 0.004


class TissueNetwork(nn.Module):
    """ResNet-18's first three stages, and a head that turns their readings at a point into an encoding.

    Call it as ``network(images, owners, points)``. An encoding mixes two parts. The head's is what training shapes.
    The *detail* is a projection of the readings themselves, which keeps what the training had no use for.
    After a training, `calibrate` sets the detail and the mix.

    Parameters
    ----------
    blocks : three ints, default=(2, 2, 2)
    readings : sequence of (stage, radius)
        Each is a mean of a stage's map around the point, under a cos² window of that many cells.
    hidden : int, default=256
        The width of the head.
    detail_weight : float, default=0.5
        The factor on the detail.
    mpp : float, default=0.5
        The µm per pixel of the images that it takes.
    mean, std : three floats
        As for `ResNet`.

    Attributes
    ----------
    reach : int
        How far, in pixels, an encoding depends on the image to either side of its point.
    """

    def __init__(
        self,
        blocks: Sequence[int] = (2, 2, 2),
        readings: Sequence[tuple[int, float]] = READINGS,
        hidden: int = 256,
        detail_weight: float = 0.5,
        mpp: float = 0.5,
        mean: Sequence[float] = MEAN,
        std: Sequence[float] = STD,
    ) -> None:
        super().__init__()
        self.readings = tuple((int(stage), float(radius)) for stage, radius in readings)
        self.config: dict[str, Any] = {
            "blocks": tuple(blocks),
            "readings": self.readings,
            "hidden": hidden,
            "detail_weight": detail_weight,
            "mpp": mpp,
            "mean": tuple(mean),
            "std": tuple(std),
        }
        self.backbone, self.mpp = ResNet(blocks, mean=mean, std=std), mpp
        self.n_readings = sum(self.backbone.channels[stage] for stage, _ in self.readings)
        self.head_features, self.out_features = HEAD, ENCODING
        widest = max(self.backbone.strides[stage] * radius for stage, radius in self.readings)
        self.reach = self.backbone.reach + math.ceil(widest)
        self.head = nn.Sequential(
            nn.Linear(self.n_readings, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, HEAD, bias=False),
            nn.BatchNorm1d(HEAD),
        )
        self.detail = nn.Linear(self.n_readings, DETAIL).requires_grad_(False)
        self.mix = nn.Linear(HEAD + DETAIL, ENCODING, bias=False).requires_grad_(False)

    def forward(self, images: Tensor, owners: Tensor, points: Tensor) -> Tensor:
        return self.encode(self.read(self.backbone(images), owners, points))

    def encode(self, readings: Tensor) -> Tensor:
        """Vectors of unit length."""
        return functional.normalize(self.mix(self._parts(readings)).float())

    def _parts(self, readings: Tensor) -> Tensor:
        head, detail = (functional.normalize(part(readings).float()) for part in (self.head, self.detail))
        return torch.cat([head, self.config["detail_weight"] * detail], dim=1)

    @torch.no_grad()
    def calibrate(self, readings: Tensor, slides: Tensor, classes: Tensor | None = None) -> None:
        """Set the output from readings of shape (n, n_readings), and a number for each row's slide or place.

        With `classes`, the ways in which slides differ within a class count for less. Without, they cannot be told
        from the ways in which their classes differ, and are left as they are.
        """
        self._fit_detail(readings, _slide_part(readings, slides, classes))
        parts = self.eval()._parts(readings).double()
        damping = _whitening(_slide_part(parts, slides, classes), MIX_RIDGE)
        damped = parts @ damping
        leading = torch.linalg.eigh(damped.T @ damped)[1][:, -ENCODING:]
        # Turned at random, so that the columns vary alike, and a user who standardises them magnifies no noise.
        noise = torch.randn(ENCODING, ENCODING, dtype=leading.dtype, generator=torch.Generator().manual_seed(0))
        self.mix.weight.copy_((damping @ leading @ torch.linalg.qr(noise)[0]).T)

    def _fit_detail(self, readings: Tensor, nuisance: Tensor) -> None:
        """The directions in which the readings vary most, for what the nuisance varies in them."""
        own = (readings - nuisance).double()
        deviation = own.std(dim=0)
        scale = deviation + 0.1 * deviation.mean() + 1e-6
        damping = _whitening(nuisance / scale, DETAIL_RIDGE)
        leading = torch.linalg.eigh(torch.cov((own / scale @ damping).T))[1][:, -DETAIL:]
        self.detail.weight.copy_((damping @ leading).T / scale)
        self.detail.bias.copy_(-self.detail.weight @ readings.mean(dim=0))

    def read(self, maps: Sequence[Tensor | Cells], owners: Tensor, points: Tensor) -> Tensor:
        """The backbone's maps at some points, as float32 of shape (n_points, n_readings).

        `owners` says which image of the batch each point is in; `points` are x and y in that image's pixels.
        """
        strides = self.backbone.strides
        means = [window_means(maps[stage], owners, points / strides[stage], radius) for stage, radius in self.readings]
        return torch.cat(means, dim=1)


def window_means(cells: Tensor | Cells, owners: Tensor, points: Tensor, radius: float) -> Tensor:
    """Means of maps of shape (n, channels, height, width) around points that are given in cells.

    The window falls smoothly to zero, so a mean changes little as its point moves from one cell to the next.
    """
    if isinstance(cells, Cells):
        return cells.coding.step * (window_means(cells.bytes, owners, points, radius) - cells.coding.zero)
    _, channels, height, width = cells.shape
    nearby = (points - radius).floor().long()[..., None] + 1 + torch.arange(math.ceil(2 * radius), device=points.device)
    distances = ((nearby - points[..., None]) / radius).clamp(-1, 1)
    inside = nearby.clamp(min=0).minimum(nearby.new_tensor([[width - 1], [height - 1]]))
    weights = torch.cos(distances * math.pi / 2) ** 2 * (inside == nearby) + 1e-12
    across, down = (weights / weights.sum(dim=2, keepdim=True)).unbind(dim=1)
    places = (owners[:, None, None] * height + inside[:, 1, :, None]) * width + inside[:, 0, None, :]
    table = cells.permute(0, 2, 3, 1).reshape(-1, channels)
    return _weighted_sums(table, places.flatten(1), (down[:, :, None] * across[:, None, :]).flatten(1))


def _weighted_sums(table: Tensor, places: Tensor, shares: Tensor) -> Tensor:
    """For each row of `places`, the sum of those rows of `table`, each times its share."""
    if table.dtype == torch.uint8 and table.is_cpu:
        return torch.from_numpy(_sums_of_bytes(table.numpy(), places.numpy(), shares.float().numpy()))
    table = table if table.is_floating_point() else table.float()
    return functional.embedding_bag(
        places.to(table.device), table, per_sample_weights=shares.to(table), mode="sum"
    ).float()


@fast_kernel
def _sums_of_bytes(table: np.ndarray, places: np.ndarray, shares: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(places), table.shape[1]), np.float32)
    for i in range(len(places)):
        own = sums[i]
        for k in range(places.shape[1]):
            row, share = table[places[i, k]], shares[i, k]
            for channel in range(len(own)):
                own[channel] += share * np.float32(row[channel])
    return sums


def _whitening(nuisance: Tensor, ridge: float) -> Tensor:
    """A matrix that shrinks each direction in which the rows of `nuisance` have a variance of over `ridge`."""
    variances, directions = torch.linalg.eigh(torch.cov(nuisance.T))
    return directions / (1 + variances.clamp(min=0) / ridge).sqrt()


def _slide_part(values: Tensor, slides: Tensor, classes: Tensor | None) -> Tensor:
    """For each row, how its slide differs from all, apart from what the slide's mix of classes explains."""
    if classes is None:
        return torch.zeros_like(values)
    return _group_means(values - _group_means(values, classes), slides)


def _group_means(values: Tensor, groups: Tensor) -> Tensor:
    _, codes, counts = groups.unique(return_inverse=True, return_counts=True)
    return (values.new_zeros(len(counts), values.shape[1]).index_add_(0, codes, values) / counts[:, None])[codes]
