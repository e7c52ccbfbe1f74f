"""Running a detector of points over an image, tile by tile."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np

from .._records import record
from ..images import GRID, Image, Region, Resampled, square_around, tiles_of, tissue_area, tissue_tiles
from ..nn import Calibration, PointDetector, Runtime, as_batch
from ._glass import read_on_glass
from ._merge import merge_votes

MIRRORS = ((), (3,), (2,), (2, 3))


@record("scanner")
class Scanner:
    """One network at work. The points that it takes and gives are in the image's own pixels.

    Attributes
    ----------
    mpp, mpp_tolerance : float
        The pixel size that the network works at, and by what share an image's may differ without being resampled.
    tile, halo, patch : int
        In the network's pixels: the side of a tile, the border that is seen with it, and the side of the patch
        around a candidate.
    least_vote : float
        A cell whose probability is below this does not vote.
    merge_radius, spacing : float
        In µm. Votes within the radius become one point; of two points within the spacing, the likelier stays.
    on_glass : bool or None
        Whether glass lies beyond an image's edge. A stored detector without it learnt to see a mirror image there.
    calibration : Calibration or None
        With one, the backbone computes in 8 bits, on any device.
    """

    network: Annotated[PointDetector, "network"]
    mpp: Annotated[float, "mpp"]
    mpp_tolerance: Annotated[float, "mpp_tolerance"]
    tile: Annotated[int, "tile"]
    halo: Annotated[int, "halo"]
    patch: Annotated[int, "patch"]
    least_vote: Annotated[float, "least_vote"]
    merge_radius: Annotated[float, "merge_radius_um"]
    spacing: Annotated[float, "spacing_um"]
    on_glass: Annotated[bool | None, "on_glass"]
    calibration: Annotated[Calibration | None, "calibration"]

    def _scaled(self, image: Image) -> Resampled:
        return image.at(self.mpp, tolerance=self.mpp_tolerance)

    def _read(self, scaled: Resampled, *region: int) -> np.ndarray:
        return read_on_glass(scaled, *region) if self.on_glass else scaled.read(*region)

    def tiles(self, image: Image) -> list[Region]:
        """Those that may hold tissue."""
        scaled = self._scaled(image)
        return list(tissue_tiles(scaled, tiles_of(scaled.shape, self.tile)))

    def scan(self, image: Image, tiles: Iterable[Region], n_views: int, runtime: Runtime) -> tuple[np.ndarray, float]:
        """Rows of x, y and probability, and the mm² of tissue in these tiles.

        Each tile is seen with a halo, but only its own cells vote, so no cell votes twice.
        """
        scaled, votes, area = self._scaled(image), [], 0.0
        for top, left, bottom, right in tiles:
            height, width, halo = bottom - top, right - left, self.halo
            end = bottom + -height % GRID + halo, right + -width % GRID + halo
            pixels = self._read(scaled, top - halo, left - halo, *end)
            if tissue := tissue_area(pixels[halo : halo + height, halo : halo + width]):
                _, cells, found = self._votes(pixels[None], n_views, runtime)
                own = ((cells >= halo - 0.5) & (cells < np.subtract(pixels.shape[1::-1], halo + 0.5))).all(axis=1)
                found[:, :2] += left - halo, top - halo
                votes.append(_inside(found[own], scaled.shape))
                area += tissue * scaled.pixel_mm2
        return self.merge(image, votes, n_views), area

    def look(self, image: Image, candidates: np.ndarray, n_views: int, runtime: Runtime) -> list[np.ndarray]:
        """The votes for each candidate, from a patch around it as in training; so they do not depend on its tile."""
        scaled, side, parts = self._scaled(image), self.patch, []
        for start in range(0, len(candidates), 16):
            centres = scaled.to_working(candidates[start : start + 16]).round()
            patches = np.stack([self._read(scaled, *square_around(centre, side)) for centre in centres])
            owners, _, votes = self._votes(patches, n_views, runtime)
            votes[:, :2] -= side // 2
            near = np.linalg.norm(votes[:, :2], axis=1) <= self.merge_radius / self.mpp
            votes[:, :2] += centres[owners]
            parts.append(votes[near])
        return parts

    def merge(self, image: Image, votes: list[np.ndarray], n_views: int) -> np.ndarray:
        radii = self.merge_radius / self.mpp, self.spacing / self.mpp
        found = merge_votes(np.concatenate([np.empty((0, 4)), *votes]), 3 * n_views, *radii)
        return np.column_stack([self._scaled(image).to_own(found[:, :2]), found[:, 2]])

    def _votes(self, pixels: np.ndarray, n_views: int, runtime: Runtime) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each vote, its image and its cell's centre; and rows of x, y, probability and voter."""
        images, last, parts = as_batch(pixels), np.subtract(pixels.shape[2:0:-1], 1), []
        network = runtime.prepared(self.network, self.calibration)
        for view, axes in enumerate(MIRRORS[:n_views]):
            logits, points, centres, strides = (
                part.float().cpu() for part in runtime.infer(network, images.flip(axes))
            )
            probabilities = logits.sigmoid().numpy()
            owners, cells = np.nonzero(probabilities >= self.least_vote)
            flipped = [3 in axes, 2 in axes]
            centre, point = (
                np.where(flipped, last - p, p) for p in (centres.numpy()[cells], points.numpy()[owners, cells])
            )
            voters = 3 * view + np.searchsorted(self.network.strides, strides.numpy()[cells])
            parts.append((owners, centre, np.column_stack([point, probabilities[owners, cells], voters])))
        owners, centre, votes = (np.concatenate(part) for part in zip(*parts, strict=True))
        return owners, centre, votes


def _inside(votes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Without the votes beyond the edge. A mitosis that the edge cuts is centred on the edge, hence the slack."""
    return votes[((votes[:, :2] > -2) & (votes[:, :2] < np.add(shape[::-1], 1))).all(axis=1)]
