"""The tissue that the starting weights learn from, and the places in it that are worth showing."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import PIL.Image
import torch
from scipy import ndimage
from torch.nn import functional

from nuclei_features.images import Image
from nuclei_features.nn import PointDetector, Runtime, as_batch
from nuclei_features.views.augment import MITOSES
from nuclei_features.views.colour import recolour

from ..sets import Field

CLEAR_UM = 8  # a negative is at least this far from a mitosis
RIM = 16  # px of glass around a sheet that is scanned
LEAST = 0.01  # the least probability of a peak
COARSE_MPP = 0.5


@dataclass(frozen=True)
class Sheet:
    """A field at the network's pixel size. `versions` are its pixels as different scanners might have stored them."""

    versions: list[np.ndarray]
    mitoses: np.ndarray
    doubtful: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    @classmethod
    def of(cls, source: Field, mpp: float, has_mitoses: bool, random: np.random.Generator) -> Self:
        """Only BRCA-M2C is at 20×. Were the others never as blurred, sharpness would tell a mitosis."""
        pixels = _without_filling(source.pixels)
        scaled = Image(pixels, source.name, source.mpp).at(mpp, tolerance=0)
        versions = [scaled.read(0, 0, *scaled.shape)]
        if source.mpp < COARSE_MPP:
            coarse = Image(_compressed(pixels, random), mpp=source.mpp).at(COARSE_MPP)
            coarse = Image(coarse.read(0, 0, *coarse.shape), mpp=COARSE_MPP).at(mpp, tolerance=0)
            versions.append(coarse.read(0, 0, *scaled.shape))
        return cls(versions, scaled.to_working(source.points) if has_mitoses else np.empty((0, 2)))

    @property
    def pixels(self) -> np.ndarray:
        return self.versions[0]


def _without_filling(pixels: np.ndarray) -> np.ndarray:
    """A crop that reached over its image's edge has whole rows or columns of black; make them glass."""
    is_black = ~pixels.any(axis=2)
    return np.where((is_black.all(axis=0) | is_black.all(axis=1)[:, None])[..., None], np.uint8(255), pixels)


def _compressed(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=int(random.integers(30, 80)))
    return np.array(PIL.Image.open(file))


class Places(NamedTuple):
    """Points in some sheets, and how much each resembles a mitosis."""

    sheets: Sequence[Sheet]
    owners: np.ndarray
    points: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, sheets: Sequence[Sheet], rows: Sequence[np.ndarray]) -> Self:
        """From each sheet's rows of x, y and score."""
        table = np.vstack(rows)
        return cls(sheets, np.arange(len(sheets)).repeat(list(map(len, rows))), table[:, :2], table[:, 2])

    def where(self, kept: np.ndarray) -> Self:
        return type(self)(self.sheets, self.owners[kept], self.points[kept], self.scores[kept])

    def plus(self, more: Self) -> Self:
        """With more places of the same sheets."""
        return type(self)(self.sheets, *map(np.concatenate, zip(self[1:], more[1:], strict=True)))

    def clear_of_mitoses(self, mpp: float) -> Self:
        """Doubtful ones included."""
        known = [np.vstack([sheet.mitoses, sheet.doubtful]) for sheet in self.sheets]
        gaps = [
            np.linalg.norm(known[owner] - point, axis=1).min(initial=np.inf)
            for owner, point in zip(self.owners, self.points, strict=True)
        ]
        return self.where(np.array(gaps) * mpp > CLEAR_UM)


def mitoses_of(sheets: Sequence[Sheet]) -> Places:
    return Places.joined(sheets, [np.insert(sheet.mitoses, 2, 1, axis=1) for sheet in sheets])


def with_own_labels(found: Places, sure: float, doubtful: float) -> list[Sheet]:
    """The sheets, with what was found of at least these probabilities as model-labelled or doubtful mitoses."""
    sheets = []
    for owner, sheet in enumerate(found.sheets):
        own = found.where(found.owners == owner)
        mitoses = np.vstack([sheet.mitoses, own.points[own.scores >= sure]])
        sheets.append(Sheet(sheet.versions, mitoses, own.points[own.scores >= doubtful]))
    return sheets


def dark_spots(sheets: Sequence[Sheet], mpp: float) -> Places:
    """Mostly nuclei. The further one lies below its sheet's median, the higher its score."""
    rows = []
    for sheet in sheets:
        red = ndimage.gaussian_filter(sheet.pixels[..., 0].astype(np.float32), 1.6 / mpp)
        y, x = np.nonzero((red == ndimage.minimum_filter(red, round(8 / mpp))) & (red < np.median(red)))
        rows.append(np.column_stack([x, y, (1 - red[y, x] / np.median(red)).clip(0.1, 0.7) ** 4]))
    return Places.joined(sheets, rows).clear_of_mitoses(mpp)


def peaks(network: PointDetector, sheets: Sequence[Sheet], random: np.random.Generator | None = None) -> Places:
    """The local maxima of the mean of the network's three maps; with `random`, in other colours."""
    runtime, rows = Runtime.on("cpu").fastest(), []
    prepared = runtime.prepared(network)
    for shape, group in groupby((sheet.pixels for sheet in sheets), np.shape):
        rims = [(0, 0), *((RIM, RIM + -length % 16) for length in shape[:2]), (0, 0)]
        pixels = np.pad(np.stack(list(group)), rims, constant_values=255)
        height, width = pixels.shape[1:3]
        for batch in np.array_split(pixels, min(len(pixels), 1 + pixels.size // 2**21)):
            images = as_batch(batch).contiguous()
            if random is not None:
                images = recolour(images, MITOSES.draw(len(images), random))
            cells = runtime.infer(prepared, images.contiguous(memory_format=torch.channels_last))
            heat = torch.zeros(len(batch), 1, height // 4, width // 4)
            for stride in network.strides:
                own = cells.logits[:, cells.strides == stride].float().sigmoid()
                heat += functional.interpolate(own.view(-1, 1, height // stride, width // stride), heat.shape[2:]) / 3
            is_peak = ((heat == functional.max_pool2d(heat, 7, 1, 3)) & (heat > LEAST)).flatten(1)
            found = torch.cat([cells.points[:, cells.strides == 4] - RIM, heat.flatten(1)[..., None]], dim=2)
            for own, kept in zip(found.numpy(), is_peak.numpy(), strict=True):
                rows.append(own[kept & ((own[:, :2] > 0) & (own[:, :2] < np.subtract(shape[1::-1], 1))).all(axis=1)])
    return Places.joined(sheets, rows)
