"""The 68 hand-crafted features of Naylor et al., as numba kernels."""

from ._measure import DILATION, FEATURE_NAMES, measure

__all__ = ["DILATION", "FEATURE_NAMES", "measure"]
