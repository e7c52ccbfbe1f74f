"""Batches in which nothing but the cell itself tells a mitosis.

All mitoses come from crops of MIDOG++, and most look-alikes from other tissue. So that the source does not give the
label away, windows of both take on each other's colours, swap their central cells, and end at like edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch

from nuclei_features.training import draw_patches
from nuclei_features.views.augment import MITOSES

from .places import Places

WINDOW_UM = 16  # to either side of a place: as far as a crop reaches
SHIFT = 0.3  # of the patch's side
CUT, GLASS, COARSE = 0.3, 0.3, 0.3  # how often a window is cut short, ends in glass, or is the blurred version
RESTAINED, SWAPPED, DEEPENED = 0.5, 0.3, 0.4
DENSITIES = -np.log((np.arange(256) + 1) / 256).astype(np.float32)


@dataclass(frozen=True)
class Window:
    """Optical densities around a place, which is in the middle, and the mitoses among them."""

    density: np.ndarray
    mitoses: np.ndarray

    @property
    def anchors(self) -> np.ndarray:
        """The colours of its cytoplasm and of its darkest chromatin."""
        pixels = self.density[::3, ::3].reshape(-1, 3)
        ordered = pixels[pixels.sum(axis=1).argsort()]
        n = len(ordered)
        return np.stack([ordered[n * 3 // 10 : n * 7 // 10].mean(axis=0), ordered[-n // 30 :].mean(axis=0)]) + 0.02

    def stained_as(self, other: "Window", strength: float) -> "Window":
        """Each channel goes through a power law that moves our anchors to the other's, and leaves glass white."""
        (middle, dark), (new_middle, new_dark) = np.log(self.anchors), np.log(other.anchors)
        power = ((new_dark - new_middle) / np.maximum(dark - middle, 0.1)).clip(0.6, 1.6) ** strength
        top = dark + strength * (new_dark - dark).clip(-0.7, 0.7)
        return replace(self, density=np.exp((np.log(self.density + 0.02) - dark) * power + top) - 0.02)

    def deepened(self, radius: float, gain: float) -> "Window":
        """With the central chromatin darker or paler: being the darkest body around must not make a mitosis."""
        above = np.maximum(self.density - self.anchors[0], 0)
        return replace(self, density=self.density + np.float32(gain) * above * self._disc(radius))

    def inside(self, host: "Window", radius: float) -> "Window":
        """Our central cell, in the host's colours, in place of the host's."""
        density = host.density + self._disc(radius) * (self.stained_as(host, 1).density - host.density)
        own, hosts = (np.linalg.norm(w.mitoses - len(density) // 2, axis=1) for w in (self, host))
        return Window(density, np.vstack([self.mitoses[own < radius], host.mitoses[hosts >= radius]]))

    def _disc(self, radius: float) -> np.ndarray:
        along = np.arange(len(self.density), dtype=np.float32) - len(self.density) // 2
        return (2.5 - 2 * np.hypot(along[:, None], along) / np.float32(radius)).clip(0, 1)[..., None]

    @property
    def pixels(self) -> np.ndarray:
        return (256 * np.exp(-self.density) - 0.5).clip(0, 255).astype(np.uint8)


class Batches:
    """Draws so many patches of `side` pixels from each of some pools of places, likelier ones more often."""

    def __init__(self, pools: Sequence[tuple[Places, int]], mpp: float, side: int) -> None:
        self.pools, self.mpp, self.side = pools, mpp, side
        self.ends = [np.cumsum(np.sqrt(places.scores)) for places, _ in pools]

    def __call__(self, random: np.random.Generator) -> dict[str, torch.Tensor]:
        plain = [
            self._window(places, row, random)
            for (places, n), ends in zip(self.pools, self.ends, strict=True)
            for row in np.searchsorted(ends, random.uniform(0, ends[-1], n))
        ]
        windows = [self._mixed(own, plain[random.integers(len(plain))], random) for own in plain]
        n, middle = len(windows), len(windows[0].density) // 2
        centres = middle + self.side * SHIFT * random.uniform(-1, 1, (n, 2)) * random.random((n, 1))
        patches = draw_patches([own.pixels for own in windows], centres, self.side, MITOSES.draw(n, random))
        points = np.full((n, max(1, *(len(own.mitoses) for own in windows)), 2), np.inf, np.float32)
        for i, own in enumerate(windows):
            points[i, : len(own.mitoses)] = patches.locate(i, own.mitoses)
        return {"images": patches.images, "points": torch.from_numpy(points)}

    def _mixed(self, own: Window, other: Window, random: np.random.Generator) -> Window:
        if random.random() < DEEPENED:
            own = own.deepened(random.uniform(4, 7) / self.mpp, random.uniform(-0.3, 0.7))
        if random.random() < SWAPPED:
            return own.inside(other, random.uniform(9, 12) / self.mpp)
        return own.stained_as(other, random.uniform(0.5, 1)) if random.random() < RESTAINED else own

    def _window(self, places: Places, row: int, random: np.random.Generator) -> Window:
        sheet, centre = places.sheets[places.owners[row]], places.points[row].round().astype(int)
        pixels, radius = sheet.versions[-1 if random.random() < COARSE else 0], round(WINDOW_UM / self.mpp)
        reaches = np.full(4, radius)
        if random.random() < CUT:
            reaches[random.integers(4, size=2)] = random.uniform(4, WINDOW_UM, 2) / self.mpp
        first, last = np.maximum(centre - reaches[:2], 0), np.minimum(centre + reaches[2:] + 1, pixels.shape[1::-1])
        corner, end = centre - radius, centre + radius + 1
        rims = *zip((first - corner)[::-1], (end - last)[::-1], strict=True), (0, 0)
        density = DENSITIES[pixels[first[1] : last[1], first[0] : last[0]]]
        mitoses = sheet.mitoses[((sheet.mitoses >= first) & (sheet.mitoses < last)).all(axis=1)]
        if random.random() < GLASS:
            return Window(np.pad(density, rims), mitoses - corner)
        xs, ys = ((v, 2 * a - 1 - v, 2 * b - 1 - v) for v, a, b in zip(mitoses.T, first, last, strict=True))
        mirrored = np.vstack([np.column_stack(pair) for pair in product(xs, ys)])
        is_shown = ((mirrored >= corner) & (mirrored < end)).all(axis=1)
        return Window(np.pad(density, rims, "symmetric"), mirrored[is_shown] - corner)
