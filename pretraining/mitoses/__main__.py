"""Train the mitosis detector's starting weights. Run it again to resume.

python -m pretraining.mitoses --consep FOLDER --brca FOLDER --tnbc FOLDER --crops FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from nuclei_features.nn import MITOSIS, DetectionLoss, PointDetector, Runtime, shipped_network, write_shipped

from .. import sets
from ..loop import train_round
from .batches import Batches
from .places import Places, Sheet, dark_spots, mitoses_of, peaks, with_own_labels

MPP, SIDE, BOX_UM, NECK_WIDTH = 0.4, 64, 11.3, 32
# No source has all its mitoses marked. After the first round, a peak of the first probability is taken for one, and
# a peak of the second is left out. Crops lie where a tumour divides most, so there a peak is likelier to be right.
SURE_AND_DOUBTFUL = {"crops": (0.8, 0.5), "other": (0.85, 0.65)}
LATER_ROUNDS = {"second": (1500, 0.001), "third": (2000, 0.0006)}  # steps and learning rate
RECORD = {
    "description": "The starting weights of the MitosisDetector of nuclei_features; see docs/weights.md",
    "trained_on": "crops of MIDOG++, 22 training images of CoNSeP, the training images of BRCA-M2C, and TNBC",
    "started_from": "the tissue network",
}


class Lesson(nn.Module):
    """The detector's network, with the backbone of the tissue network to start from, and its loss."""

    def __init__(self) -> None:
        super().__init__()
        backbone = shipped_network().tissue.backbone
        self.network, self.loss = PointDetector(backbone.config, NECK_WIDTH, False), DetectionLoss(BOX_UM / MPP, 0)
        self.network.backbone.load_state_dict(backbone.state_dict())

    def forward(self, images: Tensor, points: Tensor) -> dict[str, Tensor]:
        with Runtime(images.device).fastest().autocast():
            features = self.network.features(images)
        return {"detection": self.loss(self.network.cells([level.float() for level in features]), points).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sets.add_learnt_folders(parser)
    parser.add_argument("--checkpoints", type=Path, default=Path("results/mitoses"))
    parser.add_argument("--out", type=Path, default=MITOSIS, help="default: the file in the package")
    args = parser.parse_args()
    args.checkpoints.mkdir(parents=True, exist_ok=True)

    random = np.random.default_rng(0)
    fields = sets.learnt_from(args)
    tissue = fields["brca"] + fields["consep"] + fields["tnbc"]
    sheets = {
        "crops": [Sheet.of(field, MPP, True, random) for field in fields["crops"]],
        "other": [Sheet.of(field, MPP, False, random) for field in tissue],
    }

    def trained(lesson: Lesson, pools: list[tuple[Places, int]], name: str, steps: int, lr: float) -> Lesson:
        batches, checkpoint = Batches(pools, MPP, SIDE), args.checkpoints / f"{name}.pt"
        lesson = train_round(lesson, batches, {"detection": 1}, steps, lr, checkpoint)
        write_shipped(lesson.network, RECORD, args.out)
        return lesson

    torch.manual_seed(0)
    dark = {name: dark_spots(own, MPP) for name, own in sheets.items()}
    pools = [(mitoses_of(sheets["crops"]), 24), (dark["crops"], 14), (dark["other"], 26)]
    lesson = trained(Lesson(), pools, "first", 500, 0.001)

    found = {name: peaks(lesson.network, own).clear_of_mitoses(MPP) for name, own in sheets.items()}
    sheets = {name: with_own_labels(found[name], *SURE_AND_DOUBTFUL[name]) for name in sheets}
    dark = {name: dark_spots(own, MPP) for name, own in sheets.items()}
    for name, (steps, lr) in LATER_ROUNDS.items():
        # Other colours bring out other look-alikes, and those of earlier rounds stay.
        found = {source: found[source].plus(peaks(lesson.network, own, random)) for source, own in sheets.items()}
        hard = {source: found[source]._replace(sheets=own).clear_of_mitoses(MPP) for source, own in sheets.items()}
        pools = [(mitoses_of(sheets["crops"]), 22), (mitoses_of(sheets["other"]), 1)]
        pools += [(hard["crops"], 12), (hard["other"], 20), (dark["crops"], 4), (dark["other"], 5)]
        lesson = trained(lesson, pools, name, steps, lr)


if __name__ == "__main__":
    main()
