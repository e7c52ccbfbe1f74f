"""Training a module along a schedule."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from skorch.callbacks import Callback, LRScheduler
from torch import nn
from torch.utils.data import IterableDataset

from .._progress import counting
from .._threads import n_threads
from ..nn import Runtime, on_cpu
from ._adaptation import Adaptation, adapted
from ._ahead import DrawnAhead
from ._net import AfterUpdate, Batch, Net, Optimisation, history_table, make_net
from ._schedule import Schedule

PLAIN_MEANS = 10  # updates for which batch norm keeps plain means, or a short training would keep its initial ones


class Trained(NamedTuple):
    history: pd.DataFrame
    spread: np.ndarray  # of RP-DAC's prototypes, for each kind of domain; empty without it


def train(
    module: nn.Module,
    criterion: nn.Module,
    batches: Iterator[Batch],
    schedule: Schedule,
    optimisation: Optimisation,
    runtime: Runtime,
    *,
    adaptation: Adaptation | None = None,
    hooks: Sequence[Callback] = (),
    title: str = "training",
) -> Trained:
    """Lower ``criterion(module(**inputs), targets)`` until the schedule ends or a callback stops it.

    The module ends on the CPU, in evaluation mode. `hooks` are the callbacks that belong to this training.
    """
    schedule.start()
    rpdac = None
    if adaptation is not None and adaptation.is_active:
        module, criterion, rpdac = adapted(module, criterion, adaptation)
    with (
        counting(100, title, optimisation.verbose, "%", delay=0) as bar,
        torch.enable_grad(),
        ThreadPoolExecutor(1) as executor,
    ):
        ahead = DrawnAhead(batches, executor if _has_cores_to_spare(runtime) else None)
        own = [ahead, _Pace(schedule, bar), *([] if rpdac is None else [rpdac]), *hooks]
        net = make_net(module, criterion, optimisation, runtime, own).set_params(max_epochs=schedule.n_epochs)
        _run(net.initialize(), _Epochs(ahead, schedule, optimisation.accumulate), schedule)
    on_cpu(module)
    spread = np.empty(0) if rpdac is None else rpdac.classifier.spread().numpy()
    return Trained(history_table(net.history, optimisation.accumulate), spread)


def _has_cores_to_spare(runtime: Runtime) -> bool:
    """Drawing uses as many threads as the network. Where they would have to share cores, a step takes longer."""
    return not runtime.is_cpu or n_threads(-1) >= 2 * torch.get_num_threads()


class _Epochs(IterableDataset):
    """Each pass gives the batches of the schedule's next epoch."""

    def __init__(self, batches: DrawnAhead, schedule: Schedule, accumulate: int) -> None:
        self.batches, self.schedule, self.accumulate = batches, schedule, accumulate

    def __len__(self) -> int:
        return math.ceil(self.schedule.epoch) * self.accumulate

    def __iter__(self) -> Iterator[Batch]:
        end = self.schedule.next_epoch_end
        while self.schedule.taken < end and self.schedule.progress < 1:
            for _ in range(self.accumulate):
                yield self.batches.take()


def _run(net: Net, epochs: _Epochs, schedule: Schedule) -> None:
    """As `partial_fit`, which would swallow Ctrl-C and so pass off half a training as a whole one.

    A callback such as `EarlyStopping` ends a training with the same exception, at the end of an epoch.
    """
    net.notify("on_train_begin", X=epochs, y=None)
    with _noting_ctrl_c() as pressed:
        try:
            while schedule.progress < 1:
                net.fit_loop(epochs, epochs=1)
        except KeyboardInterrupt:
            if pressed.is_set() or "train_batch_count" not in net.history[-1]:
                raise
    net.notify("on_train_end", X=epochs, y=None)


@contextmanager
def _noting_ctrl_c() -> Iterator[threading.Event]:
    pressed, handler = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield pressed  # no signal raises anything here
        return

    def note(*arguments: Any) -> None:
        pressed.set()
        handler(*arguments)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)


class _Pace(AfterUpdate):
    """Sets each update's learning rate, checks its loss, and moves the schedule and the progress bar on."""

    def __init__(self, schedule: Schedule, bar: Any) -> None:
        self.schedule, self.bar = schedule, bar

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.started_, self.rates_ = time.monotonic(), [group["lr"] for group in net.optimizer_.param_groups]
        self.sets_lr_ = not any(isinstance(callback, LRScheduler) for _, callback in net.callbacks_)
        self.norms_ = [part for part in net.module_.modules() if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d)]

    def on_batch_begin(self, net: Net, **kwargs: Any) -> None:
        if self.sets_lr_:
            for group, rate in zip(net.optimizer_.param_groups, self.rates_, strict=True):
                group["lr"] = rate * self.schedule.lr_factor
        if self.schedule.taken < PLAIN_MEANS:
            for norm in self.norms_:
                norm.momentum = 1 / (self.schedule.taken + 1)

    def on_update(self, net: Net) -> None:
        loss = sum(batch["train_loss"] for batch in net.history[-1]["batches"][-net.accumulate :]) / net.accumulate
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss became {loss} at a learning rate of {net.lr:g}; lower lr")
        self.schedule.advance()
        net.history.record_batch("seconds", time.monotonic() - self.started_)
        self.bar.set_postfix_str(f"loss {loss:.3g}", refresh=False)
        self.bar.update(int(100 * self.schedule.progress) - self.bar.n)
