"""Shape features, as scikit-image's `regionprops` defines them."""

import numpy as np

from .._jit import kernel
from ..masks import second_moments
from ._canvas import at

# A border pixel's share of the perimeter, by 1 + 2 × its side neighbours + 10 × its corner ones on the border.
LENGTHS = np.zeros(50)
LENGTHS[[5, 7, 15, 17, 25, 27]] = 1
LENGTHS[[21, 33]] = np.sqrt(2)
LENGTHS[[13, 23]] = (1 + np.sqrt(2)) / 2


@kernel
def principal_variances(runs: np.ndarray) -> tuple[float, float]:
    """Of the pixels' places along the nucleus's long axis, and across it."""
    xx, yy, xy = second_moments(runs)
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return middle + spread, max(middle - spread, 0.0)


@kernel
def elongation(runs: np.ndarray) -> float:
    major, minor = principal_variances(runs)
    return np.sqrt(minor / major) if major > 0 else 0.0


@kernel
def perimeter(mask: np.ndarray, inside: np.ndarray, stride: int) -> float:
    border = np.zeros_like(mask)
    for i in inside:
        border[i] = 1 - (mask[at(i - 1)] & mask[at(i + 1)] & mask[at(i - stride)] & mask[at(i + stride)])
    total = 0.0
    for i in inside:
        if border[i]:
            up, down = i - stride, i + stride
            sides = border[at(i - 1)] + border[at(i + 1)] + border[at(up)] + border[at(down)]
            corners = border[at(up - 1)] + border[at(up + 1)] + border[at(down - 1)] + border[at(down + 1)]
            total += LENGTHS[at(1 + 2 * sides + 10 * corners)]
    return total
