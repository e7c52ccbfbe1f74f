"""How a trained encoder comes by its view of the surroundings: where the network starts, and whether it learns."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ..nn import Runtime, TissueNetwork, on_cpu, pretrained_resnet, restore, shipped_network
from ..table import NucleiArray
from ..views.tiles import some_rows
from ._objective import OnPatches
from ._surroundings import Surroundings

# The factor on the learning rate, for each start. The more a network knows, the more it has to lose.
LR_FACTORS = {"pathology": 0.1, "imagenet": 0.2, None: 0.5}
# Without labels, a short training teaches the head less than the backbone's own readings hold.
UNTAUGHT_DETAIL_WEIGHT = 2.0
LEAST_ROWS = 512  # for a calibration; with fewer, the network's output stays as it is
LEAST_IN_SLIDE = 10  # fewer rows say little of their slide


@dataclass(frozen=True)
class Context:
    """A tissue network during an encoder's fit."""

    network: TissueNetwork
    is_shipped: bool
    learns: bool

    @classmethod
    def starting_from(cls, weights: str | None, side_um: float | None, has_labels: bool) -> Self:
        """`side_um` is that of the wide view, if it is not to be the usual one."""
        start = shipped_network().tissue if weights == "pathology" else TissueNetwork()
        if weights == "imagenet":
            start.backbone.load_state_dict(pretrained_resnet("resnet18", len(start.config["blocks"])).state_dict())
        config = dict(start.config)
        if side_um is not None:
            *near, (stage, radius) = start.readings
            config["readings"] = [*near, (stage, max(radius * side_um / wide_view_um(start), 1))]
        if weights != "pathology" and not has_labels:
            config["detail_weight"] = UNTAUGHT_DETAIL_WEIGHT
        network = restore(TissueNetwork, config, start.state_dict())
        return cls(network, is_shipped=weights == "pathology", learns=learns(weights, has_labels))

    @property
    def close_up_weight(self) -> float:
        """Beside this network's encoding, both being of unit length. It has less to add to the shipped one."""
        return 0.4 if self.learns else 0.2

    def branch(self) -> OnPatches:
        return OnPatches(self.network, keeps_statistics=self.is_shipped)

    def surroundings(
        self, nuclei: NucleiArray, classes: np.ndarray | None, n_rows: int, runtime: Runtime
    ) -> Surroundings:
        """The network as it is now. If it has learnt, its output is set anew, from so many of the nuclei."""
        if not self.learns:
            return Surroundings.shipped(self.network, runtime)
        network = copy.deepcopy(self.network)
        on_cpu(network)
        found = Surroundings.trained(network, nuclei, runtime)
        if n_rows >= LEAST_ROWS:
            chosen = some_rows(nuclei, n_rows, np.random.default_rng(0))
            read, readings = zip(*found.read(nuclei[chosen], runtime), strict=True)
            rows = chosen[np.concatenate(read)]
            slides = nuclei.codes[rows]
            slides = np.where(np.bincount(slides)[slides] < LEAST_IN_SLIDE, -1, slides)
            known = None if classes is None else torch.from_numpy(classes[rows])
            found.network.calibrate(torch.cat(readings).cpu(), torch.from_numpy(slides), known)
        return found


def learns(weights: str | None, has_labels: bool) -> bool:
    """Whether the tissue network is trained. Without labels, a training has nothing to add to the shipped one."""
    return weights != "pathology" or has_labels


def wide_view_um(network: TissueNetwork) -> float:
    """The side of the network's widest reading."""
    stage, radius = network.readings[-1]
    return 2 * radius * network.backbone.strides[stage] * network.mpp
