"""Choosing an encoder and its settings with Optuna."""

import time
import uuid
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import optuna
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._labels import encode_labels
from .._progress import counting
from .._random import generator
from ..table import as_nuclei, match_rows
from ._folds import ImageKFold
from ._keys import describe_data, result_key
from ._scores import affordable_k
from ._settings import by_name, fit_in_time, limit_time, values_of, with_params
from ._spaces import check_space, chosen, default_space, suggest
from ._study import best_trial, counted_trials, is_finished, open_study, quiet
from ._trials import Validator


def _fair_seconds(trials: list[optuna.trial.FrozenTrial], names: list[str]) -> float:
    """What a drawn trial needs to train as long as its encoder did as given. With less it would only be pruned."""
    given = [t for t in trials if t.user_attrs.get("as_given") and t.user_attrs["encoder"] in names]
    return min((t.user_attrs["needs"] for t in given if "needs" in t.user_attrs), default=0)


def _configured(encoder: Any, settings: dict[str, Any]) -> Any:
    """A copy with these settings, which are copied too: one may be an estimator of the user's."""
    return with_params(clone(encoder), clone(settings, safe=False))


class EncoderSearch(TransformerMixin, BaseEstimator):
    """Choose among encoders and their settings by the cross-validated score of a kNN classifier; refit the best.

    The first trials are the encoders as given. Later ones are drawn from their search spaces, and stopped
    during training once they fall below the median of earlier ones.

    Parameters
    ----------
    encoders : list, or mapping from name to encoder
    n_trials : int or None, default=20
        The number of finished trials at which the study ends, counting those already in `storage`.
    timeout : float, optional
        Seconds for the whole `fit`, the refit included. Trainings are shortened to fit, and no setting is drawn once
        it could not train as long as the given one did. A fold of `PretrainedEncoder` always runs to its end,
        and a training gets the least that it needs, so a very short timeout is overrun.
    cv : int, splitter or iterable of splits, default=3
        A number means `ImageKFold`.
    scoring : str or callable, default="accuracy"
        Any scikit-learn scorer.
    search_spaces : mapping, optional
        An encoder's name to the space that replaces its own `search_space()`: parameter names to Optuna
        distributions or lists of choices. An empty space keeps the encoder as given.
    storage : path, URL or Optuna storage, optional
        Where trials are kept. A fit with the same data and settings resumes the study, or shares it if another
        process is at it; any other fit starts a study of its own there.
    random_state : int, optional
        Seeds the search, and each encoder that has no seed.
    verbose : bool, default=True

    Attributes
    ----------
    best_encoder_ : the best encoder, fitted on all rows
    best_score_ : float
    best_params_ : dict
    results_ : DataFrame
        A row for each trial: `encoder`, `score`, `state`, `seconds`, `params` and `error`.
    study_ : optuna.Study
    """

    def __init__(
        self,
        encoders: Any,
        *,
        n_trials: int | None = 20,
        timeout: float | None = None,
        cv: Any = 3,
        scoring: Any = "accuracy",
        search_spaces: Mapping[str, Mapping[str, Any]] | None = None,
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
        self.storage = storage
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search and refit. Rows whose `y` is missing train the encoders, but are never scored.

        `groups`, such as each row's patient, go to `cv`. A `y` or `groups` with an index is matched by it.
        """
        validator = self._validator(X, match_rows(X, y, "y"), match_rows(X, groups, "groups"))
        encoders, spaces = self._candidates()
        with quiet():
            study = open_study(self.storage, self._study_name(validator, spaces))
            errors = self._optimize(study, validator, encoders, spaces)
        if (best := best_trial(study)) is None:
            reasons = [trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs]
            raise errors[0] if errors else RuntimeError(f"no trial has succeeded: {'; '.join(reasons[:1])}")

        def settings(trial: optuna.trial.FrozenTrial) -> dict[str, Any]:
            name = trial.user_attrs.get("encoder", "")
            return chosen(trial.params, name, spaces.get(name, {}))

        encoder = _configured(encoders[best.user_attrs["encoder"]], settings(best))
        ceilings = values_of(encoder, "max_time")
        with_params(encoder, best.user_attrs["max_time"])
        if self.timeout is not None:
            limit_time(encoder, max(validator.seconds_left(), best.user_attrs["fit_seconds"]))
        self.best_encoder_ = fit_in_time(encoder, ceilings, validator.X, validator.y)
        self.best_score_, self.best_params_, self.study_ = best.value, settings(best), study
        self.results_ = pd.DataFrame(
            {
                "encoder": trial.user_attrs.get("encoder"),
                "score": trial.value if trial.state.name == "COMPLETE" else np.nan,
                "state": trial.state.name.lower(),
                "seconds": trial.duration.total_seconds() if trial.duration else np.nan,
                "params": settings(trial),
                "error": trial.user_attrs.get("error"),
            }
            for trial in study.trials
        ).rename_axis("trial")
        return self

    def _study_name(self, validator: Validator, spaces: dict[str, Any]) -> str:
        """The search's own seed is no part of it, so that processes may differ in that."""
        key = None
        if self.storage is not None:
            unfitted = {name: clone(encoder) for name, encoder in by_name(self.encoders).items()}
            settings = [unfitted, spaces, validator.splits, self.scoring]
            key = result_key(describe_data(validator.X, validator.y), settings, "the search")
        return f"nuclei-features-{key or uuid.uuid4().hex}"

    def _validator(self, X: Any, y: Any, groups: Any) -> Validator:
        if self.n_trials is None and self.timeout is None:
            raise ValueError("n_trials and timeout are both None, so the search would never end; set one")
        if self.n_trials is not None:
            check_scalar(self.n_trials, "n_trials", Integral, min_val=1)
        deadline = np.inf
        if self.timeout is not None:
            check_scalar(self.timeout, "timeout", Real, min_val=0, include_boundaries="neither")
            deadline = time.monotonic() + self.timeout
        nuclei = as_nuclei(X)
        X = X if isinstance(X, pd.DataFrame) else pd.DataFrame({"nucleus": nuclei})
        codes = encode_labels(y, len(X), "EncoderSearch")[0]
        y, known = np.asarray(y).ravel() if (codes >= 0).all() else np.asarray(y, object).ravel(), codes >= 0
        cv = ImageKFold(int(self.cv)) if isinstance(self.cv, Integral) else check_cv(self.cv)
        groups = None if groups is None else np.asarray(groups)
        folds = cv.split(X, y if isinstance(cv, ImageKFold) else codes, groups)
        splits = [(np.asarray(train), np.asarray(validation)) for train, validation in folds]
        if not all(known[train].any() and known[validation].any() for train, validation in splits):
            raise ValueError("a side of one of cv's splits has no labelled row; pass a number of folds as cv")
        k = affordable_k(min(int(known[train].sum()) for train, _ in splits))
        return Validator(X, y, known, splits, k, get_scorer(self.scoring), deadline)

    def _candidates(self) -> tuple[dict[str, Any], dict[str, Any]]:
        encoders = {name: clone(encoder) for name, encoder in by_name(self.encoders).items()}
        given = dict(self.search_spaces or {})
        if unknown := given.keys() - encoders.keys():
            raise ValueError(f"search_spaces names {sorted(unknown)}, but the encoders are {list(encoders)}")
        spaces = {name: given.get(name, default_space(encoder)) for name, encoder in encoders.items()}
        for name, encoder in encoders.items():
            check_space(name, encoder, spaces[name])
            unseeded = [key for key, seed in values_of(encoder, "random_state").items() if seed is None]
            encoder.set_params(**dict.fromkeys(unseeded, self.random_state))
        return encoders, spaces

    def _optimize(
        self, study: optuna.Study, validator: Validator, encoders: dict[str, Any], spaces: dict[str, Any]
    ) -> list[Exception]:
        """Run trials until there are enough or the time is up. Return the errors of those that failed."""
        errors: list[Exception] = []
        first, seed = len(study.get_trials(deepcopy=False)), generator(self.random_state).integers(2**31)
        tunable = [name for name, space in spaces.items() if space]
        with counting(self.n_trials, "EncoderSearch", self.verbose, "trials", delay=0) as bar:
            while True:
                counted, best = counted_trials(study, first), best_trial(study)
                tried = {t.user_attrs.get("encoder") for t in counted if t.user_attrs.get("as_given")}
                untried = [name for name in encoders if name not in tried]
                seconds = validator.seconds_left() - (validator.refit_seconds(best) if best else 0)
                bar.update(len(counted) - bar.n)
                needed = 0.05 * (self.timeout or 0) if untried else _fair_seconds(counted, tunable)
                is_spent = seconds <= needed and (best or not untried)
                if is_spent or len(counted) >= (self.n_trials or np.inf) or not (untried or tunable):
                    if best or all(map(is_finished, counted)):
                        return errors
                    # Other processes hold the only trials, and might never finish them.
                    first = counted[-1].number + 1
                    continue
                trial = study.ask()
                # Seeded by the trial, so that processes which share a seed still try different settings.
                study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=int(seed) + trial.number)
                name = untried[0] if untried else trial.suggest_categorical("encoder", tunable)
                trial.set_user_attr("encoder", name)
                trial.set_user_attr("as_given", bool(untried))
                try:
                    if not untried:
                        suggest(trial, name, spaces[name])
                    encoder = _configured(encoders[name], chosen(trial.params, name, spaces[name]))
                    rivals = sum(bool(values_of(encoders[other], "max_time")) for other in untried)
                    score = validator.run(trial, encoder, seconds / max(rivals, 1), may_stop=not untried)
                except optuna.TrialPruned:
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                except Exception as error:
                    errors.append(error)
                    trial.set_user_attr("error", f"{type(error).__name__}: {error}")
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                else:
                    study.tell(trial, score)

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
