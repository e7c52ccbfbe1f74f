"""Finding the false alarms that the main network should train on."""

from dataclasses import replace

import numpy as np

from ..detection import Scanner
from ..nn import Runtime
from ._places import Case, survey

CANDIDATES_PER_MM2 = 180  # how many false alarms of the training images the screen lets through
SURVEYED_MM2 = 30
MAX_CUT = 0.2


def mine(cases: list[Case], screen: Scanner, runtime: Runtime, random: np.random.Generator) -> tuple[list[Case], float]:
    """The cases with the screen's likeliest false alarms among their negatives, and the least probability of those."""
    annotated = [case for case in cases if case.mitoses is not None]
    alarms, area = {}, 0.0
    for case, tiles in zip(annotated, survey(annotated, screen.mpp, SURVEYED_MM2, random), strict=True):
        found, tissue = screen.scan(case.image, tiles, 1, runtime)
        alarms[case] = found[case.is_clear(found[:, :2])]
        area += tissue
    probabilities = np.sort(np.concatenate([[0], *(found[:, 2] for found in alarms.values())]))
    cut = float(probabilities[-int(CANDIDATES_PER_MM2 * area) - 1 :][0])
    mined = {case: np.vstack([case.negatives, found[found[:, 2] >= cut, :2]]) for case, found in alarms.items()}
    return [replace(case, negatives=mined.get(case, case.negatives)) for case in cases], min(cut, MAX_CUT)
