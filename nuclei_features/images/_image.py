"""An image with its pixel size, and the same at another."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from .._digest import digest
from ..files.errors import reading
from ..files.fingerprint import parts_of
from ..files.formats import PLAIN_SUFFIXES
from ..files.frame import offset
from ..files.names import stem
from ..files.pixels import ArrayPixels
from ..files.points import Points
from ._open import is_slide
from ._pixel_size import TOLERANCE, agree, check_mpp, scale_between
from ._pixels import Picture, read_mirrored
from ._resample import read_resampled, scaled_shape
from ._rgb import as_rgb
from ._stored import StoredFile
from ._tiles import square_around

COARSER = 1.1  # how much coarser than the working pixels a level may be


class Image:
    """An array or a file, with its pixel size. A file is decoded when it is first needed.

    Parameters
    ----------
    image : array, path or StoredFile
        An array is not copied.
    name : str, optional
        By default a file's stem, or a digest of an array.
    mpp : float, optional
        The settled pixel size, as `pixel_sizes` gives it. By default the one that the file states.
    shape : (height, width), optional
        If it is known, so that a file need not be opened for it.
    """

    def __init__(
        self, image: Any, name: str | None = None, mpp: float | None = None, shape: tuple[int, ...] | None = None
    ) -> None:
        self._stored: StoredFile | Picture
        if shape is not None:
            self.shape = shape
        self._given, self._start = check_mpp(mpp), (0, 0)
        if isinstance(image, str | PathLike):
            image = StoredFile(Path(image).expanduser())
        if isinstance(image, StoredFile):
            self._stored, self.name = image, stem(image.path) if name is None else name
            return
        try:
            rgb = as_rgb(image)
        except ValueError as error:
            raise ValueError(str(error) if name is None else f"image {name}: {error}") from None
        self._stored = Picture([ArrayPixels(rgb)])
        self.name = f"image-{digest(rgb)[:10]}" if name is None else name

    @property
    def picture(self) -> Picture:
        return self._stored.picture() if isinstance(self._stored, StoredFile) else self._stored

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.picture.shape[:2]

    @cached_property
    def known_mpp(self) -> float | None:
        return self._given or (None if self.is_plain_file else self.picture.mpp)

    @property
    def mpp(self) -> float:
        """The pixel size, for those who cannot do without it."""
        if self.known_mpp is None:
            raise ValueError(f"image {self.name} states no pixel size; pass mpp, in µm per pixel (about 0.25 at 40×)")
        return self.known_mpp

    @property
    def corner(self) -> tuple[int, int]:
        """The x and y at which the slide's bounds start, from which QuPath counts; (0, 0) if it states none."""
        if not isinstance(self._stored, StoredFile):
            return 0, 0
        with reading(self._stored.path):
            bounds = self.picture.bounds if is_slide(self._stored.path) else None
        top, left, _, _ = bounds or (0, 0, 0, 0)
        return left, top

    @property
    def is_plain_file(self) -> bool:
        """Whether it is a PNG or the like, which need not be decoded to find that its header says nothing."""
        return isinstance(self._stored, StoredFile) and self._stored.path.suffix.lower() in PLAIN_SUFFIXES

    @property
    def paths(self) -> list[Path]:
        """The files that hold it."""
        return parts_of(self._stored.path) if isinstance(self._stored, StoredFile) else []

    @property
    def content(self) -> str | np.ndarray:
        """What identifies its pixels: a file's fingerprint, or the array."""
        return self._stored.fingerprint if isinstance(self._stored, StoredFile) else self.read(0, 0, *self.shape)

    def with_mpp(self, mpp: float | None) -> Self:
        """The same pixels, taken to be of this size."""
        sized = copy.copy(self)
        sized._given = sized.known_mpp = check_mpp(mpp)
        return sized

    def detached(self) -> Self:
        """The same image, which later edits of the caller's array do not change."""
        if isinstance(self._stored, StoredFile):
            return self
        return type(self)(self.read(0, 0, *self.shape).copy(), self.name, self.known_mpp)

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region as 8-bit RGB, mirrored beyond the image's edge. Do not write to it."""
        return self.read_level(0, top, left, bottom, right)

    def read_level(self, level: int, *region: int) -> np.ndarray:
        """As `read`, in the pixels of a level of the pyramid."""
        pixels, (y, x) = self.picture.levels[level], self._start

        def inside(top: int, left: int, bottom: int, right: int) -> np.ndarray:
            if not isinstance(self._stored, StoredFile):
                return pixels.read(top + y, left + x, bottom + y, right + x)
            with reading(self._stored.path):
                return pixels.read(top + y, left + x, bottom + y, right + x)

        return read_mirrored(inside, pixels.shape if level else self.shape, *region)

    def cropped(self, corner: np.ndarray, end: np.ndarray) -> Self:
        """The part from `corner` to `end`, which are whole x, y."""
        part = copy.copy(self)
        part._start, part.shape = tuple((corner[::-1] + self._start).tolist()), tuple((end - corner)[::-1].tolist())
        return part

    def at(self, mpp: float | None, pyramid: bool = False, *, tolerance: float = TOLERANCE) -> "Resampled":
        """The image at another pixel size; as it is, if either size is unknown.

        With `pyramid` it is read from the coarsest level that is fine enough, and a scale within the tolerance of a
        power of two is taken to be that, so that such a level needs no resampling.
        """
        scale = scale_between(self.known_mpp, mpp, tolerance)
        if pyramid and agree(scale, power := 2.0 ** round(math.log2(scale)), tolerance):
            scale = power
        return self.scaled(scale, pyramid)

    def scaled(self, scale: float, pyramid: bool = False) -> "Resampled":
        """As `at`, by the number of new pixels for each of its own."""
        if not pyramid or self.shape != (picture := self.picture).shape[:2]:
            return Resampled(self, scale)
        factors = [(picture.downsample(level), level) for level in range(1, len(picture.levels))]
        downsample, level = max((pair for pair in factors if pair[0] * scale <= COARSER), default=(1, 0))
        return Resampled(self, scale, level, downsample)

    def locate(self, points: Points, origin: str | None = None) -> pd.DataFrame:
        """Points as `x` and `y` in the image's own pixels, with their other columns."""
        places = points.table[["x", "y"]].to_numpy(float)
        if points.in_microns:
            places = places / self.mpp
        places = places + offset(self.corner, origin, "bounds" if points.from_qupath else "slide")
        if points.from_qupath:  # which counts from a pixel's corner
            places = places - 0.5
        self.check_inside(places, f"points of {points.name}")
        return points.table.assign(x=places[:, 0], y=places[:, 1])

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
    """An image in working pixels, `scale` of them to each of its own. It is read from one level of the pyramid."""

    image: Image
    scale: float
    level: int = 0
    downsample: float = 1

    @property
    def shape(self) -> tuple[int, int]:
        return scaled_shape(self.image.shape, self.scale)

    @property
    def pixel_mm2(self) -> float:
        return (self.image.mpp / self.scale / 1000) ** 2

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region, mirrored beyond the image's edge. A pixel is the same in every region that holds it."""
        read, scale = partial(self.image.read_level, self.level), self.scale * self.downsample
        if scale != 1:
            read = partial(read_resampled, read, scale)
        return read_mirrored(read, self.shape, top, left, bottom, right)

    def around(self, point: np.ndarray, side: int) -> np.ndarray:
        """The pixels of `square_around`."""
        return self.read(*square_around(point, side))

    def to_working(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self.scale - 0.5

    def to_own(self, points: np.ndarray) -> np.ndarray:
        return ((points + 0.5) / self.scale - 0.5).clip(0, np.subtract(self.image.shape[::-1], 1))
