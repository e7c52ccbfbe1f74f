"""The family "stains": each stain's optical density within the nucleus."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from .._jit import fast_kernel, kernel
from .._records import record
from ._canvas import at
from ._distance import FAR, painted, squared_distances
from ._family import Region, Specimen
from ._unmixing import Unmixing, densities, mean_and_deviation, unmix

ZONES = ("center", "middle", "rim")


@record("stains_family")
class Stains:
    unmixing: Annotated[Unmixing, "unmixing"]
    percentiles: Annotated[Sequence[int], "percentiles"] = (10, 25, 50, 75, 90)

    margin_um = 0.0

    @property
    def names(self) -> list[str]:
        statistics = ["mean", "std", *(f"q{percent}" for percent in self.percentiles), *ZONES]
        return [f"{stain}_{statistic}" for stain in self.unmixing.stains for statistic in statistics]

    def measure(self, specimen: Specimen) -> np.ndarray:
        features = _measure(specimen.region, self.unmixing.weights, np.array(self.percentiles) / 100)
        return features.reshape(len(features), -1)


@kernel
def _measure(region: Region, weights: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    features = np.empty((len(region.boxes), len(weights), 2 + len(quantiles) + len(ZONES)), np.float32)
    for i in range(len(region.boxes)):
        runs = region.runs[region.starts[i] : region.starts[i + 1]]
        colours, depths = _gather(region.pixels, region.boxes[i], runs)
        rim, middle = _zone_limits(depths)
        values = np.empty(len(depths), np.float32)
        for stain in range(len(weights)):
            row = features[i, stain]
            unmix(colours, weights, stain, values)
            row[0], row[1] = mean_and_deviation(values)
            _quantiles(values, quantiles, row[2:])
            row[-3], row[-2], row[-1] = _zone_means(values, depths, rim, middle)
    return features


@kernel
def _gather(pixels: np.ndarray, box: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the nucleus's pixels: the densities of their colours, and their squared distances to the outside."""
    top, left, height, width = box[0], box[1], box[2] - box[0], box[3] - box[1]
    stride = width + 2
    distances = squared_distances(painted(runs, height, width, 1, FAR, 0), stride, (min(height, width) + 1) // 2)
    colours, depths, n = np.empty((3, height * width), np.float32), np.empty(height * width, np.int32), 0
    for k in range(len(runs)):
        y = runs[k, 0]
        for x in range(runs[k, 1], runs[k, 2]):
            colours[0, at(n)], colours[1, at(n)], colours[2, at(n)] = densities(pixels, top + y, left + x)
            depths[at(n)] = distances[at((y + 1) * stride + x + 1)]
            n += 1
    return colours, depths[:n]


@kernel
def _zone_limits(depths: np.ndarray) -> tuple[int, int]:
    """The squares of a third and of two thirds of the greatest depth. The outermost pixels are always rim."""
    deepest = 0
    for k in range(len(depths)):
        deepest = max(deepest, depths[k])
    return max(deepest // 9, 1), max(4 * deepest // 9, 1)


@fast_kernel
def _zone_means(values: np.ndarray, depths: np.ndarray, rim: int, middle: int) -> tuple[float, float, float]:
    """From the centre outwards. A zone without pixels takes the mean of the one around it."""
    whole = within_rim = centre = 0.0
    n_within_rim = n_centre = 0
    for k in range(len(values)):
        value = np.float64(values[k])
        whole += value
        within_rim += value if depths[k] > rim else 0.0
        centre += value if depths[k] > middle else 0.0
        n_within_rim += depths[k] > rim
        n_centre += depths[k] > middle
    rim_mean = (whole - within_rim) / (len(values) - n_within_rim)
    middle_mean = (within_rim - centre) / (n_within_rim - n_centre) if n_within_rim > n_centre else rim_mean
    return centre / n_centre if n_centre else middle_mean, middle_mean, rim_mean


@kernel
def _quantiles(values: np.ndarray, quantiles: np.ndarray, out: np.ndarray) -> None:
    """As numpy's, of values from 0 up. They are dealt into buckets, and only those that hold a quantile are sorted."""
    buckets, n_buckets = _buckets(values)
    places = np.zeros(n_buckets, np.uint32)
    for k in range(len(values)):
        places[buckets[k]] += 1
    total = 0
    for bucket in range(n_buckets):
        total += places[bucket]
        places[bucket] = total
    dealt = np.empty_like(values)
    for k in range(len(values)):  # which moves each bucket's place from its end to its start
        places[buckets[k]] -= 1
        dealt[places[buckets[k]]] = values[k]
    bucket = 0
    for q in range(len(quantiles)):
        rank = (len(values) - 1) * quantiles[q]
        below, above = int(np.floor(rank)), int(np.ceil(rank))
        while places[bucket + 1] <= below:
            bucket += 1
        last = bucket
        while places[last + 1] <= above:
            last += 1
        _sort(dealt[places[bucket] : places[last + 1]])
        out[q] = dealt[below] + (dealt[above] - dealt[below]) * (rank - below)


@kernel
def _buckets(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Each value's bucket, and their number. The last is empty, and zeros, which are common, have the first alone."""
    bits, largest = values.view(np.int32), np.int32(0)
    for k in range(len(bits)):
        largest = max(largest, bits[k])  # the bits of such floats are in their order, and this loop vectorises
    n_buckets = len(values) // 2 + 4
    scale = np.float32((n_buckets - 3) / (np.int32(largest).view(np.float32) + 1e-6))
    buckets = np.empty(len(values), np.uint32)
    for k in range(len(values)):
        buckets[k] = np.int32(np.ceil(values[k] * scale))
    return buckets, n_buckets


@kernel
def _sort(values: np.ndarray) -> None:
    """By insertion, which is the quickest for a few values, or for equal ones."""
    for k in range(1, len(values)):
        value, place = values[k], k
        while place and values[at(place - 1)] > value:
            values[at(place)] = values[at(place - 1)]
            place -= 1
        values[at(place)] = value
