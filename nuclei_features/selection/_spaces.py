"""Search spaces: a parameter's name to an Optuna distribution, or to a list of choices."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ._settings import parts


def default_space(encoder: Any) -> dict[str, Any]:
    """What the encoder, and each encoder inside it, offers through `search_space`."""
    offers = {prefix: part.search_space() for prefix, part in parts(encoder).items() if hasattr(part, "search_space")}
    return {prefix + name: values for prefix, space in offers.items() for name, values in space.items()}


def check_space(name: str, encoder: Any, space: Mapping[str, Any]) -> None:
    for parameter, values in space.items():
        if parameter not in encoder.get_params():
            raise ValueError(f"the search space of {name!r} names {parameter!r}, which is not one of its parameters")
        if not isinstance(values, BaseDistribution) and not (isinstance(values, list | tuple) and values):
            raise TypeError(
                f"{parameter!r} of {name!r} is {values!r}; give an Optuna distribution or a list of choices"
            )


def suggest(trial: optuna.Trial, name: str, space: Mapping[str, Any]) -> None:
    for parameter, values in space.items():
        key = f"{name}__{parameter}"
        if isinstance(values, FloatDistribution):
            trial.suggest_float(key, values.low, values.high, step=values.step, log=values.log)
        elif isinstance(values, IntDistribution):
            trial.suggest_int(key, values.low, values.high, step=values.step, log=values.log)
        else:
            trial.suggest_categorical(key, list(_by_label(values)))


def chosen(params: Mapping[str, Any], name: str, space: Mapping[str, Any]) -> dict[str, Any]:
    """A trial's settings, as the encoder's `set_params` takes them."""
    settings = {}
    for parameter, values in space.items():
        if (key := f"{name}__{parameter}") in params:
            settings[parameter] = _by_label(values).get(params[key], params[key])
    return settings


def _by_label(values: Any) -> dict[Any, Any]:
    """The choices, by what Optuna stores of each. A `repr` may be shared, or differ between processes."""
    if isinstance(values, BaseDistribution):
        values = values.choices if isinstance(values, CategoricalDistribution) else ()
    return {choice if _is_plain(choice) else _label(choice, i): choice for i, choice in enumerate(values)}


def _is_plain(choice: Any) -> bool:
    return choice is None or isinstance(choice, bool | int | float | str)


def _label(choice: Any, position: int) -> str:
    if isinstance(choice, tuple | list) and all(map(_is_plain, choice)):
        return repr(choice)
    return f"{type(choice).__name__} {position}"
