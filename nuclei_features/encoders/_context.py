"""How a trained encoder comes by its view of the surroundings: where the network starts, and whether it learns."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ..nn import Runtime, TissueNetwork, on_cpu, pretrained_resnet, restore, shipped_network, slide_part
from ..table import NucleiArray
from ..views.tiles import some_rows
from ._objective import OnPatches
from ._surroundings import Surroundings

# The factor on the learning rate, for each start. The more a network knows, the more it has to lose.
LR_FACTORS = {"pathology": 0.1, "imagenet": 0.2, None: 0.5}
LEAST_ROWS = 512  # for a calibration; with fewer, the network's output stays as it is
LEAST_IN_SLIDE = 10  # fewer rows say little of their slide


@dataclass(frozen=True)
class Context:
    """A tissue network during an encoder's fit."""

    network: TissueNetwork
    is_shipped: bool
    learns: bool

    @classmethod
    def starting_from(cls, weights: str | None, side_um: float | None, tunes_shipped: bool) -> Self:
        """`side_um` is that of the wide view, if it is not to be the usual one."""
        shipped = shipped_network().tissue
        config = dict(shipped.config)
        if side_um is not None:
            *near, (stage, radius) = shipped.readings
            config["readings"] = [*near, (stage, max(radius * side_um / wide_view_um(shipped), 1))]
        if weights == "pathology":
            return cls(restore(TissueNetwork, config, shipped.state_dict()), is_shipped=True, learns=tunes_shipped)
        network = TissueNetwork(**config)
        if weights == "imagenet":
            network.backbone.load_state_dict(pretrained_resnet("resnet18", len(config["blocks"])).state_dict())
        return cls(network, is_shipped=False, learns=True)

    def branch(self) -> OnPatches:
        return OnPatches(self.network, keeps_statistics=self.is_shipped)

    def surroundings(self, nuclei: NucleiArray, n_rows: int, runtime: Runtime) -> Surroundings:
        """The network as it is now. If it has learnt, its output is set anew, from so many of the nuclei."""
        if not self.learns:
            return Surroundings(self.network)
        found = Surroundings(copy.deepcopy(self.network))
        on_cpu(found.network)
        if n_rows >= LEAST_ROWS:
            some = nuclei[some_rows(nuclei, n_rows, np.random.default_rng(0))]
            rows, parts = zip(*found.read(some, runtime), strict=True)
            readings, slides = torch.cat(parts).cpu(), some.codes[np.concatenate(rows)]
            slides = np.where(np.bincount(slides)[slides] < LEAST_IN_SLIDE, -1, slides)
            found.network.calibrate(readings, slide_part(readings, torch.from_numpy(slides)))
        return found


def wide_view_um(network: TissueNetwork) -> float:
    """The side of the network's widest reading."""
    stage, radius = network.readings[-1]
    return 2 * radius * network.backbone.strides[stage] * network.mpp
