"""Handling encoders that may be nested in others or in pipelines."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator


def by_name(encoders: Any) -> dict[str, Any]:
    """From a mapping, a list or one encoder. Unnamed ones take their class's name, numbered if it repeats."""
    if isinstance(encoders, Mapping):
        named = dict(encoders)
    else:
        named, seen = {}, Counter[str]()
        for encoder in encoders if isinstance(encoders, list | tuple) else [encoders]:
            name = type(encoder).__name__
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name}-{seen[name]}"] = encoder
    if not named:
        raise ValueError("encoders is empty; pass at least one")
    for name, encoder in named.items():
        if not hasattr(encoder, "transform") or isinstance(encoder, type):
            raise TypeError(f"encoder {name!r} is {encoder!r}; pass instances of transformers, such as BTEncoder()")
    return named


def parts(estimator: Any) -> dict[str, Any]:
    """The estimator and those that it will fit, by the prefix of their parameters."""
    nested = {f"{key}__": part for key, part in estimator.get_params().items() if isinstance(part, BaseEstimator)}
    found = {"": estimator, **nested}
    frozen = tuple(prefix for prefix, part in found.items() if isinstance(part, FrozenEstimator))
    return {prefix: part for prefix, part in found.items() if not prefix.startswith(frozen)}


def values_of(estimator: Any, name: str) -> dict[str, Any]:
    """The parameter of this name in every part that has one, keyed as `set_params` takes it."""
    own = {prefix: part.get_params(deep=False) for prefix, part in parts(estimator).items()}
    return {prefix + name: params[name] for prefix, params in own.items() if name in params}


def with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    """As `set_params`, which a `FrozenEstimator` does not answer with itself."""
    estimator.set_params(**params)
    return estimator


def set_everywhere(estimator: Any, name: str, value: Any) -> Any:
    return with_params(estimator, dict.fromkeys(values_of(estimator, name), value))


def limit_time(estimator: Any, seconds: float) -> Any:
    """Share `seconds` among the parts that train, unless their own `max_time` is shorter."""
    limits = values_of(estimator, "max_time")
    return with_params(estimator, {key: min(own or np.inf, seconds / len(limits)) for key, own in limits.items()})


def fit_in_time(encoder: Any, ceilings: Mapping[str, float | None], *data: Any, **params: Any) -> Any:
    """A fitted clone. While the times that we allowed are too short to train at all, the encoder's own are doubled.

    `ceilings` are the user's values of `max_time`, which are never exceeded.
    """
    while True:
        try:
            return clone(encoder).fit(*data, **params)
        except ValueError as error:
            limits = {key: own for key, own in values_of(encoder, "max_time").items() if own}
            longer = {key: min(2 * own, ceilings.get(key) or np.inf) for key, own in limits.items()}
            if longer == limits or not re.match("max_time (ran out|left)", str(error)):
                raise
            with_params(encoder, longer)
