"""Measure the ranges of values that the shipped network's 8-bit form must hold. Run it whenever the weights change.

python -m pretraining.calibration --consep FOLDER --brca FOLDER --tnbc FOLDER --crops FOLDER
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from nuclei_features.nn import PATHOLOGY_INT8, calibrated, shipped_network, write_calibration
from nuclei_features.training import draw_patches
from nuclei_features.views.augment import ANY_LAB

from . import sets
from .batches import Sheet

SIDE, PATCHES_A_SET = 128, 32


def patches_of(fields: Sequence[sets.Field], random: np.random.Generator) -> Iterator[Tensor]:
    """Around nuclei, in any stain. Half have glass beyond their image's edge, as `find_nuclei` shows it."""
    sheets = [Sheet.of(field) for field in random.choice([own for own in fields if len(own.points)], PATCHES_A_SET)]
    centres = np.array([random.choice(sheet.points) for sheet in sheets])
    changes, mirrored = ANY_LAB.draw(len(sheets), random), np.arange(len(sheets)) % 2 == 0
    yield from draw_patches([sheet.pixels for sheet in sheets], centres, SIDE, changes, mirrored).images.split(8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sets.add_learnt_folders(parser)
    parser.add_argument("--out", type=Path, default=PATHOLOGY_INT8, help="default: the file in the package")
    args, random = parser.parse_args(), np.random.default_rng(0)
    batches = (batch for fields in sets.learnt_from(args).values() for batch in patches_of(fields, random))
    write_calibration(calibrated(shipped_network(), batches), args.out)


if __name__ == "__main__":
    main()
