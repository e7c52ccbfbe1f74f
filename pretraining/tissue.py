"""Train the tissue network and its heads. Run it again to resume.

python -m pretraining.tissue --consep FOLDER --brca FOLDER --tnbc FOLDER --crops FOLDER
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from nuclei_features.nn import PATHOLOGY

from . import sets
from .batches import Pool, Sheet, draw_batch
from .export import export
from .loop import train_round
from .mosaics import mosaics
from .objective import FIRST_WEIGHTS, WEIGHTS, Lessons
from .outlines import with_own_outlines
from .teacher import Teacher

SHARES = {"consep": 4, "tnbc": 1, "brca": 4, "crops": 2}  # of the patches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sets.add_learnt_folders(parser)
    parser.add_argument("--checkpoints", type=Path, default=Path("results/tissue"))
    parser.add_argument("--out", type=Path, default=PATHOLOGY, help="default: the file in the package")
    args = parser.parse_args()
    args.checkpoints.mkdir(parents=True, exist_ok=True)

    learnt = sets.learnt_from(args)
    fields = {name: learnt[name] for name in SHARES}
    fields["crops"] = mosaics(fields["crops"], np.random.default_rng(0))
    sheets = {name: [Sheet.of(field, is_complete=name != "crops") for field in own] for name, own in fields.items()}
    teacher = Teacher([sheet for own in sheets.values() for sheet in own], args.checkpoints / "teacher")

    def batches() -> Callable:
        pools = [Pool([teacher.taught(sheet) for sheet in sheets[name]], share) for name, share in SHARES.items()]
        return partial(draw_batch, pools)

    torch.manual_seed(0)
    lessons = train_round(Lessons(), batches(), FIRST_WEIGHTS, 2000, 0.002, args.checkpoints / "first.pt")
    lessons = train_round(lessons, batches(), WEIGHTS, 7000, 0.002, args.checkpoints / "second.pt")
    network, labelled = lessons.network, sheets["consep"] + sheets["brca"]
    sheets["brca"] = [
        with_own_outlines(network, s, f.types) for s, f in zip(sheets["brca"], fields["brca"], strict=True)
    ]
    sheets["crops"] = [with_own_outlines(network, sheet, None) for sheet in sheets["crops"]]
    lessons = train_round(lessons, batches(), WEIGHTS, 2000, 0.0005, args.checkpoints / "third.pt")
    export(lessons.network, labelled, args.out)


if __name__ == "__main__":
    main()
