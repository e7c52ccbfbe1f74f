"""The family "cytoplasm": each stain's optical density in a ring around the nucleus, outside every nucleus."""

from typing import Annotated

import numpy as np

from .._jit import kernel
from .._records import record
from ._canvas import at
from ._distance import FAR, painted, squared_distances
from ._family import Region, Specimen
from ._unmixing import Unmixing, densities, mean_and_deviation, unmix


@record("cytoplasm_family")
class Cytoplasm:
    unmixing: Annotated[Unmixing, "unmixing"]
    ring_um: Annotated[float, "ring_um"]

    @property
    def margin_um(self) -> float:
        return self.ring_um

    @property
    def names(self) -> list[str]:
        statistics = [f"{stain}_{statistic}" for stain in self.unmixing.stains for statistic in ("mean", "std")]
        return [f"cytoplasm_{name}" for name in ("area_um2", *statistics)]

    def measure(self, specimen: Specimen) -> np.ndarray:
        occupied = specimen.tile.source.masks.draw(*specimen.bounds)
        radius = max(self.ring_um / specimen.mpp, 1.0)
        return _measure(specimen.region, occupied, self.unmixing.weights, radius, specimen.mpp)


@kernel
def _measure(region: Region, occupied: np.ndarray, weights: np.ndarray, radius: float, mpp: float) -> np.ndarray:
    features = np.zeros((len(region.boxes), 1 + 2 * len(weights)), np.float32)
    for i in range(len(region.boxes)):
        runs = region.runs[region.starts[i] : region.starts[i + 1]]
        colours, n = _ring(region.pixels, occupied, region.boxes[i], runs, radius)
        if n:
            features[i, 0] = n * mpp * mpp
            values = np.empty(n, np.float32)
            for stain in range(len(weights)):
                unmix(colours, weights, stain, values)
                features[i, 1 + 2 * stain], features[i, 2 + 2 * stain] = mean_and_deviation(values)
    return features


@kernel
def _ring(
    pixels: np.ndarray, occupied: np.ndarray, box: np.ndarray, runs: np.ndarray, radius: float
) -> tuple[np.ndarray, int]:
    """The densities of the colours of the free pixels within `radius` of the nucleus, and the number of those."""
    reach, height, width = int(radius), box[2] - box[0], box[3] - box[1]
    top, left, stride, limit = box[0] - reach, box[1] - reach, width + 2 * reach, int(radius * radius)
    distances = squared_distances(painted(runs, height, width, reach, 0, FAR), stride, reach)
    colours, n = np.empty((3, len(distances)), np.float32), 0
    for y in range(max(top, 0), min(box[2] + reach, occupied.shape[0])):
        for x in range(max(left, 0), min(box[3] + reach, occupied.shape[1])):
            if distances[at((y - top) * stride + x - left)] <= limit and not occupied[at(y), at(x)]:
                colours[0, at(n)], colours[1, at(n)], colours[2, at(n)] = densities(pixels, y, x)
                n += 1
    return colours, n
