"""How a search's `timeout` is shared out. The refit comes first, and what one stage leaves goes to the next."""

import math
import time

from ._trials import Cost

# Shares of the timeout.
GIVEN = 0.3  # at most, for the encoders as given
GIVEN_ALONE = 0.55  # likewise, if no setting will be drawn
DRAWS = 0.25  # the first rung gets this much before any time is kept for confirming its best
ONE_DRAW = 0.04  # at most, for one fit on the first rung
COMBINATIONS = 0.08
REFIT = 0.45  # at most, is kept back
MARGIN = 0.01

FITTING = 0.75  # the share of a fold's time that its fit may take; the rest is for scoring
SHORTEST = 0.1  # seconds for a fit


class Timetable:
    """The time runs from now. Without a timeout, every allowance is infinite."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout, self._started = timeout or math.inf, time.monotonic()

    def share(self, share: float) -> float:
        """Seconds to keep back; none if there is no end."""
        return share * self._timeout if math.isfinite(self._timeout) else 0

    def left(self) -> float:
        return self._timeout - self.share(MARGIN) - (time.monotonic() - self._started)

    def spare(self, best: Cost | None) -> float:
        """What is left, but for the refit of the best encoder so far."""
        return self.left() - (0 if best is None else self.refit(best))

    def refit(self, cost: Cost) -> float:
        return min(cost.refit, REFIT * self._timeout)

    def for_a_draw(self) -> float:
        return max(ONE_DRAW * self._timeout, SHORTEST)

    def for_a_given_fit(self, n_encoders: int, n_folds: int, will_draw: bool) -> float:
        """For each fold of the next of so many given encoders that train."""
        allowed = (GIVEN if will_draw else GIVEN_ALONE) * self._timeout - (time.monotonic() - self._started)
        return max(FITTING * allowed / n_encoders / n_folds, SHORTEST)

    def for_a_final_fit(self, cost: Cost, best: Cost | None, n_folds: int, kept: float) -> float:
        """For each fold of a finalist, so that either it or the best so far can still be refitted."""
        scoring = n_folds * cost.scoring + kept
        return min((self.spare(best) - scoring) / n_folds, (self.left() - scoring) / (n_folds + 1))
