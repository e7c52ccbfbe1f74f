"""From RGB to the optical density of each stain, by colour deconvolution (Ruifrok and Johnston, 2001)."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import numpy as np

from .._jit import fast_kernel, inline_kernel
from .._records import record
from ._canvas import at

# Each stain's optical density in red, green and blue, as the paper and scikit-image give it.
VECTORS = {"hematoxylin": (0.65, 0.70, 0.29), "eosin": (0.07, 0.99, 0.11), "dab": (0.27, 0.57, 0.78)}
# Of each 8-bit value. Black, whose density is infinite, counts as 1.
DENSITY = -np.log10(np.arange(256).clip(min=1) / 255)
LEAST_VOLUME = 0.01  # that the stains' vectors span; below it, unmixing would multiply noise by over a hundred


@record("unmixing")
class Unmixing:
    """`weights` has a row for each stain, which gives its density from those of red, green and blue."""

    stains: Annotated[Sequence[str], "stains"]
    weights: Annotated[np.ndarray, "weights"]

    @classmethod
    def of(cls, stains: Sequence[str] | Mapping[str, Sequence[float]]) -> Self:
        """From two or three names in `VECTORS`, or any names with their vectors."""
        if isinstance(stains, Mapping):
            vectors = [_unit_vector(name, vector) for name, vector in stains.items()]
        elif isinstance(stains, list | tuple) and all(name in tuple(VECTORS) for name in stains):
            vectors = [np.array(VECTORS[name]) for name in stains]
        else:
            vectors = []
        if len(vectors) not in (2, 3):
            raise ValueError(
                f"stains is {stains!r}, but must be two or three of {tuple(VECTORS)}, or a dict that gives "
                "two or three stains their optical densities in red, green and blue"
            )
        # Beside two stains, what neither explains is at right angles to both.
        matrix = np.array([*vectors, np.cross(vectors[0], vectors[1])][:3])
        if abs(np.linalg.det(matrix)) < LEAST_VOLUME:
            raise ValueError(f"stains is {stains!r}, whose colours are too alike to be told apart; leave one out")
        return cls(tuple(stains), np.linalg.inv(matrix).T[: len(vectors)].copy())


def _unit_vector(name: str, vector: Sequence[float]) -> np.ndarray:
    values = np.asarray(vector)
    if values.shape != (3,) or values.dtype.kind not in "iuf" or not 0 < np.linalg.norm(values) < np.inf:
        raise ValueError(f"stains has {vector!r} for {name!r}, but needs three numbers, such as (0.65, 0.70, 0.29)")
    return values / np.linalg.norm(values)


@inline_kernel
def densities(pixels: np.ndarray, y: int, x: int) -> tuple[float, float, float]:
    """Of one pixel's red, green and blue."""
    row, column = at(y), at(x)
    return DENSITY[pixels[row, column, 0]], DENSITY[pixels[row, column, 1]], DENSITY[pixels[row, column, 2]]


@inline_kernel
def amount(weights: np.ndarray, stain: int, red: float, green: float, blue: float) -> float:
    """One stain's density. A colour that no mixture gives would have a negative one, which counts as none."""
    return max(weights[stain, 0] * red + weights[stain, 1] * green + weights[stain, 2] * blue, 0.0)


@fast_kernel
def unmix(colours: np.ndarray, weights: np.ndarray, stain: int, values: np.ndarray) -> None:
    """Fill `values` with one stain's density, from `densities` of many pixels as three rows."""
    for k in range(len(values)):
        values[k] = amount(weights, stain, colours[0, k], colours[1, k], colours[2, k])


@fast_kernel
def mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for k in range(len(values)):
        value = np.float64(values[k])
        total += value
        squares += value * value
    mean = total / len(values)
    return mean, np.sqrt(max(squares / len(values) - mean * mean, 0.0))
