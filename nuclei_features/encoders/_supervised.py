"""The supervised encoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags
from torch import nn

from .._labels import encode_labels
from ..nn import Headed
from ._objective import Branch, Objective
from ._recipes import Recipe
from ._trained import TrainedEncoder


class SupervisedEncoder(TrainedEncoder):
    """Learns to classify `y`, skipping the rows where it is missing.

    The output is the close-up's encoding, which its classifier reads, followed by that of the surroundings.

    Parameters
    ----------
    sdcl : bool, default=False
        Make the first convolution scale-dependent.
    inject_size : bool, default=True
        Give the network each nucleus's height and width.
    context : bool or int, default=True
        Also see the surroundings, through a `TissueNetwork`. Its wide view is 48 µm across, or give that side in
        pixels, at most 512.
    weights : {"pathology", "imagenet", None}, default="pathology"
        Where that network starts: from nothing, from ImageNet's ResNet-18, which is downloaded, or as the tissue
        network in the package. It goes on learning from the labels.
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
        By default it trains for 1,200 steps, whatever the amount of data, but for at most 40 epochs.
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

    _prefix = "supervised"
    _reads_y = True
    _n_views = 1
    _usual_steps = 1200
    _has_descriptors = False

    def __init__(
        self,
        *,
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

    def _targets(self, y: Any, n_rows: int) -> np.ndarray:
        return encode_labels(y, n_rows, type(self).__name__)[0]

    def _objective(self, network: Branch, targets: np.ndarray, recipe: Recipe) -> Objective:
        head = nn.Linear(network.out_features, int(targets.max()) + 1)
        return Objective(Headed(network, head), nn.CrossEntropyLoss(label_smoothing=recipe.label_smoothing))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
