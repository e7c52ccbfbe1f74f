"""skorch's `NeuralNet`, as we set it up, and its history as a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_scalar
from skorch import NeuralNet
from skorch.callbacks import Callback
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from ..nn import Runtime

# A module's arguments by name, which have one length, and what its criterion compares the output with.
Batch = tuple[dict[str, Tensor], Any]


@dataclass(frozen=True)
class Optimisation:
    """How the weights are updated, and who watches.

    Attributes
    ----------
    lr, weight_decay : float
    decoupled : bool
        AdamW rather than Adam.
    accumulate : int
        Each update takes the mean gradient of so many batches.
    callbacks : list, optional
        The user's, as skorch takes them.
    verbose : bool
    lr_factors : mapping
        From a pattern of the module's parameter names, such as ``"*backbone.*"``, to their factor on `lr`.
    """

    lr: float
    weight_decay: float
    decoupled: bool = True
    accumulate: int = 1
    callbacks: Sequence[Any] | None = None
    verbose: bool = False
    lr_factors: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_scalar(self.lr, "lr", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.weight_decay, "weight_decay", Real, min_val=0)
        check_scalar(self.accumulate, "accumulate", Integral, min_val=1)
        if not isinstance(self.callbacks, list | tuple | None):
            raise TypeError(f"callbacks is {self.callbacks!r}, but must be a list of skorch callbacks, or None")
        for entry in self.callbacks or ():
            callback = entry[1] if isinstance(entry, list | tuple) else entry
            if (watched := getattr(callback, "monitor", None)) in ("valid_loss", "valid_loss_best"):
                raise ValueError(
                    f"{type(callback).__name__} in callbacks watches {watched!r}, but all rows are trained on; "
                    f"give it monitor={watched.replace('valid', 'train')!r}"
                )


class Net(NeuralNet):
    """Runs its module through a `Runtime`, and updates the weights after every `accumulate` batches."""

    def __init__(self, *args: Any, runtime: Runtime, accumulate: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.runtime, self.accumulate = runtime, accumulate

    def infer(self, x: dict[str, Tensor], **fit_params: Any) -> Any:
        with self.runtime.autocast():
            output = super().infer({name: self.runtime.put(tensor) for name, tensor in x.items()}, **fit_params)
        return _widened(output)

    def batch_ends_update(self) -> bool:
        return len(self.history[-1]["batches"]) % self.accumulate == 0

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        if self.accumulate == 1:
            return super().train_step(batch, **fit_params)
        step = self.train_step_single(batch, **fit_params)
        if self.batch_ends_update():
            for _, weight in self.get_all_learnable_params():
                if weight.grad is not None:
                    weight.grad /= self.accumulate
            weights = TeeGenerator(self.get_all_learnable_params())
            self.notify("on_grad_computed", named_parameters=weights, batch=batch, training=True)
            self.optimizer_.step()
            self.optimizer_.zero_grad()
        return step


def _widened(output: Any) -> Any:
    """A module's output in float32, so that a loss is exact whatever precision the network ran in."""
    if type(output) is tuple:
        return tuple(map(_widened, output))
    return output.float() if isinstance(output, Tensor) and output.dtype == torch.bfloat16 else output


class AfterUpdate(Callback):
    """A callback of ours that acts after each update of the weights."""

    def on_update(self, net: Net) -> None:
        raise NotImplementedError

    def on_batch_end(self, net: Net, **kwargs: Any) -> None:
        if net.batch_ends_update():
            self.on_update(net)

    def __reduce__(self) -> tuple[Any, ...]:
        return Callback, ()  # a `Checkpoint` may pickle the net, but these hold the running fit


def make_net(
    module: nn.Module, criterion: nn.Module, optimisation: Optimisation, runtime: Runtime, callbacks: list[Any]
) -> Net:
    """A net for a dataset whose items are whole batches. Our `callbacks` come before the user's."""
    groups = [(pattern, {"lr": factor * optimisation.lr}) for pattern, factor in optimisation.lr_factors.items()]
    return Net(
        runtime.place(module),
        criterion=criterion,
        optimizer=torch.optim.AdamW if optimisation.decoupled else torch.optim.Adam,
        optimizer__weight_decay=optimisation.weight_decay,
        optimizer__fused=runtime.fuses_optimizers,
        optimizer__param_groups=groups,
        lr=optimisation.lr,
        batch_size=1,
        iterator_train__collate_fn=itemgetter(0),
        iterator_train__generator=torch.Generator(),  # or each epoch would draw from the global one
        train_split=None,
        callbacks=[*callbacks, *(optimisation.callbacks or ())],
        callbacks__print_log=None,
        verbose=int(optimisation.verbose),
        device=runtime.device,
        runtime=runtime,
        accumulate=optimisation.accumulate,
    )


def history_table(history: list[dict[str, Any]], accumulate: int) -> pd.DataFrame:
    """A row for each update in skorch's history, with all that was recorded of it and of its epoch."""
    table = pd.DataFrame(_updates(history, accumulate))
    table.insert(0, "step", np.arange(1, len(table) + 1))
    return table.drop(columns=["train_batch_size", "train_batch_count"])


def _updates(history: list[dict[str, Any]], accumulate: int) -> Iterator[dict[str, Any]]:
    for epoch in history:
        for start in range(0, len(epoch["batches"]), accumulate):
            batches = epoch["batches"][start : start + accumulate]
            loss = sum(batch["train_loss"] for batch in batches) / accumulate
            recorded = {"seconds": None, "loss": loss} | batches[-1] | epoch
            yield {name: value for name, value in recorded.items() if np.isscalar(value)}
