"""How far a training has come, and the learning rate there."""

import math
import statistics
import time
from collections import deque

WARM_UP = 0.1


class Schedule:
    """Progress from 0 to 1 in `steps` equal steps, or in longer ones if those would end after `deadline`.

    While the steps fit, the clock has no effect, so that a generous deadline changes no result.

    Parameters
    ----------
    steps : int
    deadline : float, optional
        A reading of `time.monotonic`.
    one_cycle : bool
        Warm up and then decay along a cosine; else keep the learning rate constant.
    reserve : float
        Time to leave before the deadline, as a number of steps.
    """

    def __init__(self, steps: int, deadline: float | None = None, one_cycle: bool = True, reserve: float = 0) -> None:
        self.steps, self.deadline, self.one_cycle, self.reserve = steps, deadline, one_cycle, reserve
        self._done = 0.0
        self._clock: float | None = None
        self._durations: deque[float] = deque(maxlen=25)

    @property
    def progress(self) -> float:
        return min(self._done / self.steps, 1.0)

    @property
    def lr_factor(self) -> float:
        at = min((self._done + 0.5) / self.steps, 1.0)
        if not self.one_cycle:
            return 1.0
        return at / WARM_UP if at < WARM_UP else (1 + math.cos(math.pi * (at - WARM_UP) / (1 - WARM_UP))) / 2

    def advance(self) -> None:
        """Count a step. The first is not timed: it may have compiled kernels."""
        now, stride = time.monotonic(), 1.0
        if self._clock is not None:
            self._durations.append(now - self._clock)
        self._clock = now
        if self.deadline is not None:
            affordable = (self.deadline - now) / statistics.median(self._durations or [1e-9]) - self.reserve
            stride = max(stride, (self.steps - self._done) / max(affordable, 1.0))
        self._done += stride
