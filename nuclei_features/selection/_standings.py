"""What the trials of a study say so far. All of it is read from the study, so a resumed search knows as much."""

from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from ._trials import FIRST, Cost


def is_finished(trial: FrozenTrial) -> bool:
    """A trial that was killed or interrupted is not: it says nothing of its settings."""
    return trial.state in (TrialState.COMPLETE, TrialState.PRUNED) or "error" in trial.user_attrs


def cost_of(trial: FrozenTrial) -> Cost:
    return Cost(**trial.user_attrs["cost"])


def first_score(trial: FrozenTrial) -> float | None:
    """On the first rung that it was scored at."""
    return trial.intermediate_values[min(trial.intermediate_values)] if trial.intermediate_values else None


class Standings:
    """A study's trials at one moment, seen by a fit whose own trials begin with the number `first`.

    A trial is of an encoder as given, of a setting that was drawn for it, or of a combination around it.
    """

    def __init__(self, study: optuna.Study, first: int) -> None:
        self.trials, self._first = study.get_trials(deepcopy=False), first

    def counted(self) -> list[FrozenTrial]:
        """The trials that count towards `n_trials`.

        An unfinished one from before this fit may have been killed. An earlier failure may have had a passing cause,
        such as a missing file, so it stands only if it was a drawn setting of an encoder that has worked.
        """
        working = {trial.user_attrs["encoder"] for trial in self.trials if trial.state == TrialState.COMPLETE}

        def counts(trial: FrozenTrial) -> bool:
            if trial.number >= self._first:
                return True
            if "error" in trial.user_attrs:
                return trial.user_attrs["encoder"] in working and trial.user_attrs["kind"] != "given"
            return is_finished(trial)

        return list(filter(counts, self.trials))

    def of(self, kind: str, name: str | None = None) -> list[FrozenTrial]:
        """The counted trials of one kind: "given", "setting" or "combination"."""
        return [trial for trial in self.counted() if _is(trial, (kind,), None if name is None else [name])]

    def best(self, *kinds: str, among: list[str] | None = None) -> FrozenTrial | None:
        """Of any kind, unless some are named. A drawn trial is complete only if it has held up."""
        complete = [trial for trial in self.trials if trial.state == TrialState.COMPLETE and _is(trial, kinds, among)]
        return max(complete, key=lambda trial: trial.values[0], default=None)

    def leader(self, among: list[str] | None = None) -> FrozenTrial | None:
        """The best that is no combination."""
        return self.best("given", "setting", among=among)

    def best_cost(self) -> Cost | None:
        return None if (best := self.best()) is None else cost_of(best)

    def promise(self, trial: FrozenTrial) -> float:
        """A drawn setting's full score, if it gained as much from here on as its encoder did as given."""
        given, score = self.best("given", among=[trial.user_attrs["encoder"]]), trial.intermediate_values[FIRST.step]
        return score if given is None else score + given.values[0] - given.intermediate_values[FIRST.step]

    def abandoned(self, name: str) -> list[dict[str, Any]]:
        """The parameters of settings that passed the first rung in an earlier fit, which then ended without them."""
        tried = [trial.params for trial in self.of("setting", name)]
        return [
            trial.params
            for trial in self.trials[: self._first]
            if _is(trial, ("setting",), [name]) and trial.intermediate_values and trial.params not in tried
        ]


def _is(trial: FrozenTrial, kinds: tuple[str, ...], names: list[str] | None) -> bool:
    """A trial that another process has only just begun is of no kind yet."""
    is_of_kind = "kind" in trial.user_attrs and (not kinds or trial.user_attrs["kind"] in kinds)
    return is_of_kind and (names is None or trial.user_attrs["encoder"] in names)
