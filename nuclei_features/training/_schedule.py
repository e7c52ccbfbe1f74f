"""How long a training is, how far it has come, and the learning rate there."""

import math
import statistics
import time
from collections import deque
from numbers import Integral, Real

from sklearn.utils import check_scalar

WARM_UP = 0.1
MIN_STEPS = 10  # fewer would leave a network as good as untrained, so a deadline never cuts a training below this
GRACE = 3  # seconds by which those may overrun it


class Budget:
    """An estimator's `max_epochs` and `max_time`. The time runs from now."""

    def __init__(self, max_epochs: int | None, max_time: float | None) -> None:
        for name, value, kind in (("max_epochs", max_epochs, Integral), ("max_time", max_time, Real)):
            if value is not None:
                check_scalar(value, name, kind, min_val=0, include_boundaries="neither")
        self.max_epochs, self.deadline = max_epochs, time.monotonic() + (max_time or math.inf)

    def steps(self, epoch: float, usual_steps: int, most_epochs: int) -> int:
        """For epochs of so many steps. Without `max_epochs` it is `usual_steps`, but at most `most_epochs`."""
        return math.ceil(epoch * self.max_epochs if self.max_epochs else min(usual_steps, epoch * most_epochs))


class Schedule:
    """Progress from 0 to 1 in `steps` equal steps, or in longer ones if those would end after `deadline`.

    While the steps fit, the clock has no effect, so that a generous deadline changes no result.

    Parameters
    ----------
    steps : int
    deadline : float
        A reading of `time.monotonic`.
    epoch : float, optional
        The steps in an epoch. By default all are one.
    one_cycle : bool
        Warm up and then decay along a cosine; else keep the learning rate constant.
    reserve : float
        Time to leave before the deadline, as a number of steps.
    share : float
        How much of the time that is left at the start this training should take.
    """

    def __init__(
        self,
        steps: int,
        deadline: float = math.inf,
        *,
        epoch: float | None = None,
        one_cycle: bool = True,
        reserve: float = 0,
        share: float = 1,
    ) -> None:
        self.steps, self.deadline, self.epoch = steps, deadline, max(epoch or steps, 1)
        self.one_cycle, self.reserve, self.share = one_cycle, reserve, share
        self.taken, self._done = 0, 0.0
        self._durations: deque[float] = deque(maxlen=25)

    def start(self) -> None:
        """Call this when all has been read, before the first step."""
        self._started = self._clock = time.monotonic()
        if self._started >= self.deadline:
            raise ValueError(
                f"max_time ran out {self._started - self.deadline:.2g} s before the training could start, as reading "
                "the images cannot be cut short; raise max_time, or train on less"
            )
        self._end = self._started + self.share * (self.deadline - self._started)

    @property
    def progress(self) -> float:
        return min(self._done / self.steps, 1.0)

    @property
    def step_seconds(self) -> float:
        """What the last steps usually took; 0 before any has been timed."""
        return statistics.median(self._durations) if self._durations else 0.0

    @property
    def n_epochs(self) -> int:
        """The most that there will be."""
        return math.floor((self.steps - 1) / self.epoch) + 1

    @property
    def next_epoch_end(self) -> int:
        """How many steps will have been taken when the epoch ends that the next step belongs to."""
        return max(math.ceil((math.floor(self.taken / self.epoch) + 1) * self.epoch), self.taken + 1)

    @property
    def lr_factor(self) -> float:
        at = min((self._done + 0.5) / self.steps, 1.0)
        if not self.one_cycle:
            return 1.0
        return at / WARM_UP if at < WARM_UP else (1 + math.cos(math.pi * (at - WARM_UP) / (1 - WARM_UP))) / 2

    def advance(self) -> None:
        """Count a step. The first is not timed: it may have compiled kernels."""
        now, stride = time.monotonic(), 1.0
        if self.taken:
            self._durations.append(now - self._clock)
            self._check_time()
            affordable = (self._end - now) / max(self.step_seconds, 1e-9) - self.reserve
            stride = max(stride, (self.steps - self._done) / max(affordable, MIN_STEPS - self.taken, 1))
        self._clock, self.taken, self._done = now, self.taken + 1, self._done + stride

    def _check_time(self) -> None:
        needed, left = min(self.steps, MIN_STEPS) * min(self._durations), self.deadline - self._started
        if self.taken == 2 and needed > left + GRACE:
            raise ValueError(
                f"max_time left {left:.2g} s after reading the images, but even {min(self.steps, MIN_STEPS)} steps of "
                f"training take {needed:.2g} s; raise max_time, or lower batch_size"
            )
