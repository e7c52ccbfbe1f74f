"""The mitosis detector as an estimator."""

import math
import time
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._domains import encode_domains, varying
from .._fitting import check_training_parameters, undone_on_failure
from .._progress import counting
from .._random import generator
from .._saving import SaveMixin
from ..nn._device import on_cpu, resolve_device
from ..training import Adapted, Objective, Schedule, train
from ._curriculum import Curriculum, epoch_size
from ._holdout import held_out_images
from ._images import Image, as_images, points_for
from ._metric import best_threshold, score_points
from ._places import Case
from ._recipes import BOX, RECIPES
from ._scan import Scanner, patch_side, tiles_of
from ._training import Detection, new_network

AUTO_STEPS = 1500
MAX_AUTO_EPOCHS = 200


class MitosisDetector(SaveMixin, BaseEstimator):
    """Finds mitotic figures in H&E images and slides. The defaults suit a few hundred examples and a CPU.

    Parameters
    ----------
    mpp : float, optional
        µm per pixel of the images that state none.
    resolution : float, default=0.45
        The µm per pixel that the network works at. Every image is resampled to it.
    backbone : str or path, default="resnet18"
        "csp" is shaped as YOLOv5s's, and starts untrained. All else names ImageNet weights, as for
        `PretrainedEncoder`.
    gates : bool
        Gate the neck's concatenations.
    domain_weight : float
        How hard RP-DAC pushes the domains that `fit` is given out of the features; 0 turns it off.
    stain_augmentation : bool
        Vary the colours, and spread each domain over the stains of all.
    mirror : bool
        Merge four mirrored views when predicting.
    recipe : {"fast", "paper"}
        "paper" has the paper's large patches, wide neck and mirrored whole tiles, and mines no negatives.
    max_epochs : int or None
        An epoch shows each mitosis about once. None trains for a fixed number of steps, but at most 200 epochs.
    max_time : float or None
        Seconds for the whole `fit`. If the training would take longer, its schedule is compressed to fit.
    batch_size, accumulate : int
        Each update sums the gradients of `accumulate` batches.
    lr, weight_decay : float
    device : str
        "auto" takes CUDA when there is one.
    random_state : int or None
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    network_ : PointDetector, on the CPU
    threshold_ : float
        The probability above which a point is a mitosis.
    held_out_ : array of bool
        The images that chose the threshold, and were not trained on.
    validation_ : dict
        `score_points` of those images. It reads a little high, because they chose the threshold.
    spread_ : array
        For each kind of domain that varies, the variance of RP-DAC's prototypes: how much of it the features keep.
    history_ : DataFrame with the `step`, `seconds` and `loss` of each update
    """

    def __init__(
        self,
        *,
        mpp: float | None = None,
        resolution: float = 0.45,
        backbone: Any = "resnet18",
        gates: bool = True,
        domain_weight: float = 0.1,
        stain_augmentation: bool = True,
        mirror: bool = True,
        recipe: str = "fast",
        max_epochs: int | None = None,
        max_time: float | None = None,
        batch_size: int = 32,
        accumulate: int = 1,
        lr: float = 0.001,
        weight_decay: float = 0.05,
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
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        images: Any,
        points: Any,
        domains: Any = None,
        *,
        mpp: Any = None,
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
            µm per pixel, in place of what the images state.
        negatives : list of arrays of shape (n, 2), optional
            Known look-alikes in each image. More are mined in any case.
        held_out : list of bool, optional
            By default, whole values of the finest kind of domain that hold about 15% of the mitoses; or whole
            images, if fewer than four of those values have mitoses.
        """
        started = time.monotonic()
        check_training_parameters(self, RECIPES)
        check_scalar(self.accumulate, "accumulate", Integral, min_val=1)
        check_scalar(self.resolution, "resolution", Real, min_val=0.1, max_val=1)
        device, random = resolve_device(self.device), generator(self.random_state)
        opened = as_images(images, mpp, self.mpp, self.resolution)
        truth, others = points_for(points, len(opened), "points"), points_for(negatives, len(opened), "negatives")
        codes = encode_domains(domains, len(opened), "images")
        with undone_on_failure(self):
            self.recipe_, self.resolution_ = self.recipe, float(self.resolution)
            self.held_out_ = held = held_out_images(truth, codes, held_out, random)
            self.network_ = new_network(
                self.backbone, RECIPES[self.recipe], bool(self.gates), int(random.integers(2**63))
            )
            cases = [Case.of(*entry) for entry in zip(opened, truth, others, strict=True)]
            judges = [i for i, own in enumerate(truth) if own is not None and (held[i] or not held.any())]
            self._train(
                [case for case, is_held in zip(cases, held, strict=True) if not is_held],
                varying(codes[~held]),
                sum(math.prod(opened[i].shape) for i in judges),
                None if self.max_time is None else started + self.max_time,
                device,
                random,
            )
            known, found = [truth[i] for i in judges], self._detect([opened[i] for i in judges], 0)
            self.threshold_ = best_threshold(known, found)
            self.validation_ = score_points(known, found, threshold=self.threshold_).to_dict()
        return self

    def _train(
        self,
        cases: list[Case],
        domains: np.ndarray,
        held_pixels: int,
        deadline: float | None,
        device: torch.device,
        random: np.random.Generator,
    ) -> None:
        recipe, network, size = RECIPES[self.recipe], self.network_, self.batch_size * self.accumulate
        side = patch_side(recipe, self.resolution)
        epoch = epoch_size(cases, recipe, side) / size
        steps = math.ceil(epoch * self.max_epochs if self.max_epochs else min(AUTO_STEPS, epoch * MAX_AUTO_EPOCHS))
        adapts = bool(self.domain_weight and domains.size)
        curriculum = Curriculum(
            cases, domains, recipe, self.resolution, steps * size, self.stain_augmentation, adapts, random
        )
        # Predicting costs about what training on half as many pixels does, for each view of a whole tile.
        views = 4 if self.mirror and not recipe.second_look else 1
        schedule = Schedule(steps, deadline, reserve=views * held_pixels / (2 * size * side**2))
        objective: Objective = Detection(network, BOX / self.resolution)
        if adapts:
            plain = curriculum.plain_batches(max(self.batch_size // 2, 2))
            objective = Adapted(
                objective, network, network.neck, sum(network.channels), domains, plain, self.domain_weight, random
            )

        def mine(progress: float) -> None:
            curriculum.add_hard_negatives(self._scanner(device), schedule.taken / (progress * steps))

        self.history_ = train(
            objective,
            curriculum.batches(self.batch_size),
            schedule,
            lr=self.lr,
            weight_decay=self.weight_decay,
            accumulate=self.accumulate,
            device=device,
            title="MitosisDetector",
            verbose=self.verbose,
            moments=dict.fromkeys(recipe.mining, mine),
        )
        self.spread_ = objective.classifier.spread().cpu().numpy() if isinstance(objective, Adapted) else np.empty(0)
        on_cpu(network)

    def predict(self, images: Any, *, threshold: float | None = None, mpp: Any = None) -> list[pd.DataFrame]:
        """For each image, the `x`, `y` and `probability` of its mitoses, likeliest first.

        `threshold` replaces the fitted one; points below about 0.05 are never reported. Each table's `attrs` hold
        the image's `mpp`, the `tissue_mm2` that was searched and the fitted `threshold`.
        """
        check_is_fitted(self)
        cut = self.threshold_ if threshold is None else check_scalar(threshold, "threshold", Real, min_val=0, max_val=1)
        tables = self._detect(as_images(images, mpp, self.mpp, self.resolution_), cut)
        for table in tables:
            table.attrs["threshold"] = self.threshold_
        return tables

    def score(self, images: Any, points: Any, *, mpp: Any = None) -> float:
        """MIDOG's F1 at the fitted threshold. Images whose points are None are left out."""
        check_is_fitted(self)
        opened = as_images(images, mpp, self.mpp, self.resolution_)
        pairs = zip(opened, points_for(points, len(opened), "points"), strict=True)
        known = {image: image.check_inside(own, "points") for image, own in pairs if own is not None}
        return float(score_points(list(known.values()), self._detect(list(known), self.threshold_))["f1"])

    def _scanner(self, device: torch.device) -> Scanner:
        return Scanner(self.network_, device, RECIPES[self.recipe_], self.resolution_, bool(self.mirror))

    def _detect(self, images: list[Image], threshold: float) -> list[pd.DataFrame]:
        scanner = self._scanner(resolve_device(self.device))
        tables: list[pd.DataFrame] = []
        with counting(100, "detecting", self.verbose, "%") as bar:

            def counted(tiles: list[Any]) -> Any:
                for done, tile in enumerate(tiles, 1):
                    yield tile
                    bar.update(int(100 * (len(tables) + done / len(tiles)) / len(images)) - bar.n)

            for image in images:
                found, area = scanner.detect(image, counted(tiles_of(image.shape)))
                found = found[found[:, 2] >= threshold]
                table = pd.DataFrame(np.c_[image.to_own(found[:, :2]), found[:, 2]], columns=["x", "y", "probability"])
                table.attrs = {"mpp": image.mpp, "tissue_mm2": area * (image.mpp / image.scale / 1000) ** 2}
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
    settings |= {"batch_size": 8, "accumulate": 8, "lr": 0.002, "weight_decay": 0.01}
    return MitosisDetector(**settings | params)
