"""The 68 hand-crafted features of Naylor et al., as numba kernels."""

from ._measure import FEATURE_NAMES, measure

__all__ = ["FEATURE_NAMES", "measure"]
