"""Which images choose the threshold, and are not trained on."""

import warnings
from typing import Any

import numpy as np

from ._images import one_each

SHARE = 0.15
MIN_GROUPS = 4
ENOUGH = 1000  # mitoses


def held_out_images(
    points: list[np.ndarray | None], domains: np.ndarray, given: Any, random: np.random.Generator
) -> np.ndarray:
    """Whether each image is held out: as `given`, or whole slides with about 15% of the mitoses."""
    counts = np.array([0 if own is None else len(own) for own in points])
    if not counts.any():
        raise ValueError("points holds no mitosis, so there is nothing to learn; annotate at least one")
    if given is not None:
        held = np.array(one_each(given, len(points), "held_out"))
        if held.dtype != bool:
            raise ValueError(f"held_out has dtype {held.dtype}, but must be True or False for each image")
        for side, name in ((held, "held-out"), (~held, "other")):
            if not counts[side].any():
                raise ValueError(f"the {name} images have no mitosis; change held_out so that both parts have some")
        return held
    groups = np.arange(len(points))
    if domains.size and len(np.unique((finest := domains[:, domains.max(axis=0).argmax()])[counts > 0])) >= MIN_GROUPS:
        groups = finest
    totals = np.bincount(groups, counts)
    if np.count_nonzero(totals) == 1:
        warnings.warn(
            "only one image has mitoses, so the threshold is chosen on the training data and may be too high",
            stacklevel=3,
        )
        return np.zeros(len(points), bool)
    wanted, chosen = min(SHARE * totals.sum(), ENOUGH), np.zeros(len(totals), bool)
    for group in random.permutation(len(totals)):
        if totals[group] == 0:
            chosen[group] = random.random() < wanted / totals.sum()
        else:
            chosen[group] = totals[chosen].sum() + totals[group] <= 1.2 * wanted
    if not totals[chosen].any():
        chosen[np.where(totals > 0, totals, np.inf).argmin()] = True
    return chosen[groups] & np.array([own is not None for own in points])
