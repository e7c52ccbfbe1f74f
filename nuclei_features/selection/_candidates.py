"""What a search chooses among, and the encoder that each of its trials stands for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from optuna.trial import FrozenTrial
from sklearn.base import clone

from .. import encoders as ours
from ._settings import by_name, values_of, with_params
from ._spaces import check_space, chosen, default_space

Space = Mapping[str, Any]

COMBINED = "+"  # after an encoder's name, in Optuna's names of what is built around it


@dataclass(frozen=True)
class Candidates:
    """The seeded encoders and their spaces by name, and the names of those that may be combined."""

    encoders: dict[str, Any]
    spaces: dict[str, Space]
    combinable: list[str]

    @classmethod
    def of(cls, encoders: Any, search_spaces: Mapping[str, Space] | None, combine: bool) -> Self:
        """From the parameters of an `EncoderSearch`."""
        if encoders is None:
            encoders = [ours.PretrainedEncoder(), ours.ManualEncoder(), ours.BTEncoder(), ours.SupervisedEncoder()]
        named, given = {name: clone(own) for name, own in by_name(encoders).items()}, dict(search_spaces or {})
        if unknown := given.keys() - named.keys():
            raise ValueError(f"search_spaces names {sorted(unknown)}, but the encoders are {list(named)}")
        spaces = {name: given.get(name, default_space(encoder)) for name, encoder in named.items()}
        for name, encoder in named.items():
            check_space(name, encoder, spaces[name])
        plain = [
            name for name, own in named.items() if isinstance(own, ours.Encoder) and not isinstance(own, ours.Wrapper)
        ]
        return cls(named, spaces, [name for name in plain if combine and name not in given])

    def seed(self, seed: int) -> None:
        """All trials start from the same weights and see the same views, so that only their settings differ."""
        for encoder in self.encoders.values():
            unseeded = [key for key, own in values_of(encoder, "random_state").items() if own is None]
            encoder.set_params(**dict.fromkeys(unseeded, seed))

    def combinations(self, name: str) -> Space:
        """The space of what can be built around an encoder."""
        near = ours.NeighborhoodEncoder(None).search_space()
        return {
            "n_neighbors": [0, *near["n_neighbors"]],
            "neighbor_weight": near["weight"],
            "join": [None, *(other for other in self.combinable if other != name)],
            "join_weight": ours.JoinedEncoder(None, None).search_space()["weight"],
        }

    def settings(self, trial: FrozenTrial, trials: Sequence[FrozenTrial]) -> dict[str, Any]:
        """What was drawn for a trial; for a combination, for the encoder that it is built around too."""
        name = trial.user_attrs.get("encoder", "")
        if "parts" not in trial.user_attrs:
            return chosen(trial.params, name, self.spaces.get(name, {}))
        around = effective(chosen(trial.params, name + COMBINED, self.combinations(name)))
        return self.settings(trials[trial.user_attrs["parts"][0]], trials) | around

    def configured(self, name: str, settings: dict[str, Any]) -> Any:
        """A copy with these settings, which are copied too: one may be an estimator of the user's."""
        return with_params(clone(self.encoders[name]), clone(settings, safe=False))

    def encoder(
        self,
        trial: FrozenTrial,
        trials: Sequence[FrozenTrial],
        adjust: Callable[[Any, FrozenTrial], Any] = lambda encoder, trial: encoder,
    ) -> Any:
        """The unfitted encoder of a trial. `adjust` is applied to each part that is a trial of its own."""
        settings = self.settings(trial, trials)
        if "parts" not in trial.user_attrs:
            return adjust(self.configured(trial.user_attrs["encoder"], settings), trial)
        return combined([self.encoder(trials[part], trials, adjust) for part in trial.user_attrs["parts"]], settings)


def effective(combination: Mapping[str, Any]) -> dict[str, Any]:
    """A combination's settings, without those of a part that it does not have."""
    names = ["n_neighbors", "neighbor_weight"] if combination.get("n_neighbors") else []
    if combination.get("join") is not None:
        names += ["join", "join_weight"]
    return {name: combination[name] for name in names if name in combination}


def combined(parts: Sequence[Any], settings: Mapping[str, Any]) -> Any:
    """One encoder, or two joined; then with its neighbours, if the settings have any."""
    encoder = parts[0] if len(parts) == 1 else ours.JoinedEncoder(*parts, weight=settings["join_weight"])
    if "neighbor_weight" not in settings:
        return encoder
    return ours.NeighborhoodEncoder(encoder, settings["n_neighbors"], weight=settings["neighbor_weight"])
