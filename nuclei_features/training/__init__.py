"""Training any network through skorch, for a number of steps or up to a deadline."""

from ._adaptation import Adapted
from ._loop import Objective, train
from ._patches import Patches, draw_patches
from ._schedule import Schedule

__all__ = ["Adapted", "Objective", "Patches", "Schedule", "draw_patches", "train"]
