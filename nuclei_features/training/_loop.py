"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import pandas as pd
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback

from .._progress import counting
from ._schedule import Schedule


class Objective(torch.nn.Module):
    """A network with what trains it. `forward` takes a batch's entries by name and gives the loss."""

    def after_step(self) -> None:
        """Whatever follows an update of the weights."""


class _Trainer(NeuralNet):
    """Takes ready-made batches, `accumulate` for each update, and the module's output as the loss."""

    def __init__(self, *args: Any, accumulate: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.accumulate = accumulate

    def train_step_single(self, batch: Any, **params: Any) -> dict[str, Any]:
        step = super().train_step_single
        return {"loss": sum(step((part, None), **params)["loss"].detach() for part in batch)}

    def get_dataset(self, X: Any, y: Any = None) -> Any:
        return X

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        return dataset

    def run_single_epoch(self, iterator: Any, training: bool, prefix: str, step_fn: Any, **params: Any) -> None:
        # skorch's own wants every entry of a batch to have one length, but there are several views a target.
        for batch in iterator or ():
            self.notify("on_batch_begin", training=training)
            self.notify("on_batch_end", training=training, **step_fn(batch, **params))

    def get_loss(self, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
        return y_pred / self.accumulate

    def get_default_callbacks(self) -> list[Any]:
        return []


class _Pace(Callback):
    """Sets each step's learning rate, checks its loss, and moves the schedule on."""

    def __init__(self, schedule: Schedule, on_step: Callable[[float], None]) -> None:
        self.schedule, self.on_step, self.count = schedule, on_step, 0

    def on_batch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        for group in net.optimizer_.param_groups:
            group["lr"] = net.lr * self.schedule.lr_factor
        self.count += 1
        if self.count <= 10:  # plain means at first, or a short training would keep batch norm's initial statistics
            for module in net.module_.modules():
                if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                    module.momentum = 1 / self.count

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        loss = kwargs["loss"].item()
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss became {loss} at a learning rate of {net.lr:g}; lower lr")
        net.module_.after_step()
        self.schedule.advance()
        self.on_step(loss)


def train(
    objective: Objective,
    batches: Iterator[dict[str, Any]],
    schedule: Schedule,
    *,
    lr: float,
    weight_decay: float,
    decoupled: bool = True,
    accumulate: int = 1,
    device: torch.device,
    title: str,
    verbose: bool,
    on_step: Callable[[], None] = lambda: None,
) -> pd.DataFrame:
    """Train with AdamW, or Adam unless `decoupled`, until the schedule ends. Return each step's loss and time."""
    started = time.monotonic()
    history: list[tuple[int, float, float]] = []

    def until_done() -> Iterator[Any]:
        while schedule.progress < 1:
            yield islice(batches, accumulate)

    with counting(100, title, verbose, "%", delay=0) as bar:

        def record(loss: float) -> None:
            history.append((len(history) + 1, time.monotonic() - started, loss))
            bar.set_postfix_str(f"loss {loss:.3g}", refresh=False)
            bar.update(int(100 * schedule.progress) - bar.n)
            on_step()

        trainer = _Trainer(
            objective.to(device, memory_format=torch.channels_last),  # type: ignore[call-overload]
            criterion=torch.nn.Identity,
            optimizer=torch.optim.AdamW if decoupled else torch.optim.Adam,
            optimizer__weight_decay=weight_decay,
            optimizer__fused=device.type in ("cpu", "cuda"),
            lr=lr,
            accumulate=accumulate,
            train_split=None,
            callbacks=[_Pace(schedule, record)],
            device=device,
        )
        # Not `fit`, which swallows Ctrl-C and so would pass off half a training as a whole one.
        with torch.enable_grad():
            trainer.initialize().fit_loop(until_done(), epochs=1)
    return pd.DataFrame(history, columns=["step", "seconds", "loss"])
