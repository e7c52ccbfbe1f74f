"""The Barlow Twins encoder."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from torch import Tensor

from ..nn import BarlowTwinsLoss, Headed, projector
from ._objective import Branch, Objective
from ._recipes import Recipe
from ._trained import TrainedEncoder


class BTEncoder(TrainedEncoder):
    """Learns without labels, by making two views of a nucleus agree while the features stay uncorrelated.

    Half of the time, the second view is of a nearby nucleus that looks alike. The output is the close-up's
    encoding and the logarithms of the nucleus's breadth and length, followed by the encoding of its surroundings.
    ``recipe="paper"`` has neither look-alikes nor those two columns.

    Parameters
    ----------
    lambda_ : float, default=0.03
        The weight of the correlations between different features.
    sdcl : bool, default=False
        Make the first convolution scale-dependent.
    inject_size : bool, default=True
        Give the network each nucleus's height and width.
    context : bool or int, default=True
        Also see the surroundings, through a `TissueNetwork`. Its wide view is 48 µm across, or give that side in
        pixels, at most 512.
    weights : {"pathology", "imagenet", None}, default="pathology"
        Where that network starts: from nothing, from ImageNet's ResNet-18, which is downloaded, or as the tissue
        network in the package. That one stays as it is; the others are trained too, which takes longer.
    depth : int or three ints, default=1
        Residual blocks in each stage; the paper has (3, 4, 3).
    width : int, default=16
        Channels of the first stage; the paper has 32.
    domain_weight : float, default=10.0
        How hard RP-DAC pushes the `domains` that `fit` is given out of the encoding; 0 turns it off.
    recipe : {"fast", "paper"}, default="fast"
        "paper" has the paper's RGB samples, augmentations, full-resolution stem and plain Adam.
    mpp : float, optional
        µm per pixel of the crops and images that state none.
    max_epochs : int, optional
        By default it trains for 350 steps, whatever the amount of data, but for at most 40 epochs.
    max_samples : int or None, default=20000
        The most nuclei to train on. Each may take 20 kB, so fewer are drawn if they are very large.
    max_time : float, optional
        Seconds for the whole `fit`. If the training would take longer, its schedule is compressed to fit, though
        never below 10 steps. If reading the nuclei leaves no time for those, it is an error.
    batch_size : int, default=128
    lr : float, default=0.004
    weight_decay : float, default=0.05
    callbacks : list, optional
        skorch callbacks, such as ``EarlyStopping(monitor="train_loss")``.
    device : str, default="auto"
        "auto" takes CUDA when there is one.
    random_state : int, optional
    verbose : bool, default=True
        Show progress bars.

    Attributes
    ----------
    network_ : SResNet
        The close-up's, on the CPU.
    history_ : DataFrame
        skorch's history, with a row for each update: its `step`, `seconds`, `loss` and `epoch`, and what the
        callbacks recorded.
    context_ : int
        The side of the wide view in pixels, or 0.
    spread_ : array or None
        For each kind of domain that varies, the variance of RP-DAC's prototypes. None without domains.
    mpp_ : float or None
        The pixel size at which the close-up sees nuclei.
    estimated_mpp_ : float or None
        What images that state no size are taken to have, if it was fitted on such with `context`.
    """

    _prefix = "bt"
    _pairs_lookalikes = True

    def __init__(
        self,
        *,
        lambda_: float = 0.03,
        sdcl: bool = False,
        inject_size: bool = True,
        context: bool | int = True,
        weights: str | None = "pathology",
        depth: int | tuple[int, int, int] = 1,
        width: int = 16,
        domain_weight: float = 10.0,
        recipe: str = "fast",
        mpp: float | None = None,
        max_epochs: int | None = None,
        max_samples: int | None = 20_000,
        max_time: float | None = None,
        batch_size: int = 128,
        lr: float = 0.004,
        weight_decay: float = 0.05,
        callbacks: Sequence[Any] | None = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = True,
    ) -> None:
        super().__init__(
            sdcl=sdcl,
            inject_size=inject_size,
            context=context,
            weights=weights,
            depth=depth,
            width=width,
            domain_weight=domain_weight,
            recipe=recipe,
            mpp=mpp,
            max_epochs=max_epochs,
            max_samples=max_samples,
            max_time=max_time,
            batch_size=batch_size,
            lr=lr,
            weight_decay=weight_decay,
            callbacks=callbacks,
            device=device,
            random_state=random_state,
            verbose=verbose,
        )
        self.lambda_ = lambda_

    def search_space(self) -> dict[str, Any]:
        from optuna.distributions import FloatDistribution

        return super().search_space() | {"lambda_": FloatDistribution(1 / 1280, 1 / 12.8, log=True)}

    def _objective(self, network: Branch, targets: np.ndarray, recipe: Recipe) -> Objective:
        check_scalar(self.lambda_, "lambda_", Real, min_val=0)
        head = projector(network.out_features, recipe.projector_width, 64)
        return Objective(Headed(network, head), _OfTwoViews(self.lambda_))


class _OfTwoViews(BarlowTwinsLoss):
    def forward(self, projections: Tensor, targets: Tensor) -> Tensor:
        return super().forward(*projections.chunk(2))
