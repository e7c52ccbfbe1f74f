"""Sources: an image's pixels, all its masks and its pixel size."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import numpy as np

from .._cache import MASKS
from .._digest import digest
from ..files.errors import reading
from ..files.pixels import ArrayPixels
from ..images import StoredFile, check_mpp, read_rgb
from ..masks import Masks, Segmentation, read_segmentation


class Source(ABC):
    """Immutable, and equal to any source with the same content key."""

    def __init__(self, name: str, shape: tuple[int, ...], mpp: float | None, *content: object) -> None:
        self.name, self.shape, self.mpp = name, (int(shape[0]), int(shape[1])), check_mpp(mpp)
        self._content = content

    @cached_property
    def key(self) -> str:
        return digest(self.name, self.mpp, *self._content)

    @property
    @abstractmethod
    def masks(self) -> Masks:
        """All the nuclei of the image, in id order."""

    @abstractmethod
    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region as 8-bit RGB, mirrored beyond the image's edge. Do not write to it."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"key": self.key}

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Source) and self.name == other.name and self.key == other.key)

    def __hash__(self) -> int:
        return hash(self.name)  # so that pixels are hashed only if two sources share a name

    def __repr__(self) -> str:
        return f"<source {self.name!r}>"


class ArraySource(Source):
    """Pixels in memory. It copies them, so that the caller's later edits change nothing."""

    def __init__(self, name: str, image: np.ndarray, masks: Masks, mpp: float | None) -> None:
        self._pixels, self._masks = ArrayPixels(np.array(image, order="C")), masks
        super().__init__(name, image.shape, mpp, self._pixels.array, masks.key)

    @property
    def masks(self) -> Masks:
        return self._masks

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return read_rgb(self._pixels, top, left, bottom, right)


class FileSource(Source):
    """Two paths. Pixels and masks are loaded on demand, through the bounded cache."""

    def __init__(self, name: str, image: Path, segmentation: Path, mpp: float | None, kind: str | None) -> None:
        self._image, self._segmentation, self._kind = StoredFile(image), StoredFile(segmentation), kind
        pixels = self._image.pixels()
        content = self._image.fingerprint, self._segmentation.fingerprint, kind
        super().__init__(name, pixels.shape, pixels.mpp if mpp is None else mpp, *content)

    def segment(self) -> Segmentation:
        """Parse the segmentation file, and keep its masks in the cache."""
        with reading(self._segmentation.path):
            found = read_segmentation(self._segmentation.unchanged_path(), self.shape, self.name, self._kind)
        MASKS.get(self.key, lambda: found.masks)
        return found

    @property
    def masks(self) -> Masks:
        return MASKS.get(self.key, lambda: self.segment().masks)

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return self._image.read(top, left, bottom, right)
