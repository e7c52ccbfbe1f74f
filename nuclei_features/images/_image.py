"""An image with its pixel size, and the same at another."""

import copy
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ..files.errors import reading
from ..files.pairing import stem
from ..files.pixels import ArrayPixels
from ._open import stated_pixel_size
from ._pixel_size import check_mpp, scale_between
from ._pixels import as_whole_rgb, read_mirrored, read_rgb
from ._resample import read_scaled, scaled_shape
from ._stored import StoredFile

COARSEST = 2.0  # µm per pixel; a mitosis is then about 4 px across


class Image:
    """An array or a file, with its pixel size. A file is decoded when it is first needed."""

    def __init__(self, image: Any, name: str, mpp: float | None, default_mpp: float | None) -> None:
        self._stored: StoredFile | ArrayPixels
        self.name, stated = name, None
        if isinstance(image, str | PathLike):
            path = Path(image).expanduser()
            self._stored, self.name = StoredFile(path), stem(path)
            with reading(path):
                stated = None if mpp else stated_pixel_size(path)
        else:
            try:
                self._stored = ArrayPixels(as_whole_rgb(image))
            except ValueError as error:
                raise ValueError(f"image {name}: {error}") from None
        if (size := check_mpp(mpp) or stated or check_mpp(default_mpp)) is None:
            raise ValueError(f"image {self.name} states no pixel size; pass mpp, in µm per pixel (about 0.25 at 40×)")
        if size > COARSEST:
            raise ValueError(f"image {self.name} has {size:g} µm per pixel, too coarse to show mitoses; check mpp")
        self.mpp, self._corner = size, (0, 0)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self._stored.pixels() if isinstance(self._stored, StoredFile) else self._stored).shape[:2]

    def read(self, *region: int) -> np.ndarray:
        return read_mirrored(self._read_inside, self.shape, *region)

    def _read_inside(self, *region: int) -> np.ndarray:
        stored, shifted = self._stored, np.add(region, 2 * self._corner).tolist()
        return stored.read(*shifted) if isinstance(stored, StoredFile) else read_rgb(stored, *shifted)

    def cropped(self, corner: np.ndarray, end: np.ndarray) -> Self:
        """The part from `corner` to `end`, which are whole x, y."""
        part = copy.copy(self)
        part._corner, part.shape = tuple(corner[::-1] + self._corner), tuple((end - corner)[::-1].tolist())
        return part

    def at(self, resolution: float) -> "Resampled":
        return Resampled(self, scale_between(self.mpp, resolution))

    def check_inside(self, points: np.ndarray, what: str) -> np.ndarray:
        height, width = self.shape
        if (outside := points[((points < -1) | (points > (width, height))).any(axis=1)]).size:
            raise ValueError(
                f"{len(outside)} {what} lie outside image {self.name}, which is {width} wide and {height} high, "
                f"such as ({outside[0, 0]:g}, {outside[0, 1]:g}); pass x, y in pixels of the full image"
            )
        return points


@dataclass(frozen=True)
class Resampled:
    """An image in the working pixels of a network."""

    image: Image
    scale: float

    @property
    def shape(self) -> tuple[int, int]:
        return scaled_shape(self.image.shape, self.scale)

    @property
    def pixel_mm2(self) -> float:
        return (self.image.mpp / self.scale / 1000) ** 2

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region, mirrored beyond the image's edge."""
        return read_scaled(self.image.read, self.image.shape, self.scale, top, left, bottom, right)

    def around(self, point: np.ndarray, side: int) -> np.ndarray:
        """The square whose pixel (side // 2, side // 2) is at these whole coordinates."""
        left, top = (int(value) - side // 2 for value in point)
        return self.read(top, left, top + side, left + side)

    def to_working(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self.scale - 0.5

    def to_own(self, points: np.ndarray) -> np.ndarray:
        return ((points + 0.5) / self.scale - 0.5).clip(0, np.subtract(self.image.shape[::-1], 1))


def as_images(images: Any, mpp: Any, default_mpp: float | None) -> list[Image]:
    if isinstance(images, str | PathLike | pd.DataFrame) or getattr(images, "ndim", 1) not in (1, 4):
        raise TypeError("images must be a list of arrays or paths; pass a single image as [image]")
    images = list(images)
    return [
        Image(image, str(i), size, default_mpp)
        for i, (image, size) in enumerate(zip(images, sizes_for(mpp, len(images)), strict=True))
    ]


def sizes_for(mpp: Any, n_images: int) -> list[Any]:
    """From one pixel size, or one for each image, of which some may be missing."""
    sizes = [mpp] * n_images if np.ndim(mpp) == 0 else one_each(mpp, n_images, "mpp")
    return [None if pd.isna(size) else size for size in sizes]


def one_each(values: Any, n_images: int, name: str) -> list[Any]:
    if len(values := list(values)) != n_images:
        raise ValueError(f"{name} has {len(values)} entries, but there are {n_images} images; pass one for each")
    return values
