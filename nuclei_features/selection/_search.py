"""Choosing an encoder and its settings with Optuna."""

import math
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial, TrialState
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._labels import encode_labels
from .._progress import counting
from .._random import generator
from ..table import as_nuclei, match_rows
from ._candidates import Candidates
from ._folds import ImageKFold
from ._keys import describe_data, result_key
from ._rounds import Rounds
from ._scores import affordable_k
from ._settings import fit_in_time, limit_time, set_everywhere, values_of
from ._standings import Standings, cost_of, first_score
from ._study import open_study, quiet
from ._timetable import SHORTEST, Timetable
from ._trials import Validator

USUAL_TRIALS, USUAL_TIMEOUT = 60, 600


class EncoderSearch(TransformerMixin, BaseEstimator):
    """Choose among encoders and their settings by the cross-validated score of a kNN classifier; refit the best.

    The encoders are first scored as given. Settings are then drawn from their search spaces and trained briefly, and
    the best of those at full length. Last, the leader is tried with its neighbours and joined to another encoder.
    Whatever was drawn wins only if it is ahead on most folds, and on average by more than a standard error.

    Parameters
    ----------
    encoders : list, or mapping from name to encoder, optional
        By default `PretrainedEncoder`, `ManualEncoder`, `BTEncoder` and `SupervisedEncoder`.
    n_trials : int, optional
        The number of trials at which the study ends, counting those already in `storage`.
    timeout : float, optional
        Seconds for the whole `fit`, the refit included. Trainings are shortened to fit. A fit that cannot be
        shortened always runs to its end, and a training gets the least that it needs, so a very short timeout is
        overrun. With neither this nor `n_trials`, the search ends after ten minutes or 60 trials.
    cv : int, splitter or iterable of splits, default=2
        A number means `ImageKFold`. The two halves of a single split's validation rows count as two folds.
    scoring : str or callable, default="accuracy"
        Any scikit-learn scorer.
    search_spaces : mapping, optional
        An encoder's name to all that may vary in it, in place of its own `search_space()`: parameter names to
        Optuna distributions or lists of choices. An empty space keeps the encoder as given.
    combine : bool, default=True
        Try `NeighborhoodEncoder` and `JoinedEncoder` around those of our encoders that `search_spaces` does not name.
    storage : path, URL or Optuna storage, optional
        Where trials are kept. A fit with the same data and settings resumes the study, or shares it if another
        process is at it; any other fit starts a study of its own there.
    random_state : int, optional
        Seeds the search, and each encoder that has no seed.
    verbose : bool, default=True
        Show a bar with the best score so far.

    Attributes
    ----------
    best_encoder_ : the best encoder, fitted on all rows
    best_score_ : float
    best_params_ : dict
        What was drawn for it. A combination has `n_neighbors` and `neighbor_weight`, or `join` and `join_weight`.
    results_ : DataFrame
        A row for each trial: `encoder`, `score` (if it is complete), `state`, `seconds`, `params`, `error`,
        `kind` ("given", "setting" or "combination") and `first_score`.
    study_ : optuna.Study
    """

    combine = True  # for a pickle from before this parameter

    def __init__(
        self,
        encoders: Any = None,
        *,
        n_trials: int | None = None,
        timeout: float | None = None,
        cv: Any = 2,
        scoring: Any = "accuracy",
        search_spaces: Mapping[str, Mapping[str, Any]] | None = None,
        combine: bool = True,
        storage: Any = None,
        random_state: Any = None,
        verbose: bool = True,
    ) -> None:
        self.encoders = encoders
        self.n_trials = n_trials
        self.timeout = timeout
        self.cv = cv
        self.scoring = scoring
        self.search_spaces = search_spaces
        self.combine = combine
        self.storage = storage
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search and refit. Rows whose `y` is missing train the encoders, but are never scored.

        `groups`, such as each row's patient, go to `cv`. A `y` or `groups` with an index is matched by it.
        """
        n_trials, timetable = self._budget()
        validator = self._validator(X, match_rows(X, y, "y"), match_rows(X, groups, "groups"))
        candidates = Candidates.of(self.encoders, self.search_spaces, self.combine)
        name, seed = self._study_name(validator, candidates), int(generator(self.random_state).integers(2**31))
        candidates.seed(int(self.random_state) if isinstance(self.random_state, Integral) else seed)
        with quiet(), _warning_once():
            study = open_study(self.storage, name)
            with counting(self.n_trials, "EncoderSearch", self.verbose, "trials", delay=0) as bar:
                rounds = Rounds(study, candidates, validator, timetable, n_trials, self.n_trials is not None, seed, bar)
                rounds.run()
        standings = Standings(study, 0)
        if (best := standings.best()) is None:
            reasons = [trial.user_attrs["error"] for trial in standings.trials if "error" in trial.user_attrs]
            raise rounds.errors[0] if rounds.errors else RuntimeError(f"no trial has succeeded: {''.join(reasons[:1])}")
        validator.fits.clear()
        if not self.verbose:
            for encoder in candidates.encoders.values():
                set_everywhere(encoder, "verbose", False)
        self.best_encoder_ = _refitted(best, standings.trials, candidates, timetable.left(), validator.X, validator.y)
        self.best_score_, self.best_params_ = best.value, candidates.settings(best, standings.trials)
        self.study_, self.results_ = study, _results(standings.trials, candidates)
        return self

    def _budget(self) -> tuple[float, Timetable]:
        if self.n_trials is None and self.timeout is None:
            return USUAL_TRIALS, Timetable(USUAL_TIMEOUT)
        if self.n_trials is not None:
            check_scalar(self.n_trials, "n_trials", Integral, min_val=1)
        if self.timeout is not None:
            check_scalar(self.timeout, "timeout", Real, min_val=0, max_val=math.inf, include_boundaries="neither")
        return self.n_trials or math.inf, Timetable(self.timeout)

    def _study_name(self, validator: Validator, candidates: Candidates) -> str:
        """The search's own seed is no part of it, so that processes may differ in that."""
        key = None
        if self.storage is not None:
            settings = [candidates.encoders, candidates.spaces, candidates.combinable, validator.splits, self.scoring]
            key = result_key(describe_data(validator.X, validator.y), settings, "the search")
        return f"nuclei-features-{key or uuid.uuid4().hex}"

    def _validator(self, X: Any, y: Any, groups: Any) -> Validator:
        nuclei = as_nuclei(X)
        X = X if isinstance(X, pd.DataFrame) else pd.DataFrame({"nucleus": nuclei})
        codes = encode_labels(y, len(X), "EncoderSearch")[0]
        known = codes >= 0
        y = np.asarray(y, None if known.all() else object).ravel()
        cv = ImageKFold(int(self.cv)) if isinstance(self.cv, Integral) else check_cv(self.cv)
        groups = None if groups is None else np.asarray(groups)
        folds = cv.split(X, y if isinstance(cv, ImageKFold) else codes, groups)
        splits = [(np.asarray(train), np.asarray(validation)) for train, validation in folds]
        if not splits or not all(known[train].any() and known[validation].any() for train, validation in splits):
            raise ValueError("a side of one of cv's splits has no labelled row; pass a number of folds as cv")
        if len(splits) == 1:
            ((train, held),) = splits
            splits = [(train, held[half]) for _, half in ImageKFold(2).split(nuclei[held], y[held])]
        k = affordable_k(min(int(known[train].sum()) for train, _ in splits))
        return Validator(X, y, known, splits, k, get_scorer(self.scoring))

    def transform(self, X: Any) -> Any:
        """The best encoder's features."""
        check_is_fitted(self)
        return self.best_encoder_.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return self.best_encoder_.get_feature_names_out()

    def save(self, path: str | Path) -> None:
        """Save the best encoder; `storage` is what keeps the trials."""
        check_is_fitted(self)
        self.best_encoder_.save(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags


@contextmanager
def _warning_once() -> Iterator[None]:
    """Each trial would repeat a warning: Python forgets what it has shown whenever a library changes the filters."""
    shown, show = set[str](), warnings.showwarning

    def show_if_new(message: Warning | str, *details: Any, **named: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            show(message, *details, **named)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*encoding has collapsed")  # a trial's score says so
        warnings.showwarning = show_if_new  # type: ignore[assignment]
        yield


def _refitted(
    best: FrozenTrial, trials: Sequence[FrozenTrial], candidates: Candidates, seconds: float, *data: Any
) -> Any:
    """The best trial's encoder, fitted on all rows. Its parts share the `seconds` by what each needs."""
    parts = [trials[number] for number in best.user_attrs.get("parts", [best.number])]
    needed = sum(cost_of(part).refit for part in parts)

    def limited(encoder: Any, part: FrozenTrial) -> Any:
        had_on_a_fold = part.user_attrs["limit"] or cost_of(part).fit
        return limit_time(encoder, max(seconds * cost_of(part).refit / needed, had_on_a_fold, SHORTEST))

    unlimited = candidates.encoder(best, trials)
    encoder = candidates.encoder(best, trials, limited) if math.isfinite(seconds) else unlimited
    return fit_in_time(encoder, values_of(unlimited, "max_time"), *data)


def _results(trials: Sequence[FrozenTrial], candidates: Candidates) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "encoder": trial.user_attrs.get("encoder"),
            "score": trial.value if trial.state == TrialState.COMPLETE else None,
            "state": trial.state.name.lower(),
            "seconds": trial.user_attrs.get("seconds"),
            "params": candidates.settings(trial, trials),
            "error": trial.user_attrs.get("error"),
            "kind": trial.user_attrs.get("kind"),
            "first_score": first_score(trial),
        }
        for trial in trials
    )
    return table.astype(dict.fromkeys(("score", "seconds", "first_score"), float)).rename_axis("trial")
