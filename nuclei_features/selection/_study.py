"""Opening an Optuna study, and reading its trials."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState


@contextmanager
def quiet() -> Iterator[None]:
    """Optuna logs each trial; we have a progress bar and `results_` for that."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def open_study(storage: Any, name: str) -> optuna.Study:
    """`storage` is None, a path of an SQLite file, a database URL or an Optuna storage."""
    if isinstance(storage, str | Path) and "://" not in str(storage):
        storage = f"sqlite:///{storage}"
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1)

    def create() -> optuna.Study:
        return optuna.create_study(
            storage=storage, study_name=name, direction="maximize", pruner=pruner, load_if_exists=True
        )

    for _ in range(3):
        try:
            return create()
        except Exception:  # processes that start together race to make the database's tables
            time.sleep(0.5)
    return create()


def is_finished(trial: FrozenTrial) -> bool:
    """A trial that was killed or interrupted is not: it says nothing of its settings."""
    return trial.state in (TrialState.COMPLETE, TrialState.PRUNED) or "error" in trial.user_attrs


def best_trial(study: optuna.Study) -> FrozenTrial | None:
    complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    return max(complete, key=lambda trial: trial.values[0], default=None)
