"""The paper's table for any encoders."""

import json
import time
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import f1_score, recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import check_scalar

from .._labels import encode_labels
from .._progress import counting
from ..files.atomic import atomic_write
from ..files.outputs import check_folder
from ..table import as_nuclei
from ._keys import describe_data, result_key
from ._scores import affordable_k, linear_probe
from ._settings import by_name, set_everywhere, values_of, with_params

COLUMNS = (
    *(f"{probe}_{score}" for probe in ("linear", "knn") for score in ("accuracy", "balanced_accuracy", "macro_f1")),
    "fit_seconds",
    "transform_seconds",
)


def evaluate(
    encoders: Any,
    train: pd.DataFrame,
    test: pd.DataFrame,
    *,
    repeats: int = 1,
    y: str = "type",
    checkpoint: str | Path | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Fit each encoder on `train`, and score a linear and a kNN classifier of its features on `test`.

    If an encoder fails, or on Ctrl-C, a warning says so and the rest of the table is still returned.

    Parameters
    ----------
    encoders : mapping from name to encoder, list, or one encoder
        One that is wrapped in a `FrozenEstimator` keeps its fit.
    train, test : DataFrame
        Nuclei tables of different images. Rows of `train` without a label still train the encoders.
    repeats : int, default=1
        Run `r` adds `r` to each encoder's `random_state`, None counting as 0.
    y : str, default="type"
        The column of labels.
    checkpoint : path, optional
        A folder that keeps each finished run, so that a later call with the same data and settings skips it.
    verbose : bool, default=True

    Returns
    -------
    DataFrame
        A row for each encoder. For `linear_` and `knn_`: `accuracy`, `balanced_accuracy` and `macro_f1`, from 0
        to 1; then `fit_seconds` and `transform_seconds`. Each has its deviation in a `_std` column.
    """
    named = by_name(encoders)
    check_scalar(repeats, "repeats", Integral, min_val=1)
    for name, table in (("train", train), ("test", test)):
        if y not in table or table[y].isna().all():
            raise ValueError(f"{name} has no labels in a column {y!r}; pass the column's name as y=")
    test = test[test[y].notna()]
    codes, _ = encode_labels(
        np.concatenate([train[y].to_numpy(object), test[y].to_numpy(object)]), len(train) + len(test), "evaluate"
    )
    train_codes, test_codes = codes[: len(train)], codes[len(train) :]
    if shared := set(as_nuclei(train).sources) & set(as_nuclei(test).sources):
        warnings.warn(f"image {shared.pop().name!r} is in both train and test, so scores will read high", stacklevel=2)
    k = affordable_k(int((train_codes >= 0).sum()))
    kept = None if checkpoint is None else _Checkpoint(checkpoint, train, test, y)

    runs: list[dict[str, Any]] = []
    errors = []
    with counting(len(named) * repeats, "evaluate", verbose, "runs", delay=0) as bar:
        for repeat, name in ((repeat, name) for repeat in range(repeats) for name in named):
            bar.set_postfix_str(name)
            encoder = _reseeded(clone(named[name]), repeat)
            if not verbose:
                set_everywhere(encoder, "verbose", False)
            record = kept.path_for(name, encoder, repeat) if kept else None
            try:
                if (scores := _recorded(record)) is None:
                    scores = _run(encoder, train, train[y], train_codes, test, test_codes, k)
                    if record:
                        with atomic_write(record) as temporary:
                            temporary.write_text(json.dumps(scores))
                runs.append({"encoder": name, **scores})
            except KeyboardInterrupt:
                if not runs:
                    raise
                warnings.warn(f"interrupted; the table holds the {len(runs)} finished runs", stacklevel=2)
                break
            except Exception as error:
                errors.append(error)
                warnings.warn(f"{name} failed: {type(error).__name__}: {error}", stacklevel=2)
            bar.update()
    if not runs:
        raise errors[0]
    groups = pd.DataFrame(runs).groupby("encoder")
    table = groups.mean().join(groups.std().add_suffix("_std")).assign(runs=groups.size())
    return table.reindex(pd.Index(list(named), name="encoder")).fillna({"runs": 0}).astype({"runs": int})


class _Checkpoint:
    """A folder with a file of scores for each finished run on these data."""

    def __init__(self, folder: str | Path, train: pd.DataFrame, test: pd.DataFrame, y: str) -> None:
        self._folder = check_folder(folder, "checkpoint")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._data = describe_data(train, train[y]) + describe_data(test, test[y])

    def path_for(self, name: str, encoder: Any, repeat: int) -> Path | None:
        key = result_key(self._data, [encoder, repeat], f"encoder {name!r}")
        return None if key is None else self._folder / f"{key}.json"


def _recorded(path: Path | None) -> dict[str, float] | None:
    """A run whose file is missing or damaged is done again."""
    if path is None:
        return None
    try:
        scores = json.loads(path.read_bytes())
        return {name: float(scores[name]) for name in COLUMNS}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _reseeded(encoder: Any, repeat: int) -> Any:
    seeds = values_of(encoder, "random_state").items()
    return with_params(
        encoder, {key: (seed or 0) + repeat for key, seed in seeds if seed is None or isinstance(seed, Integral)}
    )


def _run(
    encoder: Any, train: Any, labels: pd.Series, codes: np.ndarray, test: Any, truth: np.ndarray, k: int
) -> dict[str, float]:
    known, started = codes >= 0, time.monotonic()
    if known.all() and hasattr(encoder, "fit_transform"):
        features = encoder.fit_transform(train, labels)
    else:
        features = encoder.fit(train, labels).transform(train[known])
    fitted = time.monotonic()
    test_features = encoder.transform(test)
    seconds = {"fit_seconds": fitted - started, "transform_seconds": time.monotonic() - fitted}
    scores, present = {}, np.unique(truth)
    for name, probe in (("linear", linear_probe()), ("knn", KNeighborsClassifier(k))):
        predicted = probe.fit(features, codes[known]).predict(test_features)
        scores[f"{name}_accuracy"] = float((predicted == truth).mean())
        scores[f"{name}_balanced_accuracy"] = float(recall_score(truth, predicted, labels=present, average="macro"))
        scores[f"{name}_macro_f1"] = float(f1_score(truth, predicted, average="macro", zero_division=0))
    return scores | seconds
