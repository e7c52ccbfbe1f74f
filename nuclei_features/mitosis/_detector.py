"""The mitosis detector as an estimator."""

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._domains import encode_domains, varying
from .._fitting import chosen, undone_on_failure
from .._progress import counting
from .._random import generator
from .._saving import SaveMixin
from ..detection import Cascade
from ..images import Image, Region, as_images
from ..nn import PointDetector, Runtime
from ..table import match_rows
from ..training import Budget, Optimisation
from ._holdout import split
from ._metric import best_threshold, score_points
from ._places import Case
from ._recipes import RECIPES
from ._training import Trainer
from .points import points_for


class MitosisDetector(SaveMixin, BaseEstimator):
    """Finds mitotic figures in H&E images and slides. The defaults suit a few hundred examples and a CPU.

    Parameters
    ----------
    mpp : float, optional
        µm per pixel of the images that state none.
    resolution : float, default=0.4
        The µm per pixel that the network works at. Every image is resampled to it.
    backbone : str or path, default="mitosis"
        "mitosis" is the detector in the package, which has seen mitoses of several scanners and tumours; `fit` tunes
        it at a fifth of `lr`. "csp" is shaped as YOLOv5s's, and starts untrained. All else names a ResNet with
        ImageNet weights, as for `PretrainedEncoder`.
    gates : bool, default=False
        Gate the neck's concatenations, as the paper does. It did not help on our one data set.
    domain_weight : float, default=0.0
        How hard RP-DAC pushes the domains that `fit` is given out of the features. The paper has 1. It did not help
        across five scanners, so the default is 0, which turns it off.
    stain_augmentation : bool, default=True
        Vary the colours, and spread each domain over the stains of all.
    mirror : bool, default=True
        Merge four mirrored views when predicting.
    recipe : {"fast", "paper"}, default="fast"
        "paper" has the paper's large patches and wide neck, mines nothing, and runs every view over whole tiles.
    max_epochs : int or None
        An epoch shows each mitosis about once. None trains for a fixed number of steps, but at most 200 epochs.
    max_time : float or None
        Seconds for the whole `fit`. If the training would take longer, its schedule is compressed to fit.
        Reading the images and mining cannot be cut short; if they leave no time for 10 steps, it is an error.
    batch_size, accumulate : int, default=32 and 1
        Each update sums the gradients of `accumulate` batches.
    lr, weight_decay : float, default=0.001 and 0.05
    callbacks : list, optional
        skorch callbacks, such as ``EarlyStopping(monitor="train_loss")``.
    device : str, default="auto"
        "auto" takes CUDA when there is one.
    random_state : int or None
    verbose : bool, default=True
        Show progress bars.

    Attributes
    ----------
    network_ : PointDetector, on the CPU
    screen_ : PointDetector or None
        Of a detector that an earlier release fitted, the small network that proposes the candidates. Now `network_`
        does that too. Candidates have a probability of `screen_cut_` or more.
    threshold_ : float
        The probability above which a point is a mitosis.
    held_out_ : array of bool
        The images that chose the threshold, and were not trained on.
    validation_ : dict
        `score_points` of those images. It reads a little high, because they chose the threshold.
    spread_ : array
        For each kind of domain that varies, the variance of RP-DAC's prototypes: how much of it the features keep.
    history_ : DataFrame
        skorch's history, with a row for each update: its `step`, `seconds`, `loss` and `epoch`, and what the
        callbacks recorded.
    """

    _saved: ClassVar = {"cascade": "cascade_", "threshold": "threshold_"}
    _reported: ClassVar = {
        "history": "history_",
        "spread": "spread_",
        "held_out": "held_out_",
        "validation": "validation_",
    }
    _live: ClassVar = ("mpp", "mirror")

    cascade_: Cascade

    def __init__(
        self,
        *,
        mpp: float | None = None,
        resolution: float = 0.4,
        backbone: Any = "mitosis",
        gates: bool = False,
        domain_weight: float = 0.0,
        stain_augmentation: bool = True,
        mirror: bool = True,
        recipe: str = "fast",
        max_epochs: int | None = None,
        max_time: float | None = None,
        batch_size: int = 32,
        accumulate: int = 1,
        lr: float = 0.001,
        weight_decay: float = 0.05,
        callbacks: Sequence[Any] | None = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = True,
    ) -> None:
        self.mpp = mpp
        self.resolution = resolution
        self.backbone = backbone
        self.gates = gates
        self.domain_weight = domain_weight
        self.stain_augmentation = stain_augmentation
        self.mirror = mirror
        self.recipe = recipe
        self.max_epochs = max_epochs
        self.max_time = max_time
        self.batch_size = batch_size
        self.accumulate = accumulate
        self.lr = lr
        self.weight_decay = weight_decay
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def network_(self) -> PointDetector:
        return self.cascade_.judge.network

    @property
    def screen_(self) -> PointDetector | None:
        screen = self.cascade_.screen
        return None if screen is None or screen.scanner is None else screen.scanner.network

    @property
    def screen_cut_(self) -> float:
        return 0.0 if self.cascade_.screen is None else self.cascade_.screen.cut

    def fit(
        self,
        images: Any,
        points: Any,
        domains: Any = None,
        *,
        mpp: Any = None,
        override_mpp: bool = False,
        negatives: Any = None,
        held_out: Any = None,
    ) -> Self:
        """Train, and choose the threshold on held-out images.

        Parameters
        ----------
        images : list of arrays or paths
        points : list of arrays of shape (n, 2)
            x, y of every mitosis of each image; empty if it has none, and None if it was not annotated.
        domains : array-like of shape (n_images,) or (n_images, n_kinds), optional
            Each image's slide, scanner, tissue and so on.
        mpp : float or list of float, optional
            µm per pixel of the images that state none; by default the detector's own `mpp`.
        override_mpp : bool, default=False
            Use `mpp` in place of what the images state. Without it, an `mpp` that all contradict is an error.
        negatives : list of arrays of shape (n, 2), optional
            Known look-alikes in each annotated image. More are mined in any case.
        held_out : list of bool, optional
            By default, whole values of the finest kind of domain that hold about 15% of the mitoses; or whole
            images, if fewer than four of those values have mitoses; or a strip, if only one image has.
        """
        trainer = self._trainer()
        opened = self._open(images, self.mpp if mpp is None else mpp, override_mpp)
        truth = points_for(match_rows(images, points, "points"), len(opened), "points")
        others = points_for(match_rows(images, negatives, "negatives"), len(opened), "negatives")
        codes = encode_domains(match_rows(images, domains, "domains"), len(opened), "images")
        held_out = match_rows(images, held_out, "held_out")
        cases = [Case.checked(*entry) for entry in zip(opened, truth, others, strict=True)]
        with undone_on_failure(self):
            self.held_out_, cases, judges = split(cases, codes, held_out, trainer.random)
            self.cascade_, (self.history_, self.spread_) = trainer.train(cases, varying(codes[~self.held_out_]), judges)
            known, found = [case.known for case in judges], self._detect([case.image for case in judges], 0)
            self.threshold_ = best_threshold(known, found, trainer.recipe.f1_slack)
            self.validation_ = score_points(known, found, threshold=self.threshold_).to_dict()
        return self

    def _open(self, images: Any, mpp: Any, override_mpp: bool) -> list[Image]:
        given = self.mpp if override_mpp and mpp is None else match_rows(images, mpp, "mpp")
        return as_images(images, given, self.mpp, override_mpp=override_mpp)

    def _trainer(self) -> Trainer:
        """From the parameters, which it checks."""
        return Trainer(
            recipe=chosen("recipe", self.recipe, RECIPES),
            resolution=float(check_scalar(self.resolution, "resolution", Real, min_val=0.1, max_val=1)),
            backbone=self.backbone,
            gates=self.gates,
            domain_weight=check_scalar(self.domain_weight, "domain_weight", Real, min_val=0),
            stain_augmentation=self.stain_augmentation,
            batch_size=check_scalar(self.batch_size, "batch_size", Integral, min_val=2),
            optimisation=Optimisation(
                self.lr, self.weight_decay, accumulate=self.accumulate, callbacks=self.callbacks, verbose=self.verbose
            ),
            budget=Budget(self.max_epochs, self.max_time),
            runtime=Runtime.on(self.device),
            random=generator(self.random_state),
        )

    def predict(
        self, images: Any, *, threshold: float | None = None, mpp: Any = None, override_mpp: bool = False
    ) -> list[pd.DataFrame]:
        """For each image, the `x`, `y` and `probability` of its mitoses, likeliest first.

        `threshold` replaces the fitted one; what the first scan passes over is never reported. `mpp` and `override_mpp`
        are as for `fit`. Each table's `attrs` hold the image's `mpp`, the `tissue_mm2` that was searched, the fitted
        `threshold`, and the `corner` of a slide's bounds, from which QuPath counts.
        """
        check_is_fitted(self)
        cut = self.threshold_ if threshold is None else check_scalar(threshold, "threshold", Real, min_val=0, max_val=1)
        tables = self._detect(self._open(images, mpp, override_mpp), cut)
        for table in tables:
            table.attrs["threshold"] = self.threshold_
        return tables

    def score(self, images: Any, points: Any, *, mpp: Any = None, override_mpp: bool = False) -> float:
        """MIDOG's F1 at the fitted threshold. Images whose points are None are left out."""
        check_is_fitted(self)
        opened = self._open(images, mpp, override_mpp)
        pairs = zip(opened, points_for(match_rows(images, points, "points"), len(opened), "points"), strict=True)
        known = {image: image.check_inside(own, "points") for image, own in pairs if own is not None}
        return float(score_points(list(known.values()), self._detect(list(known), self.threshold_))["f1"])

    def _detect(self, images: list[Image], threshold: float) -> list[pd.DataFrame]:
        cascade, n_views = self.cascade_, 4 if self.mirror else 1
        tables: list[pd.DataFrame] = []
        with counting(100, "detecting", self.verbose, "%") as bar:

            def counted(tiles: list[Region]) -> Iterator[Region]:
                for done, tile in enumerate(tiles, 1):
                    yield tile
                    bar.update(int(100 * (len(tables) + done / len(tiles)) / len(images)) - bar.n)

            for image in images:
                found, area = cascade.detect(image, counted(cascade.tiles(image)), n_views, self.device)
                table = pd.DataFrame(found[found[:, 2] >= threshold], columns=["x", "y", "probability"])
                table.attrs = {"mpp": image.mpp, "tissue_mm2": area, "corner": image.corner}
                tables.append(table)
        return tables

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags


def paper_detector(**params: Any) -> MitosisDetector:
    """The detector of Annuscheit and Krumnow, unfitted; `params` replace its settings.

    Its backbone starts untrained, because the paper's COCO weights are under the GPL. It is sized for a GPU.
    """
    settings: dict[str, Any] = {"recipe": "paper", "backbone": "csp", "resolution": 0.226, "max_epochs": 800}
    settings |= {
        "batch_size": 8,
        "accumulate": 8,
        "lr": 0.002,
        "weight_decay": 0.01,
        "gates": True,
        "domain_weight": 1.0,
    }
    return MitosisDetector(**settings | params)
