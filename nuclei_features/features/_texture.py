"""The family "texture": the 13 features of Haralick et al. (1973) on the nuclear stain, as mahotas computes them."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from .._jit import inline_kernel, kernel
from .._records import record
from ._canvas import at
from ._family import Region, Specimen
from ._unmixing import Unmixing, amount, densities

NAMES = (
    *("angular_second_moment", "contrast", "correlation", "variance", "inverse_difference_moment"),
    *("sum_average", "sum_variance", "sum_entropy", "entropy", "difference_variance", "difference_entropy"),
    *("information_correlation_1", "information_correlation_2"),
)
DIRECTIONS = 4
N_LOG_N = np.arange(4096) * np.log2(np.arange(4096).clip(min=1))


@record("texture_family")
class Texture:
    """The first stain's density is cut into `n_levels` grey levels of width `level_width`, the last of them open."""

    unmixing: Annotated[Unmixing, "unmixing"]
    distances_um: Annotated[Sequence[float], "distances_um"]
    n_levels: Annotated[int, "n_levels"] = 32
    level_width: Annotated[float, "level_width"] = 0.05

    margin_um = 0.0

    @property
    def names(self) -> list[str]:
        return [f"haralick_{name}_{distance:g}um" for distance in self.distances_um for name in NAMES]

    def measure(self, specimen: Specimen) -> np.ndarray:
        distances = np.array([max(round(distance / specimen.mpp), 1) for distance in self.distances_um])
        features = _measure(specimen.region, self.unmixing.weights / self.level_width, self.n_levels, distances)
        return features.reshape(len(features), -1)


@kernel
def _measure(region: Region, weights: np.ndarray, n_levels: int, distances: np.ndarray) -> np.ndarray:
    features = np.zeros((len(region.boxes), len(distances), len(NAMES)))
    pairs = np.zeros((DIRECTIONS, n_levels + 1, n_levels + 1), np.int32)
    margins = np.zeros((3, 2 * n_levels), np.int64)
    for i in range(len(region.boxes)):
        box, runs = region.boxes[i], region.runs[region.starts[i] : region.starts[i + 1]]
        side = max(box[2] - box[0], box[3] - box[1])
        reach = min(distances.max(), side)
        stride = box[3] - box[1] + reach
        levels, inside, lowest, highest = _levels(region.pixels, box, runs, weights, n_levels, stride, reach)
        for d in range(len(distances)):
            row, used = features[i, d], 0
            # A nucleus that holds no pair so far apart has each pixel paired with itself.
            for distance in (min(distances[d], side), 0):
                if not used:
                    _count_pairs(levels, inside, stride, distance, pairs)
                    for direction in range(DIRECTIONS):
                        used += _add_features(pairs[direction], lowest, highest, margins, row)
            for k in range(len(row)):
                row[k] /= used
    return features


@kernel
def _levels(
    pixels: np.ndarray, box: np.ndarray, runs: np.ndarray, weights: np.ndarray, n_levels: int, stride: int, reach: int
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The box's grey levels, flat, with `n_levels` outside the nucleus; the nucleus's indices; its range of levels."""
    top, left, height, width = box[0], box[1], box[2] - box[0], box[3] - box[1]
    levels, inside = np.full((height + reach) * stride, n_levels, np.uint8), np.empty(height * width, np.uint32)
    n, lowest, highest = 0, n_levels, 0
    for k in range(len(runs)):
        y = runs[k, 0]
        for x in range(runs[k, 1], runs[k, 2]):
            red, green, blue = densities(pixels, top + y, left + x)
            level = min(int(amount(weights, 0, red, green, blue)), n_levels - 1)
            levels[at(y * stride + x)], inside[at(n)] = level, y * stride + x
            n, lowest, highest = n + 1, min(lowest, level), max(highest, level)
    return levels, inside[:n], lowest, highest


@kernel
def _count_pairs(levels: np.ndarray, inside: np.ndarray, stride: int, distance: int, pairs: np.ndarray) -> None:
    """To the right and in three directions down. A pair that ends outside lands in the last column, and is unused."""
    across, down = at(distance), at(distance * stride)
    for k in range(len(inside)):
        i = at(inside[k])
        level = levels[i]
        pairs[0, level, levels[i + across]] += 1
        pairs[1, level, levels[i + down + across]] += 1
        pairs[2, level, levels[i + down]] += 1
        pairs[3, level, levels[i + down - across]] += 1


@kernel
def _add_features(pairs: np.ndarray, lowest: int, highest: int, margins: np.ndarray, row: np.ndarray) -> bool:
    """Add one direction's features to `row`, unless it has no pair. `pairs` and `margins` are left empty.

    The co-occurrence matrix counts each pair both ways. As it is symmetric, its two margins are equal, and all but
    two features follow from the distributions of a level, of the sum of two, and of their difference.
    """
    singles, sums, differences = margins[0], margins[1], margins[2]
    total, squares, n_log_n = _fold(pairs, lowest, highest, singles, sums, differences)
    if not total:
        return False
    homogeneity = 0.0
    for k in range(highest - lowest + 1):
        homogeneity += differences[k] / (1 + k * k)
    bits = np.log2(total)
    entropy = bits - n_log_n / total
    _, variance, single_entropy = _summary(singles, lowest, highest, total, bits)
    sum_mean, sum_variance, sum_entropy = _summary(sums, 2 * lowest, 2 * highest, total, bits)
    difference_mean, difference_variance, difference_entropy = _summary(differences, 0, highest - lowest, total, bits)
    contrast = difference_variance + difference_mean * difference_mean
    information = max(2 * single_entropy - entropy, 0.0)  # that one pixel of a pair gives about the other
    row[0] += squares / total / total
    row[1] += contrast
    row[2] += 1 - contrast / (2 * variance) if variance else 1.0
    row[3] += variance
    row[4] += homogeneity / total
    row[5] += sum_mean
    row[6] += sum_variance
    row[7] += sum_entropy
    row[8] += entropy
    row[9] += difference_variance
    row[10] += difference_entropy
    row[11] -= information / single_entropy if variance else 0.0
    row[12] += np.sqrt(1 - np.exp(-2 * information))
    return True


@inline_kernel
def _fold(
    pairs: np.ndarray, lowest: int, highest: int, singles: np.ndarray, sums: np.ndarray, differences: np.ndarray
) -> tuple[int, int, float]:
    """Move the pairs into the three distributions. Return the sums of n, n² and n log n over the symmetric matrix."""
    total = squares = 0
    n_log_n = 0.0
    for low in range(lowest, highest + 1):
        i = at(low)
        own = 2 * pairs[i, i]
        pairs[i, i] = 0
        sums[i + i] += own
        differences[0] += own
        total, squares, n_log_n = total + own, squares + own * own, n_log_n + _n_log_n(own)
        for high in range(low + 1, highest + 1):
            j = at(high)
            n = pairs[i, j] + pairs[j, i]
            pairs[i, j] = pairs[j, i] = 0
            own += n
            singles[j] += n
            sums[i + j] += 2 * n
            differences[j - i] += 2 * n
            total, squares, n_log_n = total + 2 * n, squares + 2 * n * n, n_log_n + 2 * _n_log_n(n)
        singles[i] += own
    return total, squares, n_log_n


@inline_kernel
def _summary(counts: np.ndarray, first: int, last: int, total: int, bits: float) -> tuple[float, float, float]:
    """The mean, variance and entropy of a distribution, which is left empty. `bits` is log₂ of `total`."""
    moment = second_moment = 0
    n_log_n = 0.0
    for k in range(first, last + 1):
        n = counts[at(k)]
        counts[at(k)] = 0
        moment, second_moment, n_log_n = moment + n * k, second_moment + n * k * k, n_log_n + _n_log_n(n)
    return moment / total, (second_moment * total - moment * moment) / (total * total), bits - n_log_n / total


@inline_kernel
def _n_log_n(n: int) -> float:
    return N_LOG_N[at(n)] if n < len(N_LOG_N) else n * np.log2(n)
