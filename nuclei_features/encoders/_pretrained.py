"""The encoder that borrows an ImageNet network."""

import copy
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import check_scalar

from .._progress import counted
from ..nn import Runtime, pretrained_resnet
from ..table import NucleiArray
from ..views.tiles import Tile, median_size, sample_tiles
from ..views.windows import Framing
from ._base import Chunks, Encoder, in_row_order, numbered
from ._readout import SampleReader, TileReader
from ._reduction import Reduction

MODES = ("auto", "tile", "sample")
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
    mpp : float, optional
        µm per pixel of the crops and images that state none.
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

    _saved: ClassVar = Encoder._saved | {"reader": "reader_", "reduction": "reduction_", "precision": "precision_"}

    def __init__(
        self,
        model: str | Path | torch.nn.Module = "resnet50",
        *,
        mode: str = "auto",
        inject_size: bool = True,
        n_components: int | None = 128,
        mpp: float | None = None,
        max_samples: int | None = 20_000,
        tile_size: int = 2048,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.mode = mode
        self.inject_size = inject_size
        self.n_components = n_components
        self.mpp = mpp
        self.max_samples = max_samples
        self.tile_size = tile_size
        self.device = device
        self.verbose = verbose

    @property
    def network_(self) -> torch.nn.Module:
        return self.reader_.network

    @property
    def mean_(self) -> np.ndarray:
        return self.reduction_.mean

    @property
    def scale_(self) -> np.ndarray:
        return self.reduction_.scale

    @property
    def components_(self) -> np.ndarray | None:
        return self.reduction_.components

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        self._check_parameters()
        tiles = list(sample_tiles(nuclei, self.mpp_, self.max_samples, np.random.default_rng(0), self.tile_size))
        self.reader_, self.precision_ = self._new_reader(tiles), "float32"
        raw = in_row_order(list(self._read(tiles, sum(len(tile.rows) for tile in tiles))))
        self.reduction_ = Reduction.fitted(raw, self.n_components, self.inject_size)
        sizes = ["pretrained_height", "pretrained_width"] if self.inject_size else []
        self.feature_names_out_ = np.array([*numbered("pretrained", self.reduction_.n_values), *sizes], object)
        return self.reduction_.apply(raw) if len(raw) == len(nuclei) else None

    def _check_parameters(self) -> None:
        if self.mode not in MODES or (isinstance(self.model, torch.nn.Module) and self.mode == "tile"):
            raise ValueError(f"mode is {self.mode!r}, but must be one of {MODES}, and not 'tile' for a module")
        for name in ("n_components", "max_samples", "tile_size"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)

    def _new_reader(self, tiles: list[Tile]) -> TileReader | SampleReader:
        if isinstance(self.model, torch.nn.Module):
            return SampleReader(copy.deepcopy(self.model).eval().cpu(), Framing())
        if self.mode == "sample":
            return SampleReader(pretrained_resnet(self.model), Framing())
        return TileReader(pretrained_resnet(self.model, 3), shrink=2 if median_size(tiles) >= HALVE_FROM else 1)

    def _read(self, tiles: Iterable[Tile], total: int) -> Chunks:
        chunks = self.reader_.read(tiles, Runtime.on(self.device, self.precision_))
        return counted(chunks, total, type(self).__name__, self.verbose)

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        for rows, raw in self._read(self._tiles(nuclei, self.tile_size), len(nuclei)):
            yield rows, self.reduction_.apply(raw)
