"""What each step of the tissue network's training is shown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
import torch
from PIL import Image
from skimage.measure import regionprops_table

from nuclei_features.training import Patches, draw_patches
from nuclei_features.views.augment import ANY_LAB

from .sets import CONSEP_TYPES, Field

MPP = 0.5
# Places in `NucleiNetwork.type_names`.
BROAD = {"epithelial": 0, "healthy": 0, "malignant": 0, "lymphocyte": 1, "inflammatory": 1}
BROAD |= {"stromal": 2, "fibroblast": 2, "muscle": 2, "endothelial": 2}
# A patch's side and the number of places in a step. Large patches teach the wide view, and small ones give variety.
SHAPES = ((96, 14), (96, 14), (128, 8), (160, 6))
MAX_NUCLEI = 0.0018  # for each pixel of a patch
TAUGHT = 64
UNKNOWN = -100  # what torch's cross-entropy ignores


@dataclass(frozen=True)
class Sheet:
    """A field at the network's pixel size, with what can be taught about each nucleus."""

    name: str
    pixels: np.ndarray
    points: np.ndarray
    types: np.ndarray  # (n, 2): the broad type, and CoNSeP's own
    shapes: np.ndarray  # (n, 2): the logarithms of the radius in pixels and of the elongation, or NaN
    tokens: np.ndarray  # (n, TAUGHT): what the teacher sees, or NaN
    instances: np.ndarray  # at any resolution; empty without outlines
    is_complete: bool  # every nucleus is among the points

    @classmethod
    def of(cls, field: Field, is_complete: bool = True) -> Self:
        scale, n = field.mpp / MPP, len(field.points)
        size = round(scale * field.pixels.shape[1]), round(scale * field.pixels.shape[0])
        pixels = np.array(Image.fromarray(field.pixels).resize(size, Image.Resampling.BILINEAR))
        fine = {name: i for i, name in enumerate(CONSEP_TYPES)}
        names = [None] * n if field.types is None else field.types
        types = np.array([(BROAD.get(name, UNKNOWN), fine.get(name, UNKNOWN)) for name in names]).reshape(n, 2)
        shapes, instances = np.full((n, 2), np.nan), np.zeros((0, 0), np.int32)
        if field.instances is not None:
            instances = field.instances
            found = regionprops_table(instances, properties=["label", "area", "axis_major_length", "axis_minor_length"])
            radii = np.sqrt(found["area"] / np.pi) * len(pixels) / len(instances)
            elongations = (found["axis_major_length"] + 1) / (found["axis_minor_length"] + 1)
            shapes[found["label"] - 1] = np.log(np.column_stack([radii, elongations]))
        points, tokens = (field.points + 0.5) * scale - 0.5, np.full((n, TAUGHT), np.nan)
        return cls(field.name, pixels, points, types, shapes, tokens, instances, is_complete)


class Pool:
    """The sheets of one data set. Places favour rare types, and sparse sheets are not drowned by crowded ones."""

    def __init__(self, sheets: Sequence[Sheet], share: float) -> None:
        self.sheets, self.share = [sheet for sheet in sheets if len(sheet.points)], share
        counts = Counter(tuple(types) for sheet in self.sheets for types in sheet.types)
        self.rarities = [np.array([counts[tuple(types)] ** -0.5 for types in sheet.types]) for sheet in self.sheets]
        chances = np.array([rarity.sum() / np.sqrt(len(rarity)) for rarity in self.rarities])
        self.chances = chances / chances.sum()

    def draw(self, side: int, random: np.random.Generator) -> tuple[Sheet, np.ndarray]:
        i = random.choice(len(self.sheets), p=self.chances)
        sheet, size = self.sheets[i], np.array(self.sheets[i].pixels.shape[1::-1])
        centre = random.uniform(0, size)
        if random.random() < 0.8:
            centre = random.choice(sheet.points, p=self.rarities[i] / self.rarities[i].sum())
        margin = np.minimum(side / 4, size / 2)
        return sheet, (centre + random.uniform(-side / 4, side / 4, 2)).clip(margin, size - margin)


def draw_batch(pools: Sequence[Pool], random: np.random.Generator) -> dict[str, torch.Tensor]:
    """Two renderings of each of some places. The second half of the nuclei are the first half, rendered again."""
    side, n = SHAPES[random.integers(len(SHAPES))]
    ends = np.cumsum([pool.share for pool in pools])
    chosen = np.searchsorted(ends / ends[-1], (np.arange(n) + random.random()) / n)
    sheets, centres = zip(*(pools[k].draw(side, random) for k in chosen), strict=True)
    sheets, mirrored = 2 * sheets, random.random(2 * n) < 0.5
    jittered = np.tile(centres, (2, 1)) + random.uniform(-8, 8, (2 * n, 2))
    patches = draw_patches([sheet.pixels for sheet in sheets], jittered, side, ANY_LAB.draw(2 * n, random), mirrored)

    kept = []
    for i, sheet in enumerate(sheets[:n]):
        shown = np.flatnonzero(patches.shows(i, sheet.points, 5) & patches.shows(n + i, sheet.points, 5))
        kept.append(random.permutation(shown)[: int(MAX_NUCLEI * side**2)])
    nuclei = list(enumerate(zip(sheets, 2 * kept, strict=True)))
    points = np.vstack([patches.locate(i, sheet.points[rows]) for i, (sheet, rows) in nuclei])
    complete = np.flatnonzero([sheet.is_complete for sheet in sheets])
    arrays = {
        "owners": np.concatenate([np.full(len(rows), i) for i, (_, rows) in nuclei]),
        "points": (points + random.normal(0, 0.8, points.shape)).astype(np.float32),
        "types": np.vstack([sheet.types[rows] for _, (sheet, rows) in nuclei]),
        "shapes": np.vstack([sheet.shapes[rows] for _, (sheet, rows) in nuclei]).astype(np.float32),
        "tokens": np.vstack([sheet.tokens[rows] for _, (sheet, rows) in nuclei]).astype(np.float32),
        "complete": complete,
        "maps": np.stack([_true_maps(sheets[i], patches, i, mirrored[i]) for i in complete]),
    }
    return {"images": patches.images} | {name: torch.from_numpy(array) for name, array in arrays.items()}


def _true_maps(sheet: Sheet, patches: Patches, i: int, mirrored: bool) -> np.ndarray:
    """What `NucleiDecoder` should give, with probabilities in place of logits, and NaN where that is not known."""
    side = patches.images.shape[-1]
    maps = np.full((4, side, side), np.nan, np.float32)
    maps[0] = 0
    spreads = np.nan_to_num(0.4 * np.exp(sheet.shapes[:, 0]), nan=2.5).clip(1.8, 4)
    centres = patches.locate(i, sheet.points)
    _draw_centres(maps[0], centres, spreads)
    # Beside a mirror, a nucleus that the edge cuts looks whole, and its centre is elsewhere.
    _draw_outlines(maps, sheet.instances, centres, patches.axes[i], patches.origins[i], sheet.pixels.shape, mirrored)
    return maps


@numba.njit(cache=True)
def _draw_centres(heat: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> None:
    for (x, y), spread in zip(centres, spreads):  # noqa: B905
        for row in range(max(int(y - 3 * spread), 0), min(int(y + 3 * spread) + 2, len(heat))):
            for column in range(max(int(x - 3 * spread), 0), min(int(x + 3 * spread) + 2, len(heat))):
                bump = np.exp(-((row - y) ** 2 + (column - x) ** 2) / (2 * spread**2))
                heat[row, column] = max(heat[row, column], bump)


@numba.njit(cache=True)
def _draw_outlines(
    maps: np.ndarray,
    instances: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    origin: np.ndarray,
    shape: tuple[int, int, int],
    mirrored: bool,
) -> None:
    scale = len(instances) / shape[0]
    for row in range(maps.shape[1]):
        for column in range(maps.shape[2]):
            x = origin[0] + axes[0, 0] * column + axes[0, 1] * row + 0.5
            y = origin[1] + axes[1, 0] * column + axes[1, 1] * row + 0.5
            depth = min(x, y, shape[1] - x, shape[0] - y)
            if mirrored and depth < 8:
                maps[0, row, column] = np.nan
            elif instances.size:
                nucleus = instances[int(y * scale), int(x * scale)] - 1 if depth > 0.01 else -1
                maps[1, row, column] = nucleus >= 0
                if nucleus >= 0:
                    maps[2, row, column] = centres[nucleus, 0] - column
                    maps[3, row, column] = centres[nucleus, 1] - row
