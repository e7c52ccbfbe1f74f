"""How far to trust a classifier, from its predictions for labels that it did not learn from."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pandas as pd

from .._records import record
from ..files.names import first_few
from ..selection import ImageKFold
from ..table import NucleiArray
from ._hardness import Correction, Ease

N_FOLDS = 5
ENOUGH_LABELS, ENOUGH_IMAGES = 10, 3
N_DRAWS, LEVELS = 400, (0.025, 0.975)
MOST_GROUPS = 2000  # to resample; more are merged at random
UNSCORED = -1


@record("validation")
class Validation:
    """What folds of whole images say of a classifier.

    Attributes
    ----------
    confusion : array of shape (n_classes, n_classes)
        Held-out labels, with a row for each true class and a column for each predicted one.
    scores : DataFrame
        `precision`, `recall`, `f1`, `labels`, `f1_low` and `f1_high` of each class.
    accuracy : three floats
        The estimate, and the ends of its 95% interval.
    method : str
    caveats : list of str
    """

    confusion: Annotated[np.ndarray, "confusion"]
    scores: Annotated[pd.DataFrame, "scores"]
    accuracy: Annotated[tuple[float, ...], "accuracy"]
    method: Annotated[str, "method"]
    caveats: Annotated[list[str], "caveats"]


def validate(
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
    nuclei: NucleiArray,
    codes: np.ndarray,
    classes: np.ndarray,
    groups: Any = None,
    ease: Ease | None = None,
) -> Validation:
    """`predict(train, test)` learns from some of these labelled rows, and gives the classes of others.

    With their `ease`, which `predict` completes, the scores are corrected for their being harder than most.
    """
    unit = "image" if groups is None else "group"
    units = pd.factorize(nuclei.image_names() if groups is None else groups)[0]
    n_units = units.max() + 1
    folds = _folds(nuclei, groups, n_units)
    predicted, caveats = np.full(len(codes), UNSCORED), []
    for train, test in folds:
        # A class that the other folds lack could only be missed, which says nothing of the model that has seen it.
        known = np.unique(codes[train])
        if len(known) > 1 and len(test := test[np.isin(codes[test], known)]):
            try:
                predicted[test] = predict(train, test)
            except ValueError as error:  # such as a kNN with more neighbours than this fold has labels
                caveats = [f"some folds could not be scored: {error}"]
    is_scored = predicted != UNSCORED
    tallies = np.zeros((min(n_units, MOST_GROUPS), len(classes), len(classes)))
    np.add.at(tallies, (units[is_scored] % MOST_GROUPS, codes[is_scored], predicted[is_scored]), 1)
    correction = None if ease is None else Correction.needed(ease, is_scored, predicted, codes)
    scores, accuracy = _with_intervals(tallies, correction)
    scores.insert(3, "labels", np.bincount(codes))

    if n_units < ENOUGH_IMAGES:
        caveats.append(
            f"the labels are from {n_units} {unit}{'s' if n_units > 1 else ''}, too few to tell how the classifier "
            f"does on others; label at least {ENOUGH_IMAGES}"
        )
    if few := [str(name) for name in classes[scores["labels"] < ENOUGH_LABELS]]:
        caveats.append(f"too few labels to tell how well it finds {first_few(few)}; give each at least {ENOUGH_LABELS}")
    is_narrow = (pd.Series(units).groupby(codes).nunique() < 2) | scores["recall"].isna()
    if n_units > 1 and (narrow := [str(name) for name in classes[is_narrow]]):
        caveats.append(f"the labels of {first_few(narrow)} are from too few {unit}s to be scored; label them in others")
    method = f"{len(folds)} folds of " + (f"{n_units:,} whole {unit}s" if n_units > 1 else "strips of one image")
    if correction is not None:
        method += ", corrected for their being harder than most nuclei"
    return Validation(tallies.sum(axis=0).astype(np.int64), scores, accuracy, method, caveats)


def _folds(nuclei: NucleiArray, groups: Any, n_units: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if n_units == 1 and groups is not None:
        raise ValueError("groups has one value among the labelled rows, so nothing can be held out; leave it out")
    return list(ImageKFold(min(N_FOLDS, n_units if n_units > 1 else len(nuclei))).split(nuclei, groups=groups))


def _with_intervals(tallies: np.ndarray, correction: Correction | None) -> tuple[pd.DataFrame, tuple[float, ...]]:
    """From a confusion matrix for each image.

    An interval spans two: one for the chance in which nuclei were labelled (Jeffreys' posterior), which rules when
    labels are few, and one for the chance in which images were (a Bayesian bootstrap), which rules when they are many.
    """
    confusion, random = tallies.sum(axis=0), np.random.default_rng(0)
    is_scored, n = confusion.any(axis=1), len(confusion)
    prior = np.where(np.eye(n), 0.5, 0.5 / (n - 1)) * is_scored[:, None]
    by_nuclei = random.gamma(confusion + prior, size=(N_DRAWS, n, n))
    by_images = np.tensordot(random.exponential(size=(N_DRAWS, len(tallies))), tallies, 1)
    if correction is not None:
        errors = random.normal(size=N_DRAWS)
        confusion = correction.apply(confusion)
        by_nuclei, by_images = correction.apply(by_nuclei, errors), correction.apply(by_images, errors)
    ends = np.array([np.quantile(_measures(draws)[2], LEVELS, axis=0) for draws in (by_nuclei, by_images)])
    precision, recall, f1 = _measures(confusion)
    low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    scores = pd.DataFrame({"precision": precision, "recall": recall, "f1": f1, "f1_low": low, "f1_high": high})
    accuracy = float(f1[-1]), float(low[-1]), float(high[-1])
    return scores[:-1].where(pd.Series(is_scored), axis=0), accuracy


def _measures(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision, recall and F1 of each class, and last of all classes together, where each equals the accuracy."""
    right, true, predicted = (
        np.concatenate([counts, counts.sum(axis=-1, keepdims=True)], axis=-1)
        for counts in (np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(axis=-1), confusion.sum(axis=-2))
    )
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(right / predicted), right / true, 2 * right / (true + predicted)
