"""µm per pixel."""

import math
from numbers import Real

# Scanners of one make differ by a percent or so, and resampling for that would only blur the texture.
TOLERANCE = 0.02


def check_mpp(mpp: float | None) -> float | None:
    if mpp is not None and not (isinstance(mpp, Real) and 0 < mpp < math.inf):
        raise ValueError(f"mpp is {mpp!r}, but must be a positive number of µm per pixel, or None")
    return None if mpp is None else float(mpp)


def scale_between(own: float | None, wanted: float | None) -> float:
    """New pixels per old pixel; 1 if either size is unknown, or if they agree."""
    return 1.0 if own is None or wanted is None or abs(own / wanted - 1) <= TOLERANCE else own / wanted
