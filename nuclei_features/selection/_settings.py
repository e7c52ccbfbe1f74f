"""Handling encoders that may be nested in others or in pipelines."""

import inspect
from collections import Counter
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._digest import digest
from ..table import NucleiArray

NO_EFFECT = ("verbose", "n_jobs", "device")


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


def set_everywhere(estimator: Any, name: str, value: Any) -> Any:
    return estimator.set_params(**dict.fromkeys(values_of(estimator, name), value))


def limit_time(estimator: Any, seconds: float) -> Any:
    """Share `seconds` among the parts that train, unless their own `max_time` is shorter."""
    limits = values_of(estimator, "max_time")
    return estimator.set_params(**{key: min(own or np.inf, seconds / len(limits)) for key, own in limits.items()})


def describe(value: Any) -> Any:
    """Settings as plain values, equal from one process to the next."""
    if isinstance(value, FrozenEstimator):
        return "frozen", describe(vars(value.estimator))
    if isinstance(value, BaseEstimator):
        return type(value).__name__, describe(value.get_params(deep=False))
    if hasattr(value, "state_dict"):
        return [digest(tensor.cpu().numpy()) for tensor in value.state_dict().values()]
    if inspect.isfunction(value):  # a lambda cannot be pickled, and so not hashed
        return value.__module__, value.__qualname__, value.__code__.co_code
    if isinstance(value, Mapping):
        return [(key, describe(item)) for key, item in value.items() if key not in NO_EFFECT]
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return repr(value) if value is None or isinstance(value, str | int | float) else joblib.hash(value)


def describe_data(nuclei: NucleiArray, labels: np.ndarray) -> str:
    return digest(*(digest(s.key, rows, nuclei.positions[rows]) for s, rows in nuclei.by_source()), labels)
