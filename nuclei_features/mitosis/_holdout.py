"""Which images choose the threshold, and are not trained on."""

from typing import Any, NamedTuple

import numpy as np

from ..images import one_each
from ._places import Case

SHARE = 0.15
MIN_GROUPS = 4
ENOUGH = 1000  # mitoses


class Split(NamedTuple):
    held_out: np.ndarray  # whether each image is, as a whole
    cases: list[Case]  # of all the others
    judges: list[Case]


def split(cases: list[Case], domains: np.ndarray, given: Any, random: np.random.Generator) -> Split:
    """Hold out the `given` images, or about 15% of the mitoses: by slide, else by image, else as a strip."""
    counts = np.array([len(case.known) for case in cases])
    annotated = np.array([case.mitoses is not None for case in cases])
    if counts.sum() < 2:
        raise ValueError(f"points holds {counts.sum()} mitoses, too few to learn from and to choose a threshold by")
    if given is None and np.count_nonzero(counts) == 1:
        whole = cases[counts.argmax()]
        kept, strip = _strips(whole)
        return Split(np.zeros(len(cases), bool), [kept if case is whole else case for case in cases], [strip])
    held = _drawn(counts, domains, random) & annotated if given is None else _checked(given, counts)
    return Split(held, [cases[i] for i in np.flatnonzero(~held)], [cases[i] for i in np.flatnonzero(held & annotated)])


def _checked(given: Any, counts: np.ndarray) -> np.ndarray:
    held = np.array(one_each(given, len(counts), "held_out"))
    if held.dtype != bool:
        raise ValueError(f"held_out has dtype {held.dtype}, but must be True or False for each image")
    for side, name in ((held, "held-out"), (~held, "other")):
        if not counts[side].any():
            raise ValueError(f"the {name} images have no mitosis; change held_out so that both parts have some")
    return held


def _drawn(counts: np.ndarray, domains: np.ndarray, random: np.random.Generator) -> np.ndarray:
    groups = domains[:, domains.max(axis=0).argmax()] if domains.size else np.arange(len(counts))
    if len(np.unique(groups[counts > 0])) < MIN_GROUPS:
        groups = np.arange(len(counts))
    totals = np.bincount(groups, counts)
    wanted, chosen = min(SHARE * totals.sum(), ENOUGH), np.zeros(len(totals), bool)
    for group in random.permutation(len(totals)):
        if totals[group] == 0:
            chosen[group] = random.random() < wanted / totals.sum()
        else:
            chosen[group] = totals[chosen].sum() + totals[group] <= 1.2 * wanted
    if not totals[chosen].any():
        chosen[np.where(totals > 0, totals, np.inf).argmin()] = True
    return chosen[groups]


def _strips(case: Case) -> tuple[Case, Case]:
    """Cut between two mitoses, across the axis that they spread along."""
    axis = np.ptp(case.known, axis=0).argmax()
    places = np.unique(case.known[:, axis].round().clip(0, case.image.shape[1 - axis] - 1))
    if len(places) < 2:
        raise ValueError(f"all mitoses of image {case.image.name} are at one place; annotate at least two")
    first = len(places) - max(round(SHARE * len(places)), 1)
    cut = np.eye(2, dtype=int)[axis] * int(np.ceil(places[first - 1 : first + 1].mean()))
    end = np.array(case.image.shape[::-1])
    return case.cropped(0 * cut, np.where(cut, cut, end)), case.cropped(cut, end)
