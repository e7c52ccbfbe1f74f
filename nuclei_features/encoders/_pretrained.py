"""The encoder that needs no training."""

import copy
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import check_scalar

from .._progress import counted
from ..nn import Foundation, Runtime, is_foundation, pretrained_resnet, shipped_network
from ..table import NucleiArray
from ..views.tiles import Tiling, median_size, some_rows
from ..views.windows import Framing
from ._base import Chunks, Encoder, in_row_order, numbered
from ._readout import Reader, SampleReader, TileReader, TissueReader
from ._reduction import Reduction
from ._surroundings import Surroundings
from ._token_readout import TokenReader

MODES = ("auto", "tile", "sample")
FINEST_MPP, COARSEST_MPP = 0.05, 4
HALVE_FROM = 14  # px across a nucleus; at 40×, half the resolution is as accurate and three times as fast


class PretrainedEncoder(Encoder):
    """Features of a network that is already trained, scaled to unit length.

    The default, the tissue network in the package, needs no download and learns nothing in `fit`. The values of
    any other network are standardised and reduced by PCA.

    Parameters
    ----------
    model : str, path or torch.nn.Module, default="pathology"
        "pathology" is the tissue network. A foundation model is named by its transformers or timm repository, as
        "owner/name" or "owner/name@revision", or by its folder. A ResNet is "resnet18", "resnet50", or a repository or
        file with its weights. A module must take ImageNet-normalised images of shape (n, 3, 224, 224) and give
        vectors or feature maps.
    mode : {"auto", "tile", "sample"}, default="auto"
        "tile" runs a network once over the tissue, and reads it at each nucleus; a foundation model runs on a grid of
        overlapping windows. "sample" runs it for each nucleus: a foundation model on a window around it, and any other
        in the paper's way, on its 32×32 sample enlarged to 224. That network is ResNet-50 unless `model` names
        another. "auto" is "tile", unless `model` is a module.
    standardize : bool, default=True
        False leaves the network's values and the sizes unscaled. With `n_components=None`, `fit` then learns nothing.
    inject_size : bool, default=True
        Append the standardised logarithms of the nucleus's height and width.
    n_components : int or None, default=128
        The most principal components to keep; None keeps the network's own columns.
    model_mpp : float, default=0.5
        The µm per pixel at which a foundation model sees the tissue.
    model_options : dict, optional
        A foundation model's `img_size`, `mean` and `std`, in place of those that it states; and further arguments of
        `timm.create_model`, with layers by name. Those of UNI, Virchow, H-optimus and Midnight are built in.
    trust_remote_code : bool, default=False
        Allow a foundation model to run the Python code that comes with it.
    precision : {"float32", "bfloat16"}, default="float32"
        Of a foundation model. "bfloat16" is faster on hardware that has it, and far slower on any other. The tissue
        network chooses its own: 8 bits if `fit` runs on a CPU with AVX2, and else float32.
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
        The pixel size at which nuclei are encoded.
    estimated_mpp_ : float or None
        What images that state no size are taken to have, if `fit` met such and the network needs a size.
    """

    _saved: ClassVar = Encoder._saved | {"reader": "reader_", "reduction": "reduction_", "precision": "precision_"}

    def __init__(
        self,
        model: str | Path | torch.nn.Module = "pathology",
        *,
        mode: str = "auto",
        standardize: bool = True,
        inject_size: bool = True,
        n_components: int | None = 128,
        model_mpp: float = 0.5,
        model_options: dict[str, Any] | None = None,
        trust_remote_code: bool = False,
        precision: str = "float32",
        mpp: float | None = None,
        max_samples: int | None = 20_000,
        tile_size: int = 2048,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.mode = mode
        self.standardize = standardize
        self.inject_size = inject_size
        self.n_components = n_components
        self.model_mpp = model_mpp
        self.model_options = model_options
        self.trust_remote_code = trust_remote_code
        self.precision = precision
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

    def _is_tissue(self) -> bool:
        return isinstance(self.model, str) and self.model == "pathology" and self.mode != "sample"

    def _needs_size(self) -> bool:
        return self._is_tissue() or is_foundation(self.model)

    def _size_to_work_at(self, nuclei: NucleiArray) -> float | None:
        own = super()._size_to_work_at(nuclei)
        if is_foundation(self.model):
            return float(check_scalar(self.model_mpp, "model_mpp", Real, min_val=FINEST_MPP, max_val=COARSEST_MPP))
        return shipped_network().tissue.mpp if self._is_tissue() else own

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        self._check_parameters()
        self.precision_ = Runtime.on(self.device, self.precision).precision
        raw = None  # the sample's values, which are read only if something is learnt from them
        if self._is_tissue():
            network = copy.deepcopy(shipped_network().tissue)
            self.reader_: Reader = TissueReader(Surroundings.shipped(network, Runtime.on(self.device)))
            reduction = Reduction.fixed if self.standardize else Reduction.unchanged
            self.reduction_ = reduction(network.out_features, self.inject_size)
        elif self.standardize:
            sample = self._sample(nuclei)
            self.reader_ = self._borrowed_reader(sample)
            raw = in_row_order(list(self._read(sample)))
            self.reduction_ = Reduction.fitted(raw, self.inject_size)
        else:
            self.reader_ = self._borrowed_reader(self._sample(nuclei))
            n_values = in_row_order(list(self._read(nuclei[:1]))).shape[1] - 2
            self.reduction_ = Reduction.unchanged(n_values, self.inject_size)
        if self.n_components is not None and self.n_components < self.reduction_.n_values:
            raw = in_row_order(list(self._read(self._sample(nuclei)))) if raw is None else raw
            self.reduction_ = self.reduction_.shortened(raw, self.n_components)
        sizes = ["pretrained_height", "pretrained_width"] if self.inject_size else []
        self.feature_names_out_ = np.array([*numbered("pretrained", self.reduction_.n_values), *sizes], object)
        return self.reduction_.apply(raw) if raw is not None and len(raw) == len(nuclei) else None

    def _sample(self, nuclei: NucleiArray) -> NucleiArray:
        return nuclei[some_rows(nuclei, self.max_samples, np.random.default_rng(0))]

    def _check_parameters(self) -> None:
        if self.mode not in MODES or (isinstance(self.model, torch.nn.Module) and self.mode == "tile"):
            raise ValueError(f"mode is {self.mode!r}, but must be one of {MODES}, and not 'tile' for a module")
        if not isinstance(self.model, str | PathLike | torch.nn.Module):
            raise TypeError(
                f"model is {self.model!r}, but must be a name such as 'pathology', a path or a torch module"
            )
        check_scalar(self.tile_size, "tile_size", Integral, min_val=1)
        for name in ("n_components", "max_samples"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        if not isinstance(self.model_options, dict | None):
            raise TypeError(f"model_options is {self.model_options!r}, but must be a dict or None")
        is_changed = self.model_options or self.precision != "float32" or self.model_mpp != 0.5
        if is_changed and not is_foundation(self.model):
            raise ValueError(
                "model_mpp, model_options and precision are for a transformers or timm model other than a plain "
                "ResNet; leave them out, or name such a model"
            )

    def _borrowed_reader(self, nuclei: NucleiArray) -> Reader:
        if isinstance(self.model, torch.nn.Module):
            return SampleReader(copy.deepcopy(self.model).eval().cpu(), Framing())
        if is_foundation(self.model):
            foundation = Foundation.named(self.model, self.model_options or {}, self.trust_remote_code)
            return TokenReader(foundation, None) if self.mode == "sample" else TokenReader.on_grid(foundation)
        if self.mode == "sample":
            return SampleReader(pretrained_resnet("resnet50" if self.model == "pathology" else self.model), Framing())
        is_large = median_size(list(self._tiles(nuclei))) >= HALVE_FROM
        return TileReader(pretrained_resnet(self.model, 3), shrink=2 if is_large else 1)

    def _check_loaded(self) -> None:
        """A foundation model is fetched and checked against its digest."""
        if hasattr(self, "reader_"):
            self.reader_.network  # noqa: B018

    def _read(self, nuclei: NucleiArray) -> Chunks:
        tiling = Tiling(self.mpp_, self.mpp_tolerance_, self.tile_size)
        chunks = self.reader_.read(nuclei, Runtime.on(self.device, self.precision_), tiling)
        return counted(chunks, len(nuclei), type(self).__name__, self.verbose)

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        for rows, raw in self._read(nuclei):
            yield rows, self.reduction_.apply(raw)
