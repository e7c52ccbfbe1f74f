"""Search spaces, and drawing from them. A space maps a parameter to an Optuna distribution or a list of choices."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ._settings import parts

RANDOM_DRAWS = 5  # before TPE has enough to learn from
ATTEMPTS = 200  # at a setting that is new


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


def proposals(
    name: str, space: Mapping[str, Any], history: Sequence[tuple[dict[str, Any], float]], seed: int
) -> Iterator[dict[str, Any]]:
    """Optuna's parameters for a next trial: TPE's choice, then random ones, should that one have been tried.

    `history` has the parameters and scores of this space's trials. TPE gets a study of only those, because it would
    count any other encoder's better trials against all of them.
    """
    distributions = _distributions(name, space)
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_DRAWS, seed=seed)
    )
    for params, score in history:
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=score))
    yield study.ask(distributions).params
    study.sampler = optuna.samplers.RandomSampler(seed)
    for _ in range(ATTEMPTS):
        yield study.ask(distributions).params


def ask(study: optuna.Study, name: str, space: Mapping[str, Any], params: Mapping[str, Any]) -> optuna.Trial:
    """A new trial with these parameters. An enqueued one might be taken by another process."""
    sampler, study.sampler = study.sampler, _Dictated(params)
    try:
        return study.ask(_distributions(name, space))
    finally:
        study.sampler = sampler


class _Dictated(optuna.samplers.RandomSampler):
    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__()
        self._params = params

    def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> Any:
        return self._params[param_name]


def _distributions(name: str, space: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    found: dict[str, BaseDistribution] = {}
    for parameter, values in space.items():
        is_range = isinstance(values, FloatDistribution | IntDistribution)
        found[f"{name}__{parameter}"] = values if is_range else CategoricalDistribution(list(_by_label(values)))
    return found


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
