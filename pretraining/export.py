"""From a trained network to the file in the package."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from nuclei_features.nn import NucleiNetwork, TissueNetwork, as_batch, write_shipped

from .batches import Sheet

PLACE = 64  # px; what the nuclei of such a square share, beyond their types, says more of the place than of them
RECORD = {
    "description": "The tissue network of nuclei_features, with the heads that find nuclei; see docs/weights.md",
    "trained_on": "22 training images of CoNSeP, the training images of BRCA-M2C, TNBC, and crops of MIDOG++",
    "started_from": "timm/resnet18.a1_in1k, with facebook/dinov2-small as a teacher",
}


@torch.no_grad()
def export(network: NucleiNetwork, labelled: Sequence[Sheet], path: Path) -> None:
    """Calibrate the encoding on sheets with types, and write the weights."""
    readings = torch.cat([_readings(network.tissue, sheet) for sheet in labelled])
    squares = np.vstack([np.insert(sheet.points // PLACE, 0, i, axis=1) for i, sheet in enumerate(labelled)])
    places = np.unique(squares, axis=0, return_inverse=True)[1].ravel()
    types = np.concatenate([sheet.types[:, 0] for sheet in labelled])
    network.tissue.calibrate(readings, torch.from_numpy(places), torch.from_numpy(types))
    write_shipped(network, RECORD, path)


def _readings(network: TissueNetwork, sheet: Sheet) -> torch.Tensor:
    pixels = np.pad(sheet.pixels, [(32, 32), (32, 32), (0, 0)], "symmetric")
    points = torch.from_numpy(sheet.points + 32)
    return network.read(network.backbone(as_batch(pixels[None])), torch.zeros(len(points), dtype=torch.long), points)
