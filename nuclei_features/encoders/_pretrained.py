"""The encoder that borrows an ImageNet network."""

import copy
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_scalar
from sklearn.utils.extmath import randomized_svd
from torch.nn import functional

from .._progress import counting
from ..nn import MEAN, STD, ResNet, for_inference, infer, pretrained_resnet, resolve_device
from ..table import NucleiArray
from ..views.batches import plain_batches
from ..views.tiles import Tile, iter_tiles, median_size, sample_tiles
from ._base import Chunks, Encoder, in_row_order, numbered, unit_length
from ._readout import read_tile

MODES = ("auto", "tile", "sample")
ENLARGED = 224
HALVE_FROM = 14  # px across a nucleus; at 40×, half the resolution is as accurate and three times as fast


class PretrainedEncoder(Encoder):
    """Features of a network trained on ImageNet, standardised, reduced by PCA and scaled to unit length.

    Parameters
    ----------
    model : str, path or torch.nn.Module, default="resnet50"
        "resnet18", "resnet50", a Hugging Face repository or a local file with a ResNet's weights. Or any module
        that takes ImageNet-normalised images of shape (n, 3, 224, 224) and gives vectors or feature maps.
    mode : {"auto", "tile", "sample"}, default="auto"
        "tile" runs a ResNet's first three stages once over the tissue, and reads them at each nucleus and around
        it. "sample" is the paper's way: each 32×32 sample, enlarged to 224, goes through the whole network.
        "auto" is "tile", unless `model` is a module.
    inject_size : bool, default=True
        Append the standardised logarithms of the nucleus's height and width.
    n_components : int or None, default=128
        The most principal components to keep; None keeps the network's own columns.
    max_samples : int or None, default=20000
        The most nuclei from which `fit` takes its statistics.
    tile_size : int, default=2048
        Larger tiles are faster and take more memory; the features are the same.
    device : str, default="auto"
    verbose : bool, default=True
        Show a progress bar when the work takes more than a moment.

    Attributes
    ----------
    network_ : torch.nn.Module
    mean_, scale_, components_ : arrays
    mpp_ : float or None
    """

    def __init__(
        self,
        model: str | Path | torch.nn.Module = "resnet50",
        *,
        mode: str = "auto",
        inject_size: bool = True,
        n_components: int | None = 128,
        max_samples: int | None = 20_000,
        tile_size: int = 2048,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.mode = mode
        self.inject_size = inject_size
        self.n_components = n_components
        self.max_samples = max_samples
        self.tile_size = tile_size
        self.device = device
        self.verbose = verbose

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        self._load_network()
        tiles = list(sample_tiles(nuclei, self.mpp_, self.max_samples, np.random.default_rng(0), self.tile_size))
        self.shrink_ = 2 if median_size(tiles) >= HALVE_FROM else 1
        raw = in_row_order(list(self._measure(tiles, sum(len(tile.rows) for tile in tiles))))
        self.mean_, deviation = raw.mean(axis=0), raw.std(axis=0)
        # The floor keeps a channel that is nearly dead on these images from blowing up on others.
        floor = 0.1 * deviation[:-2].mean() + 0.01 * np.abs(self.mean_[:-2]).mean() + 1e-6
        self.scale_ = np.maximum(deviation, np.r_[np.full(len(deviation) - 2, floor), 0.05, 0.05], dtype=np.float32)
        self.components_ = None
        width = raw.shape[1] - 2
        if self.n_components is not None and self.n_components < width:
            standardised = ((raw - self.mean_) / self.scale_)[:, :-2]
            self.components_ = randomized_svd(standardised, self.n_components, n_iter=4, random_state=0)[2]
            width = len(self.components_)
        sizes = ["pretrained_height", "pretrained_width"] * self.inject_size
        self.feature_names_out_ = np.array([*numbered("pretrained", width), *sizes], object)
        return self._reduce(raw) if len(raw) == len(nuclei) else None

    def _load_network(self) -> None:
        is_module = isinstance(self.model, torch.nn.Module)
        if self.mode not in MODES or (is_module and self.mode == "tile"):
            raise ValueError(f"mode is {self.mode!r}, but must be one of {MODES}, and not 'tile' for a module")
        for name in ("n_components", "max_samples", "tile_size"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        self.by_tile_ = not is_module and self.mode != "sample"
        if isinstance(self.model, torch.nn.Module):
            self.network_ = copy.deepcopy(self.model).eval().cpu()
        else:
            self.network_ = pretrained_resnet(self.model, 3 if self.by_tile_ else 4)

    def _measure(self, tiles: Iterable[Tile], total: int) -> Chunks:
        """The network's values, then the logarithms of the height and width."""
        device = resolve_device(self.device)
        if isinstance(self.network_, ResNet):
            network: Any = for_inference(self.network_, device)
        else:
            network = copy.deepcopy(self.network_).to(device)
        if self.by_tile_:
            chunks = (
                (t.rows, read_tile(network, t, self.shrink_), t.masks.boxes[:, 2:] - t.masks.boxes[:, :2])
                for t in tiles
            )
        else:
            batches = plain_batches(tiles, 4 if device.type == "cpu" else 128)
            chunks = ((rows, _read_samples(network, views["x"]), views["sizes"].numpy()) for rows, views in batches)
        with counting(total, "PretrainedEncoder", self.verbose) as bar:
            for rows, values, sizes in chunks:
                bar.update(len(rows))
                yield rows, np.hstack([values, np.log(sizes)], dtype=np.float32)

    def _reduce(self, raw: np.ndarray) -> np.ndarray:
        standardised = (raw - self.mean_) / self.scale_
        values, sizes = standardised[:, :-2], standardised[:, -2:]
        if self.components_ is not None:
            values = values @ self.components_.T
        # The floor keeps rounding noise small where a row lies at the mean, as the only row of a fit does.
        values = unit_length(values, floor=0.1 * np.sqrt(len(self.mean_)))
        # Together the two sizes weigh a quarter of the unit vector.
        return np.hstack([values, sizes * np.float32(0.25 / np.sqrt(2))]) if self.inject_size else values

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        for rows, raw in self._measure(iter_tiles(nuclei, self.mpp_, self.tile_size), len(nuclei)):
            yield rows, self._reduce(raw)


def _read_samples(network: torch.nn.Module, samples: torch.Tensor) -> np.ndarray:
    images = functional.interpolate(samples[:, :3], size=ENLARGED, mode="bilinear")
    if isinstance(network, ResNet):
        output = infer(network, images.contiguous(memory_format=torch.channels_last))[-1]
    else:
        output = infer(network, (images - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None])
    if not isinstance(output, torch.Tensor) or output.ndim not in (2, 3, 4):
        raise ValueError(
            "model must give a tensor of shape (n, features), (n, tokens, features) or (n, features, h, w)"
        )
    pooled = output if output.ndim == 2 else output.mean(dim=1 if output.ndim == 3 else (2, 3))
    return pooled.float().cpu().numpy()
