"""Training any network through skorch: one schedule, one sampler of patches, and one wiring of stains and RP-DAC."""

from ._adaptation import Adaptation
from ._augmenter import Augmenter
from ._loop import Trained, train
from ._net import AfterUpdate, Batch, Optimisation
from ._patches import Patches, draw_patches
from ._schedule import Budget, Schedule

__all__ = [
    "Adaptation",
    "AfterUpdate",
    "Augmenter",
    "Batch",
    "Budget",
    "Optimisation",
    "Patches",
    "Schedule",
    "Trained",
    "draw_patches",
    "train",
]
