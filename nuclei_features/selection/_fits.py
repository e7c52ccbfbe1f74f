"""A search's fits. Each encoder is fitted once a fold and encodes each nucleus once, whatever is built around it."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from .._identity import identity
from ..encoders import Encoder, Rehearsal, RowMemo, SharedWork, Wrapper
from ..table import as_nuclei
from ._settings import fit_in_time, limit_time, values_of, with_params

REFIT_SLACK = 1.1  # on the time that a refit is expected to take
NEARLY = 0.9  # a fit that took this share of the time that we allowed may have been cut short by it


class Length(NamedTuple):
    """A training takes `share` of its own steps but at least `least_steps`, and the fit at most `seconds`."""

    share: float
    least_steps: int
    seconds: float


class Training(NamedTuple):
    """One fold's training rows. `number` tells them from other folds', and `growth` is all rows over these."""

    number: int
    X: Any
    y: np.ndarray
    growth: float


class Fit(NamedTuple):
    """`own_seconds` is what it would take at its own length, and `refit_seconds` what it would on all rows."""

    transformer: Any
    own_seconds: float
    refit_seconds: float
    was_cut: bool


class Fits:
    """Makes fits, and keeps those that another rung or trial can use."""

    def __init__(self) -> None:
        self.shared = SharedWork()
        self._kept: dict[tuple[str | None, int], Fit] = {}
        self._memos: WeakValueDictionary[str, RowMemo] = WeakValueDictionary()

    def fit(self, encoder: Any, training: Training, length: Length) -> Fit:
        if not (parts := _separable_parts(encoder)):
            return self._fit_once(encoder, training, length)
        n_timed = sum(bool(values_of(part, "max_time")) for part in parts.values())
        each = length._replace(seconds=length.seconds / max(n_timed, 1))
        fits = {name: self.fit(part, training, each) for name, part in parts.items()}
        frozen = {name: FrozenEstimator(fit.transformer) for name, fit in fits.items()}
        with Rehearsal(self.shared).running():
            wrapper = with_params(clone(encoder), frozen).fit(training.X, training.y)
        return Fit(
            wrapper,
            sum(fit.own_seconds for fit in fits.values()),
            sum(fit.refit_seconds for fit in fits.values()),
            any(fit.was_cut for fit in fits.values()),
        )

    def clear(self) -> None:
        self.shared, self._kept = SharedWork(), {}

    def keep_only(self, encoders: Iterable[Any]) -> None:
        wanted = {identity(leaf) for encoder in encoders for leaf in _leaves(encoder)}
        self._kept = {key: fit for key, fit in self._kept.items() if key[0] in wanted}

    def _fit_once(self, encoder: Any, training: Training, length: Length) -> Fit:
        key = identity(encoder), training.number
        if key in self._kept:
            return self._kept[key]
        limited, ceilings = clone(encoder), values_of(encoder, "max_time")
        if np.isfinite(length.seconds):
            limit_time(limited, length.seconds)
        rehearsal, started = Rehearsal(self.shared, length.share, length.least_steps, training.growth), time.monotonic()
        with rehearsal.running():
            fitted = fit_in_time(limited, ceilings, training.X, training.y)
        seconds = time.monotonic() - started

        longest = sum(limit or np.inf for limit in ceilings.values()) if ceilings else np.inf
        is_short = rehearsal.skipped_seconds > 0 and (length.share < 1 or length.seconds < longest)
        was_cut = is_short or (bool(ceilings) and seconds > NEARLY * length.seconds)
        refit = REFIT_SLACK * (training.growth * max(seconds - rehearsal.seconds, 0) + rehearsal.final_seconds)
        fit = Fit(
            self._remembering(fitted) if _reads_only_nuclei(encoder) else fitted,
            min(seconds + rehearsal.skipped_seconds, longest),
            min(refit, longest),
            was_cut,
        )
        if key[0] is not None and (length.share == 1 or not was_cut):
            self._kept[key] = fit
        return fit

    def _remembering(self, fitted: Any) -> "_Remembering":
        """A fit that learns nothing is the same in every fold, and so are its features."""
        key = identity(fitted)
        return _Remembering(fitted, RowMemo() if key is None else self._memos.setdefault(key, RowMemo()))


class _Remembering(BaseEstimator):
    """A fitted encoder that is asked for each nucleus only once."""

    def __init__(self, fitted: Any, memo: RowMemo) -> None:
        self.fitted, self.memo = fitted, memo

    def fit(self, X: Any, y: Any = None) -> "_Remembering":
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.memo.features(as_nuclei(X), self.fitted.transform)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.fitted.get_feature_names_out()

    def __sklearn_is_fitted__(self) -> bool:
        return True


def _reads_only_nuclei(encoder: Any) -> bool:
    return isinstance(encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder, Encoder)


def _separable_parts(encoder: Any) -> dict[str, Any]:
    """The encoders inside a wrapper, if each gets from it just what it would get alone."""
    if not isinstance(encoder, Wrapper) or encoder.mpp is not None:
        return {}
    parts = {name: getattr(encoder, name) for name in encoder.inner_names}
    return parts if all(map(_reads_only_nuclei, parts.values())) else {}


def _leaves(encoder: Any) -> Iterator[Any]:
    if not (parts := _separable_parts(encoder)):
        yield encoder
    for part in parts.values():
        yield from _leaves(part)
