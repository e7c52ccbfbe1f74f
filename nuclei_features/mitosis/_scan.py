"""Running the network over an image, tile by tile."""

from collections.abc import Iterable

import numpy as np
import torch

from ..images import GRID, Image, Region, tissue_area
from ..nn import PointDetector, for_inference, infer
from ._merge import merge_votes
from ._recipes import BOX, MERGE_RADIUS, Recipe

MIRRORS = ((), (3,), (2,), (2, 3))
FLOOR = 0.02  # a cell below this does not vote


def as_batch(pixels: np.ndarray) -> torch.Tensor:
    """From 8-bit images of shape (n, height, width, 3) to what the network takes."""
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


class Scanner:
    """One network at work. The points that it takes and gives are in the image's own pixels."""

    def __init__(self, network: PointDetector, device: torch.device, recipe: Recipe, resolution: float) -> None:
        self.network, self.recipe, self.resolution = for_inference(network, device), recipe, resolution
        self.halo = GRID * int(np.ceil(1.25 * BOX / resolution / GRID))

    def scan(self, image: Image, tiles: Iterable[Region], n_views: int) -> tuple[np.ndarray, float]:
        """Rows of x, y and probability, and the mm² of tissue in these tiles.

        Each tile is seen with a halo, but only its own cells vote, so no cell votes twice.
        """
        scaled, votes, area = image.at(self.resolution), [], 0.0
        for top, left, bottom, right in tiles:
            height, width, halo = bottom - top, right - left, self.halo
            pixels = scaled.read(top - halo, left - halo, bottom + -height % GRID + halo, right + -width % GRID + halo)
            if tissue := tissue_area(pixels[halo : halo + height, halo : halo + width]):
                _, cells, found = self._votes(pixels[None], n_views)
                own = ((cells >= halo - 0.5) & (cells < np.subtract(pixels.shape[1::-1], halo + 0.5))).all(axis=1)
                found[:, :2] += left - halo, top - halo
                votes.append(_inside(found[own], scaled.shape))
                area += tissue * scaled.pixel_mm2
        return self.merge(image, votes, n_views), area

    def look(self, image: Image, candidates: np.ndarray, n_views: int) -> list[np.ndarray]:
        """The votes for each candidate, from a patch around it as in training; so they do not depend on its tile."""
        scaled, side, parts = image.at(self.resolution), self.recipe.side(self.resolution), []
        for start in range(0, len(candidates), 16):
            centres = scaled.to_working(candidates[start : start + 16]).round()
            owners, _, votes = self._votes(np.stack([scaled.around(centre, side) for centre in centres]), n_views)
            votes[:, :2] -= side // 2
            near = np.linalg.norm(votes[:, :2], axis=1) <= MERGE_RADIUS / self.resolution
            votes[:, :2] += centres[owners]
            parts.append(votes[near])
        return parts

    def merge(self, image: Image, votes: list[np.ndarray], n_views: int) -> np.ndarray:
        radii = MERGE_RADIUS / self.resolution, self.recipe.spacing / self.resolution
        found = merge_votes(np.concatenate([np.empty((0, 4)), *votes]), 3 * n_views, *radii)
        return np.column_stack([image.at(self.resolution).to_own(found[:, :2]), found[:, 2]])

    def _votes(self, pixels: np.ndarray, n_views: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each vote, its image and its cell's centre; and rows of x, y, probability and voter."""
        images, last, parts = as_batch(pixels), np.subtract(pixels.shape[2:0:-1], 1), []
        for view, axes in enumerate(MIRRORS[:n_views]):
            logits, points, centres, strides = (part.cpu() for part in infer(self.network, images.flip(axes)))
            probabilities = logits.sigmoid().numpy()
            owners, cells = np.nonzero(probabilities >= FLOOR)
            flipped = [3 in axes, 2 in axes]
            centre, point = (
                np.where(flipped, last - p, p) for p in (centres.numpy()[cells], points.numpy()[owners, cells])
            )
            voters = 3 * view + np.searchsorted(self.network.strides, strides.numpy()[cells])
            parts.append((owners, centre, np.column_stack([point, probabilities[owners, cells], voters])))
        owners, centre, votes = (np.concatenate(part) for part in zip(*parts, strict=True))
        return owners, centre, votes


def _inside(votes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Without the votes for mirror images. A mitosis that the edge cuts is centred on the edge, hence the slack."""
    return votes[((votes[:, :2] > -2) & (votes[:, :2] < np.add(shape[::-1], 1))).all(axis=1)]
