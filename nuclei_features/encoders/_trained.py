"""The fit that the Barlow Twins, MoCo and supervised encoders share."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_scalar

from .._domains import encode_domains, varying
from .._fitting import chosen
from .._progress import counted
from .._random import generator
from ..nn import Runtime, SResNet, seeded
from ..table import NucleiArray
from ..training import Adaptation, AfterUpdate, Budget, Optimisation, Schedule, train
from ..views.descriptors import Descriptors
from ..views.render import render
from ._base import Chunks, Encoder, in_row_order
from ._close_up import CloseUp
from ._context import LR_FACTORS, Context, learns, wide_view_um
from ._objective import Branch, Objective, paired, side_by_side
from ._patch_sample import PatchSample
from ._recipes import RECIPES, Recipe
from ._rehearsal import Rehearsal, Remembered, current_rehearsal
from ._sample import Lesson, Sample, draw_sample
from ._trained_model import TrainedModel, calibrate

CALIBRATION_ROWS = 2048
ROUGH_CALIBRATION_ROWS = 512  # for a network that is only looked at, not kept
MOST_EPOCHS = 40  # unless `max_epochs` is given
MAX_CONTEXT = 512
COLLAPSED = 1e-3


class TrainedEncoder(Encoder):
    """A close-up `SResNet` beside a view of the surroundings. A subclass has the objective and the documentation."""

    _saved: ClassVar = Encoder._saved | {"model": "model_"}
    _reported: ClassVar = {"history": "history_", "spread": "spread_"}

    _prefix: ClassVar[str]
    _n_views: ClassVar[int] = 2
    _usual_steps: ClassVar[int] = 350
    _pairs_lookalikes: ClassVar[bool] = False
    _has_descriptors: ClassVar[bool] = True

    model_: TrainedModel

    def __init__(
        self,
        *,
        sdcl: bool,
        inject_size: bool,
        context: bool | int,
        weights: str | None,
        depth: int | tuple[int, int, int],
        width: int,
        domain_weight: float,
        recipe: str,
        mpp: float | None,
        max_epochs: int | None,
        max_samples: int | None,
        max_time: float | None,
        batch_size: int,
        lr: float,
        weight_decay: float,
        callbacks: Sequence[Any] | None,
        device: str,
        random_state: Any,
        verbose: bool,
    ) -> None:
        self.sdcl = sdcl
        self.inject_size = inject_size
        self.context = context
        self.weights = weights
        self.depth = depth
        self.width = width
        self.domain_weight = domain_weight
        self.recipe = recipe
        self.mpp = mpp
        self.max_epochs = max_epochs
        self.max_samples = max_samples
        self.max_time = max_time
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _objective(self, network: Branch, targets: np.ndarray, recipe: Recipe) -> Objective: ...

    def _targets(self, y: Any, n_rows: int) -> np.ndarray:
        """An integer for each row, for the criterion; negative leaves the row out."""
        return np.arange(n_rows, dtype=np.int32)

    @property
    def network_(self) -> SResNet:
        return self.model_.close_up.network

    @property
    def context_(self) -> int:
        surroundings = self.model_.surroundings
        if surroundings is None or self.mpp_ is None:
            return self.model_.close_up.framing.context
        return round(wide_view_um(surroundings.network) / self.mpp_)

    def fit(
        self, X: Any, y: Any = None, *, domains: Any = None, monitor: Callable[[Self, float], None] | None = None
    ) -> Self:
        """Train on a nuclei table, its `nucleus` column, or crops.

        `domains` says which slide, scanner or tissue each row is from, with a column for each such kind. It may also
        be a column's name, or "image". The features then carry less of it: each domain is spread over the stains
        of all, and RP-DAC hides what is left from the close-up. Stain alone needs none of this.

        `monitor`, if given, is called after each of the first three quarters of the training with the encoder,
        which can already `transform`, and the progress. It may raise to stop the fit.
        """
        self._checked_fit(X, y, domains=domains, monitor=monitor)
        return self

    def search_space(self) -> dict[str, Any]:
        """What `EncoderSearch` varies."""
        from optuna.distributions import FloatDistribution

        return {
            "weights": list(dict.fromkeys(["pathology", "imagenet", self.weights])),
            "context": list(dict.fromkeys([True, False, self.context])),
            "lr": FloatDistribution(3e-4, 0.03, log=True),
            "weight_decay": FloatDistribution(1e-6, 1, log=True),
            "sdcl": [False, True],
            "inject_size": [False, True],
        }

    def _needs_size(self) -> bool:
        return bool(self.context)

    def _fit(self, nuclei: NucleiArray, y: Any, domains: Any = None, monitor: Any = None, **params: Any) -> None:
        budget, recipe = Budget(self.max_epochs, self.max_time), chosen("recipe", self.recipe, RECIPES)
        optimisation = self._optimisation(recipe)
        self._check_parameters()
        runtime, random, rehearsal = Runtime.on(self.device), generator(self.random_state), current_rehearsal()
        targets, codes = self._targets(y, len(nuclei)), encode_domains(domains, len(nuclei), "rows")
        with seeded(int(random.integers(2**63))):
            network, context = self._new_network(recipe), self._new_context()
            objective = self._objective(network, targets, recipe)
            learner = context.branch() if context is not None and context.learns else None
            if learner is not None:
                objective = side_by_side(objective, self._objective(learner, targets, recipe))

        used, seed = np.flatnonzero(targets >= 0), int(random.integers(2**63))
        sample = self._sample(nuclei[used], recipe, seed, rehearsal)
        lesson = self._lesson(sample, targets[used], codes[used], recipe)
        close_up = CloseUp(network, sample.windows.framing, self._descriptors(recipe))
        batches = sample.batches(close_up, recipe, lesson, random)
        if learner is not None:
            read = partial(PatchSample.read, sample.nuclei, learner.tissue.mpp, seed)
            patches = rehearsal.cut_once(sample.nuclei, ("patches", learner.tissue.mpp, seed), read)
            batches = paired(batches, patches.batches(lesson, random))

        epoch = len(sample) / lesson.batch_size
        steps = budget.steps(epoch, self._usual_steps, MOST_EPOCHS)
        is_rough = rehearsal.shortened(steps) < steps
        held = np.sort(random.permutation(len(sample))[: ROUGH_CALIBRATION_ROWS if is_rough else CALIBRATION_ROWS])
        # Calibrating costs about what training on a third as many views does; on twice as many, with the surroundings.
        reserve = len(held) / lesson.batch_size * (1 / 3 if learner is None else 2) / self._n_views
        schedule = Schedule(
            rehearsal.shortened(steps), budget.deadline, epoch=epoch, one_cycle=recipe.one_cycle, reserve=reserve
        )
        settle = partial(self._settle, close_up, context, sample, lesson.targets, runtime)

        def show_progress(progress: float) -> None:
            settle(held[::4])
            monitor(self, progress)

        self.history_, spread = train(
            objective.module,
            objective.criterion,
            batches,
            schedule,
            optimisation,
            runtime.fastest(),
            adaptation=_adaptation(close_up, sample, lesson, self.domain_weight, random),
            hooks=objective.hooks if monitor is None else [*objective.hooks, _EachQuarter(schedule, show_progress)],
            title=type(self).__name__,
        )
        final_epoch = min(len(sample) * rehearsal.growth, self.max_samples or np.inf) / lesson.batch_size
        final_steps = budget.steps(final_epoch, self._usual_steps, MOST_EPOCHS)
        # Where a callback stops it is its own length too, but only on the whole schedule.
        was_stopped = schedule.progress < 1 and not is_rough
        rehearsal.note(schedule.step_seconds, schedule.taken, schedule.taken if was_stopped else steps, final_steps)
        self.spread_ = spread if lesson.domains.size else None
        if settle(held) < COLLAPSED:
            warnings.warn(
                f"{type(self).__name__}'s encoding has collapsed: all nuclei get nearly the same features. "
                "Check that the images differ, or lower lr and weight_decay",
                stacklevel=4,
            )

    def _optimisation(self, recipe: Recipe) -> Optimisation:
        return Optimisation(
            self.lr,
            self.weight_decay,
            decoupled=recipe.one_cycle,
            lr_factors={"*.tissue.*": chosen("weights", self.weights, LR_FACTORS)},
            callbacks=self.callbacks,
            verbose=self.verbose,
        )

    def _check_parameters(self) -> None:
        check_scalar(self.batch_size, "batch_size", Integral, min_val=2)
        check_scalar(self.domain_weight, "domain_weight", Real, min_val=0)
        check_scalar(self.width, "width", Integral, min_val=1)
        check_scalar(self.context or 0, "context", (Integral, np.bool_), min_val=0, max_val=MAX_CONTEXT)
        if self.max_samples is not None:
            check_scalar(self.max_samples, "max_samples", Integral, min_val=2)

    def _new_network(self, recipe: Recipe) -> SResNet:
        return SResNet(
            self.depth,
            width=self.width,
            in_channels=recipe.channels,
            sdcl=bool(self.sdcl),
            inject_size=bool(self.inject_size),
            stride=recipe.stride,
        )

    def _new_context(self) -> Context | None:
        if not self.context or self.mpp_ is None:
            return None
        side = None if isinstance(self.context, bool | np.bool_) else self.context * self.mpp_
        return Context.starting_from(self.weights, side, self._reads_y)

    def _sample(self, nuclei: NucleiArray, recipe: Recipe, seed: int, rehearsal: Rehearsal) -> Sample:
        if len(nuclei) < 2:
            raise ValueError(f"X has 1 nucleus, but {type(self).__name__} needs at least 2 to train")
        settings = self.mpp_, self.max_samples, recipe.align, seed
        return rehearsal.cut_once(nuclei, ("windows", *settings), partial(draw_sample, nuclei, *settings))

    def _lesson(self, sample: Sample, targets: np.ndarray, domains: np.ndarray, recipe: Recipe) -> Lesson:
        return Lesson(
            min(self.batch_size, len(sample)),
            self._n_views,
            targets[sample.rows].astype(np.int64),
            varying(domains[sample.rows]),
            sample.lookalikes if self._pairs_lookalikes and recipe.lookalikes else None,
        )

    def _descriptors(self, recipe: Recipe) -> Descriptors | None:
        if recipe.descriptors and self._has_descriptors and self.inject_size:
            return Descriptors(with_size=True, with_colour=False)
        return None

    def _settle(
        self,
        close_up: CloseUp,
        context: Context | None,
        sample: Sample,
        targets: np.ndarray,
        runtime: Runtime,
        rows: np.ndarray,
    ) -> float:
        """Become able to `transform`, with the networks as they are now. Return the close-up's relative spread."""
        classes = targets if self._reads_y else None
        surroundings = None if context is None else context.surroundings(sample.nuclei, classes, len(rows), runtime)
        weight = 1 if context is None else context.close_up_weight
        self.model_, columns, spread = calibrate(close_up, sample.windows, rows, runtime, surroundings, weight)
        self.feature_names_out_ = np.array([f"{self._prefix}_{name}" for name in columns], object)
        return spread

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        chunks = self._model_to_run().encode(nuclei, self._tiles, self.device)
        return counted(chunks, len(nuclei), type(self).__name__, self.verbose)

    def _model_to_run(self) -> TrainedModel:
        """In a search, all trials whose tissue network stays as shipped share its encodings."""
        shared, surroundings = current_rehearsal().shared, self.model_.surroundings
        if shared is None or surroundings is None or learns(self.weights, self._reads_y):
            return self.model_
        runtime = Runtime.on(self.device, self.model_.precision)
        remembered: Any = Remembered(
            lambda nuclei: in_row_order(list(surroundings.encode(nuclei, runtime))),
            shared.encodings_of(surroundings, runtime.precision),
        )
        return replace(self.model_, surroundings=remembered)


def _adaptation(
    close_up: CloseUp, sample: Sample, lesson: Lesson, weight: float, random: np.random.Generator
) -> Adaptation:
    network = close_up.network
    return Adaptation(
        network,
        tapped=network,
        channels=network.out_features,
        domains=lesson.domains,
        show=lambda rows: close_up.inputs(render(sample.windows, rows)),
        batch_size=lesson.batch_size,
        weight=weight,
        random=random,
    )


class _EachQuarter(AfterUpdate):
    """Calls `act` with the progress after each of the first three quarters of a training."""

    def __init__(self, schedule: Schedule, act: Callable[[float], None]) -> None:
        self.schedule, self.act, self.due_ = schedule, act, [0.75, 0.5, 0.25]

    def on_update(self, net: Any) -> None:
        if self.due_ and self.due_[-1] <= self.schedule.progress < 1:
            self.act(self.due_.pop())
