"""The course of a search: the encoders as given, and then rounds of drawn settings, finals and combinations.

In a round, each drawn setting is trained briefly, and Optuna's successive halving prunes most. The best few wait until
the round's draws are over, so that the time for full trainings goes to the best and not to the first.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from ._candidates import COMBINED, Candidates, Space, effective
from ._settings import set_everywhere, values_of
from ._spaces import ask, chosen, proposals
from ._standings import Standings, cost_of, first_score, is_finished
from ._timetable import COMBINATIONS, DRAWS, SHORTEST, Timetable
from ._trials import FIRST, FULL, REDUCTION, SECOND, Rung, Validator, holds_up, standard_error

ROUND_DRAWS = 40
ROUND_COMBINATIONS = 20
FINALISTS = 3
GIVE_UP = 5  # an encoder is left alone once so many settings have failed, and none has worked
FAIR = 0.7  # a final is worth its time only if it gets this share of what it needs, or of what its rival had


@dataclass
class Rounds:
    """Runs trials until there are `n_trials` or the time is up.

    With `is_counted`, the user asked for that number: a small space is then drawn from again, and the encoders take
    turns by trials and not by seconds, which keeps a seeded search repeatable.
    """

    study: optuna.Study
    candidates: Candidates
    validator: Validator
    timetable: Timetable
    n_trials: float
    is_counted: bool
    seed: int
    bar: Any
    errors: list[Exception] = field(default_factory=list, init=False)
    _waiting: list[optuna.Trial] = field(default_factory=list, init=False)
    _draw_seconds: dict[str, list[float]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self._first, self._n_folds = len(self.study.get_trials(deepcopy=False)), len(self.validator.splits)

    def run(self) -> None:
        self._show_progress()
        for name in self.candidates.encoders:
            if self._trials_left() > 0 and not self._now().of("given", name):
                self._try_as_given(name)
        while True:
            left = self._trials_left()
            for_combinations = int(min(left / 3, self._combinations_left()))
            n_drawn = self._draw_settings(min(left - for_combinations, ROUND_DRAWS))
            self._take_over_given()
            self._run_finals()
            if not n_drawn + self._draw_combinations():
                return

    def _now(self) -> Standings:
        return Standings(self.study, self._first)

    def _trials_left(self) -> float:
        return self.n_trials - len(self._now().counted())

    def _spare(self) -> float:
        return self.timetable.spare(self._now().best_cost())

    # The encoders as given

    def _try_as_given(self, name: str) -> None:
        if self._now().best() is not None and self._spare() <= 0:
            return
        encoders, now = self.candidates.encoders, self._now()
        untried = [own for other, own in encoders.items() if other == name or not now.of("given", other)]
        n_timed = max(sum(bool(values_of(own, "max_time")) for own in untried), 1)
        will_draw = any(self.candidates.spaces.values()) and self.n_trials > len(encoders)
        trial = self._begin(self.study.ask(), name, "given")
        with self._settling(trial):
            if self.candidates.spaces[name]:
                self._is_pruned_at(trial, FIRST, self.timetable.for_a_draw())  # the mark for its settings to beat
            self._complete(trial, self.timetable.for_a_given_fit(n_timed, self._n_folds, will_draw), rival=None)

    def _take_over_given(self) -> None:
        """Those that another process has begun and may never finish. No setting can be judged without them."""
        for name in self.candidates.encoders:
            begun = self._now().of("given", name)
            if begun and not any(map(is_finished, begun)):
                self._try_as_given(name)

    # Drawn settings

    def _draw_settings(self, most: float) -> int:
        names, n_drawn = [name for name, space in self.candidates.spaces.items() if space], 0
        while names and n_drawn < most and self._trials_left() > 0:
            name = min(names, key=self._turns_taken)
            params = self._next_setting(name) if self._can_draw(name) else None
            if params is None:
                names.remove(name)
            else:
                self._try_setting(name, params)
                n_drawn += 1
        return n_drawn

    def _turns_taken(self, name: str) -> float:
        return len(self._now().of("setting", name)) if self.is_counted else sum(self._draw_seconds.get(name, []))

    def _can_draw(self, name: str) -> bool:
        now = self._now()
        given, tried = now.best("given", among=[name]), now.of("setting", name)
        if given is None and len(tried) >= GIVE_UP and all("error" in trial.user_attrs for trial in tried):
            return False
        needed = max(self._draw_seconds.get(name, [self.timetable.share(0.01)])) + self._kept_for_combinations()
        next_final = self._frozen(self._waiting[0]) if self._waiting else given
        if next_final is not None and sum(map(sum, self._draw_seconds.values())) > self.timetable.share(DRAWS):
            return self._final_allowance(next_final, needed) >= self._final_need(next_final)
        return self._spare() > needed

    def _next_setting(self, name: str) -> dict[str, Any] | None:
        """None once the space is used up."""
        now = self._now()
        if abandoned := now.abandoned(name):
            return abandoned[0]
        tried = now.of("setting", name)
        seen = [trial.params for trial in tried]
        for params in self._proposals(name, self.candidates.spaces[name], tried):
            if params not in seen:
                return params
        return params if self.is_counted else None

    def _proposals(self, name: str, space: Space, tried: Sequence[FrozenTrial]) -> Iterator[dict[str, Any]]:
        scored = [(trial.params, score) for trial in tried if (score := first_score(trial)) is not None]
        worst = min((score for _, score in scored), default=0)
        failed = [(trial.params, worst) for trial in tried if "error" in trial.user_attrs]
        # Seeded by the trial, so that processes which share a seed still try different settings.
        return proposals(name, space, scored + failed, self.seed + len(self._now().trials))

    def _try_setting(self, name: str, params: dict[str, Any]) -> None:
        started = time.monotonic()
        trial = self._begin(ask(self.study, name, self.candidates.spaces[name], params), name, "setting")
        with self._settling(trial):
            if self._is_pruned_at(trial, FIRST, self.timetable.for_a_draw()) or not self._is_promising(trial):
                raise optuna.TrialPruned
            self._waiting.append(trial)
        self._draw_seconds.setdefault(name, []).append(time.monotonic() - started)
        self._waiting.sort(key=lambda own: -self._now().promise(self._frozen(own)))
        if len(self._waiting) > FINALISTS:
            self.study.tell(self._waiting.pop(), state=TrialState.PRUNED)

    def _is_promising(self, trial: optuna.Trial) -> bool:
        now = self._now()
        if (given := now.best("given")) is None or (leader := now.leader()) is None:
            return True
        needed = given.values[0] + standard_error(given.values[0], self.validator.n_scored)
        return now.promise(self._frozen(trial)) > max(needed, leader.values[0])

    # Finals

    def _run_finals(self) -> None:
        if len(self._waiting) > 1 and self._has_time_for_second_rung():
            for trial in list(self._waiting):
                with self._settling(trial):
                    if self._is_pruned_at(trial, SECOND, REDUCTION * self.timetable.for_a_draw()):
                        raise optuna.TrialPruned
            self._waiting.sort(key=lambda own: -self._frozen(own).intermediate_values[SECOND.step])
        for trial in list(self._waiting):
            with self._settling(trial):
                frozen = self._frozen(trial)
                seconds = min(self._final_allowance(frozen, self._kept_for_combinations()), self._given_limit(frozen))
                if seconds < FAIR * min(self._final_need(frozen), self._rivals_fit()) or not self._is_promising(trial):
                    raise optuna.TrialPruned
                self._complete(trial, max(seconds, SHORTEST), rival=self._now().best("given"))

    def _has_time_for_second_rung(self) -> bool:
        waiting = list(map(self._frozen, self._waiting))
        needed = REDUCTION * sum(max(self._draw_seconds[trial.user_attrs["encoder"]]) for trial in waiting)
        return self._final_allowance(waiting[0], needed + self._kept_for_combinations()) >= self._final_need(waiting[0])

    def _final_allowance(self, trial: FrozenTrial, kept: float) -> float:
        return self.timetable.for_a_final_fit(cost_of(trial), self._now().best_cost(), self._n_folds, kept)

    def _final_need(self, trial: FrozenTrial) -> float:
        return min(cost_of(trial).fit, self._given_limit(trial))

    def _given_limit(self, trial: FrozenTrial) -> float:
        """If a trial's encoder was cut short as given, a setting must not win by training longer."""
        given = self._now().best("given", among=[trial.user_attrs["encoder"]])
        return math.inf if given is None else given.user_attrs["limit"] or math.inf

    def _rivals_fit(self) -> float:
        """The seconds of the longest fit that an encoder had as given."""
        given = [trial for trial in self._now().of("given") if trial.state == TrialState.COMPLETE]
        return max(map(self._final_need, given), default=0)

    # Combinations

    def _combinations_left(self) -> int:
        """For the encoder that leads, with the settings that it has now."""
        now = self._now()
        if (base := now.leader(self.candidates.combinable)) is None:
            return 0
        return ROUND_COMBINATIONS - len(_built_around(base, now))

    def _kept_for_combinations(self) -> float:
        return self.timetable.share(COMBINATIONS) * self._combinations_left() / ROUND_COMBINATIONS

    def _draw_combinations(self) -> int:
        n_drawn, needed = 0, self.timetable.share(0.01)
        while self._combinations_left() > 0 and self._trials_left() > 0 and self._spare() > needed:
            if (drawn := self._next_combination()) is None:
                break
            parts, params = drawn
            name = parts[0].user_attrs["encoder"]
            trial = ask(self.study, name + COMBINED, self.candidates.combinations(name), params)
            trial.set_user_attr("parts", [part.number for part in parts])
            with self._settling(self._begin(trial, name, "combination")):
                self._complete(trial, self._for_parts(parts), rival=self._now().leader())
            n_drawn += 1
        return n_drawn

    def _for_parts(self, parts: list[FrozenTrial]) -> float:
        """Seconds for a fold's fits, which are only made if another process ran these trials."""
        affordable = max(self._spare() / (2 * self._n_folds), SHORTEST)
        return min(affordable, len(parts) * min(part.user_attrs["limit"] or math.inf for part in parts))

    def _next_combination(self) -> tuple[list[FrozenTrial], dict[str, Any]] | None:
        """The trials to combine and Optuna's parameters; None if no new one can be refitted in time."""
        now = self._now()
        if (base := now.leader(self.candidates.combinable)) is None:
            return None
        name, tried = base.user_attrs["encoder"], _built_around(base, now)
        key, space = name + COMBINED, self.candidates.combinations(name)
        seen = [{}, *(effective(chosen(trial.params, key, space)) for trial in tried)]
        for params in self._proposals(key, space, tried):
            if (settings := effective(chosen(params, key, space))) in seen:
                continue
            if "join" not in settings:
                return [base], params
            other = now.leader([settings["join"]])
            if other is not None and cost_of(other).refit < self._spare() / 2:
                return [base, other], params
        return None

    # Any trial

    def _begin(self, trial: optuna.Trial, name: str, kind: str) -> optuna.Trial:
        trial.set_user_attr("encoder", name)
        trial.set_user_attr("kind", kind)
        return trial

    def _frozen(self, trial: optuna.Trial) -> FrozenTrial:
        return self._now().trials[trial.number]

    def _encoder(self, trial: FrozenTrial) -> Any:
        encoder = self.candidates.encoder(trial, self._now().trials)
        return set_everywhere(encoder, "verbose", False)

    def _is_pruned_at(self, trial: optuna.Trial, rung: Rung, seconds: float) -> bool:
        score, cost = self.validator.run(self._encoder(self._frozen(trial)), 0, rung, seconds)
        trial.set_user_attr("cost", cost._asdict())
        trial.report(score, rung.step)
        return trial.should_prune()

    def _complete(self, trial: optuna.Trial, seconds: float, rival: FrozenTrial | None) -> None:
        """Score every fold at full length. The trial is pruned once it is behind a `rival`, or ends too near it."""
        encoder, scores, costs = self._encoder(self._frozen(trial)), [], []
        to_beat = None if rival is None else rival.user_attrs["scores"]
        for fold in range(self._n_folds):
            score, cost = self.validator.run(encoder, fold, FULL, seconds)
            scores.append(score)
            costs.append(cost)
            trial.report(float(np.mean(scores)), FULL.step * (fold + 1))
            if to_beat is not None and sum(scores) <= sum(to_beat[: fold + 1]):
                raise optuna.TrialPruned
        if to_beat is not None and not holds_up(scores, to_beat, self.validator.n_scored):
            raise optuna.TrialPruned
        cost = min(costs, key=lambda own: own.refit)._replace(was_cut=any(own.was_cut for own in costs))
        trial.set_user_attr("cost", cost._asdict())
        trial.set_user_attr("limit", seconds if cost.was_cut else None)
        trial.set_user_attr("scores", scores)

    @contextmanager
    def _settling(self, trial: optuna.Trial) -> Iterator[None]:
        """Record the time that is spent on a trial, and end it if it is pruned, fails or has all its scores."""
        started, state = time.monotonic(), None
        try:
            yield
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except Exception as error:
            self.errors.append(error)
            trial.set_user_attr("error", f"{type(error).__name__}: {error}")
            state = TrialState.FAIL
        trial.set_user_attr("seconds", trial.user_attrs.get("seconds", 0) + time.monotonic() - started)
        if state is not None:
            self.study.tell(trial, state=state)
        elif "scores" in trial.user_attrs:
            self.study.tell(trial, float(np.mean(trial.user_attrs["scores"])))
        self._waiting = [own for own in self._waiting if not is_finished(self._frozen(own))]
        self._forget_losers()
        self._show_progress()

    def _forget_losers(self) -> None:
        now = self._now()
        leaders = [leader for name in self.candidates.encoders if (leader := now.leader([name])) is not None]
        self.validator.fits.keep_only(map(self._encoder, [*leaders, *map(self._frozen, self._waiting)]))

    def _show_progress(self) -> None:
        now = self._now()
        if (best := now.best()) is not None:
            self.bar.set_postfix_str(f"best {best.values[0]:.3f}, {best.user_attrs['encoder']}", refresh=False)
        self.bar.update(len(now.counted()) - self.bar.n)


def _built_around(base: FrozenTrial, standings: Standings) -> list[FrozenTrial]:
    return [trial for trial in standings.of("combination") if trial.user_attrs["parts"][0] == base.number]
