"""What the Barlow Twins, MoCo and supervised encoders share."""

import math
import time
import warnings
from abc import abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import check_scalar

from .._domains import encode_domains, varying
from .._fitting import check_training_parameters
from .._progress import counting
from .._random import generator
from ..nn import SResNet, for_inference, infer, on_cpu, resolve_device, seeded
from ..table import NucleiArray
from ..training import Adapted, Objective, Schedule, train
from ..views.batches import cut_tiles, plain_batches
from ..views.descriptors import describe
from ..views.lookalikes import find_lookalikes
from ..views.render import render
from ..views.tiles import iter_tiles, median_size, sample_tiles
from ..views.windows import MAX_CONTEXT, VIEW_SIZE, Windows
from ._base import Chunks, Encoder, numbered, unit_length
from ._recipes import RECIPES, Recipe
from ._sample import Sample

Views = dict[str, torch.Tensor]

CALIBRATION_ROWS = 2048
DESCRIPTOR_WEIGHT = 0.25
DOMAIN_WEIGHT = 10.0
MAX_AUTO_EPOCHS = 40


class TrainedEncoder(Encoder):
    """An `SResNet`, trained on augmented views. A subclass supplies the objective.

    Parameters
    ----------
    sdcl : bool
        Make the first convolution scale-dependent.
    inject_size : bool
        Give the network each nucleus's height and width.
    context : bool or int
        Also look at a window around the nucleus: True is about 10 nuclei across (14 with labels), or give its
        side in pixels, at most 512, which is rounded to a multiple of 32.
    depth : int or three ints
        Residual blocks in each stage; the paper has (3, 4, 3).
    width : int
        Channels of the first stage; the paper has 32.
    domain_weight : float
        How hard RP-DAC pushes the `domains` that `fit` is given out of the encoding; 0 turns it off.
    recipe : {"fast", "paper"}
        "paper" has the paper's RGB samples, augmentations, full-resolution stem and plain Adam.
    max_epochs : int or None
        None trains for a fixed number of steps, whatever the amount of data, but for at most 40 epochs.
    max_samples : int or None
        The most nuclei to train on; memory grows by about 25 kB for each.
    max_time : float or None
        Seconds for the whole `fit`. If the training would take longer, its schedule is compressed to fit.
    batch_size : int
    lr, weight_decay : float
    device : str
        "auto" takes CUDA when there is one.
    random_state : int or None
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    network_ : SResNet, on the CPU
    history_ : DataFrame with the `step`, `seconds` and `loss` of each update
    context_ : int
        The side of the context window in pixels, or 0.
    spread_ : array or None
        For each kind of domain that varies, the variance of RP-DAC's prototypes. None without domains.
    mpp_ : float or None
    """

    _prefix: ClassVar[str]
    _n_views: ClassVar[int] = 2
    _auto_steps: ClassVar[int] = 500
    _context_in_nuclei: ClassVar[int] = 10
    _pairs_lookalikes: ClassVar[bool] = False
    _is_supervised: ClassVar[bool] = False

    sdcl: bool
    inject_size: bool
    context: bool | int
    depth: int | tuple[int, int, int]
    width: int
    domain_weight: float = DOMAIN_WEIGHT  # as `spread_`, for an encoder that was stored without it
    spread_: np.ndarray | None = None
    recipe: str
    max_epochs: int | None
    max_samples: int | None
    max_time: float | None
    batch_size: int
    lr: float
    weight_decay: float
    device: str
    random_state: Any
    verbose: bool

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Continue the subclass's list of parameters with the shared ones."""
        super().__init_subclass__(**kwargs)
        if cls.__doc__ and TrainedEncoder.__doc__:
            cls.__doc__ = cls.__doc__.rstrip() + TrainedEncoder.__doc__.split("----------", 1)[1]

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, untouched, under their own names."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    @abstractmethod
    def _objective(self, network: SResNet, targets: np.ndarray) -> Objective:
        """A module that takes `views`, holding each view of the batch in turn, and the batch's `targets`."""

    def _targets(self, y: Any, n_rows: int) -> np.ndarray:
        """An integer for each row, for the objective; negative leaves the row out."""
        return np.arange(n_rows, dtype=np.int32)

    def fit(
        self, X: Any, y: Any = None, *, domains: Any = None, monitor: Callable[[Self, float], None] | None = None
    ) -> Self:
        """Train on a nuclei table, its `nucleus` column, or crops.

        `domains` says which slide, scanner or tissue each row is from, with a column for each such kind. It may also
        be a column's name, or "image". The features then carry less of it: each domain is spread over the stains
        of all, RP-DAC hides what is left, and the descriptors of colour are left out.

        `monitor`, if given, is called after each of the first three quarters of the training with the encoder,
        which can already `transform`, and the progress. It may raise to stop the fit.
        """
        self._checked_fit(X, y, domains=domains, monitor=monitor)
        return self

    def search_space(self) -> dict[str, Any]:
        """What `EncoderSearch` varies."""
        from optuna.distributions import FloatDistribution, IntDistribution

        return {
            "lr": FloatDistribution(1e-4, 0.1, log=True),
            "weight_decay": FloatDistribution(1e-6, 1, log=True),
            "sdcl": [False, True],
            "inject_size": [False, True],
            "max_epochs": IntDistribution(1, 20, log=True),
        }

    @property
    def _recipe(self) -> Recipe:
        return RECIPES[self.recipe_]

    def _check_parameters(self) -> None:
        check_training_parameters(self, RECIPES)
        check_scalar(self.width, "width", Integral, min_val=1)
        check_scalar(self.context or 0, "context", (Integral, np.bool_), min_val=0, max_val=MAX_CONTEXT)
        if self.max_samples is not None:
            check_scalar(self.max_samples, "max_samples", Integral, min_val=2)

    def _fit(self, nuclei: NucleiArray, y: Any, domains: Any = None, monitor: Any = None, **params: Any) -> None:
        deadline = time.monotonic() + self.max_time if isinstance(self.max_time, Real) else None
        self._check_parameters()
        self.recipe_ = self.recipe
        device, random = resolve_device(self.device), generator(self.random_state)
        targets, codes = self._targets(y, len(nuclei)), encode_domains(domains, len(nuclei), "rows")
        if targets.min() < 0:
            nuclei, targets, codes = nuclei[targets >= 0], targets[targets >= 0], codes[targets >= 0]
        if len(nuclei) < 2:
            raise ValueError(f"X has 1 nucleus, but {type(self).__name__} needs at least 2 to train")
        with seeded(int(random.integers(2**63))):
            self.network_ = self._new_network()
            objective = self._objective(self.network_, targets)
        sample = self._sample(nuclei, targets, codes, random)
        windows, batch_size = sample.windows, min(self.batch_size, len(sample.windows))
        self.spread_ = np.empty(0) if sample.domains.size else None
        if sample.domains.size and self.domain_weight:
            network, plain = self.network_, sample.plain_batches(batch_size)
            objective = Adapted(
                objective, network, network, network.out_features, sample.domains, plain, self.domain_weight, random
            )
        held = np.sort(random.permutation(len(windows))[:CALIBRATION_ROWS])
        schedule = self._schedule(len(windows) / batch_size, len(held) / batch_size, deadline)
        checkpoints = [0.75, 0.5, 0.25] * (monitor is not None)

        def on_step() -> None:
            if checkpoints and checkpoints[-1] <= schedule.progress < 1:
                self._calibrate(windows, held[::4], device)
                monitor(self, checkpoints.pop())

        self.history_ = train(
            objective,
            sample.batches(batch_size, self._n_views),
            schedule,
            lr=self.lr,
            weight_decay=self.weight_decay,
            decoupled=self._recipe.one_cycle,
            device=device,
            title=type(self).__name__,
            verbose=self.verbose,
            on_step=on_step,
        )
        on_cpu(self.network_)
        if isinstance(objective, Adapted):
            self.spread_ = objective.spread()
        if self._calibrate(windows, held, device) < 1e-3:
            warnings.warn(
                f"{type(self).__name__}'s encoding has collapsed: all nuclei get nearly the same features. "
                "Check that the images differ, or lower lr and weight_decay",
                stacklevel=4,
            )

    def _new_network(self) -> SResNet:
        return SResNet(
            self.depth,
            width=self.width,
            in_channels=self._recipe.channels,
            sdcl=bool(self.sdcl),
            inject_size=bool(self.inject_size),
            context=bool(self.context),
            stride=self._recipe.stride,
        )

    def _schedule(self, epoch: float, calibration_batches: float, deadline: float | None) -> Schedule:
        steps = epoch * self.max_epochs if self.max_epochs else min(self._auto_steps, epoch * MAX_AUTO_EPOCHS)
        # Calibrating costs about what training on a third as many views does.
        return Schedule(math.ceil(steps), deadline, self._recipe.one_cycle, calibration_batches / (3 * self._n_views))

    def _sample(
        self, nuclei: NucleiArray, targets: np.ndarray, domains: np.ndarray, random: np.random.Generator
    ) -> Sample:
        """Draw the rows to train on, choose the context's size, and cut their windows."""
        tiles = [tile.kept(MAX_CONTEXT) for tile in sample_tiles(nuclei, self.mpp_, self.max_samples, random)]
        side: float = self.context or 0
        if isinstance(side, bool | np.bool_):
            side = min(self._context_in_nuclei * median_size(tiles), MAX_CONTEXT)
        self.context_ = VIEW_SIZE * max(round(side / VIEW_SIZE), 1) if side else 0
        cuts = cut_tiles(tiles, context=self.context_, align=self._recipe.align, turnable=True)
        windows, rows = Windows.concatenate([own for _, own in cuts]), np.concatenate([tile.rows for tile in tiles])
        lookalikes = find_lookalikes(tiles, windows) if self._pairs_lookalikes and self._recipe.lookalikes else None
        return Sample(windows, targets[rows].astype(np.int64), varying(domains[rows]), lookalikes, self._recipe, random)

    def _measure(self, network: SResNet, views: Views) -> tuple[np.ndarray, list[str]]:
        """The network's encoding followed by any descriptors, and the names of those."""
        encoding = infer(network, **self._recipe.inputs(views)).cpu()
        has_descriptors = self._recipe.descriptors and not self._is_supervised
        descriptors = describe(views, network.size_norm is not None, self.spread_ is None) if has_descriptors else {}
        return torch.column_stack([encoding, *descriptors.values()]).numpy(), list(descriptors)

    def _calibrate(self, windows: Windows, rows: np.ndarray, device: torch.device) -> float:
        """Set the scale of the output from the plain views of some rows; return the encoding's relative spread."""
        network, n = for_inference(self.network_, device), self.network_.out_features
        parts = [self._measure(network, render(windows, part)) for part in np.array_split(rows, -(-len(rows) // 64))]
        raw, names = np.concatenate([values for values, _ in parts]), parts[0][1]
        self.mean_, deviation = raw.mean(axis=0), raw.std(axis=0)
        size = np.abs(raw[:, :n]).mean() + 1e-12
        # The floors keep a nearly constant column from turning rounding noise into a feature.
        self.scale_ = deviation + np.r_[np.full(n, 0.05 * size), np.full(len(names), 0.005)].astype(np.float32)
        self.feature_names_out_ = np.array(
            [*numbered(self._prefix, n), *(f"{self._prefix}_{d}" for d in names)], object
        )
        return float(deviation[:n].mean() / size)

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        device = resolve_device(self.device)
        network, n = for_inference(self.network_, device), self.network_.out_features
        size = 128 if device.type == "cpu" else 1024
        batches = plain_batches(iter_tiles(nuclei, self.mpp_), size, context=self.context_, align=self._recipe.align)
        with counting(len(nuclei), type(self).__name__, self.verbose) as bar:
            for rows, views in batches:
                scaled = (self._measure(network, views)[0] - self.mean_) / self.scale_
                bar.update(len(rows))
                descriptors = DESCRIPTOR_WEIGHT * scaled[:, n:].clip(-4, 4)
                yield rows, np.hstack([unit_length(scaled[:, :n], floor=1), descriptors])
