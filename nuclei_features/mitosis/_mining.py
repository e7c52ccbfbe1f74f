"""Finding the false alarms that the network should train on."""

from dataclasses import replace

import numpy as np

from ..detection import Scanner
from ..nn import Runtime
from ._places import Case, survey

ALARMS_PER_MM2 = 100
SURVEYED_MM2 = 30


def mine(cases: list[Case], scanner: Scanner, runtime: Runtime, random: np.random.Generator) -> list[Case]:
    """The cases with the scanner's likeliest false alarms among their negatives."""
    annotated = [case for case in cases if case.mitoses is not None]
    alarms, area = {}, 0.0
    for case, tiles in zip(annotated, survey(annotated, scanner.mpp, SURVEYED_MM2, random), strict=True):
        found, tissue = scanner.scan(case.image, tiles, 1, runtime)
        alarms[case] = found[case.is_clear(found[:, :2])]
        area += tissue
    probabilities = np.sort(np.concatenate([[0], *(found[:, 2] for found in alarms.values())]))
    cut = probabilities[-int(ALARMS_PER_MM2 * area) - 1 :][0]
    mined = {case: np.vstack([case.negatives, found[found[:, 2] >= cut, :2]]) for case, found in alarms.items()}
    return [replace(case, negatives=mined.get(case, case.negatives)) for case in cases]
