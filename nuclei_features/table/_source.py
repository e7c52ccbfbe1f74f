"""Sources: an image's pixels, all its masks and its pixel size."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import numpy as np

from .._cache import MASKS
from .._digest import digest
from ..files.errors import reading
from ..files.pixels import ArrayPixels
from ..images import Image, StoredFile, check_mpp, read_mirrored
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

    @property
    @abstractmethod
    def image(self) -> Image:
        """The image in its own pixels."""

    @property
    def paths(self) -> list[Path]:
        """The files that it needs, for as long as it is in use."""
        return self.image.paths

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        """A region as 8-bit RGB, mirrored beyond the image's edge. Do not write to it."""
        return self.image.read(top, left, bottom, right)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "image"} | {"key": self.key}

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

    @property
    def image(self) -> Image:
        return Image(self._pixels.array, self.name, self.mpp)

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return read_mirrored(self._pixels.read, self.shape, top, left, bottom, right)  # there may be millions of crops


class ImageSource(Source):
    """An array or a file, with masks that are held in memory."""

    def __init__(self, image: Image, masks: Masks) -> None:
        self._image, self._masks = image.detached(), masks
        super().__init__(image.name, image.shape, image.known_mpp, self._image.content, masks.key)

    @property
    def masks(self) -> Masks:
        return self._masks

    @property
    def image(self) -> Image:
        return self._image


class FileSource(Source):
    """Two paths. Pixels and masks are loaded on demand, through the bounded cache."""

    def __init__(
        self, name: str, image: Path, segmentation: Path, mpp: float | None, kind: str | None, origin: str | None = None
    ) -> None:
        self._image, self._segmentation = StoredFile(image), StoredFile(segmentation)
        self._kind, self._origin = kind, origin
        picture = self._image.picture()
        content = [self._image.fingerprint, self._segmentation.fingerprint, kind]
        if origin is not None:
            content.append(origin)
        super().__init__(name, picture.shape, picture.mpp if mpp is None else mpp, *content)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"_origin": None} | state)  # which release 0.1.0 did not store

    def segment(self) -> Segmentation:
        """Parse the segmentation file, and keep its masks in the cache."""
        with reading(self._segmentation.path):
            found = read_segmentation(self._segmentation.unchanged_path(), self.image, self._kind, self._origin)
        MASKS.get(self.key, lambda: found.masks)
        return found

    @property
    def masks(self) -> Masks:
        return MASKS.get(self.key, lambda: self.segment().masks)

    @cached_property
    def image(self) -> Image:
        return Image(self._image, self.name, self.mpp, self.shape)

    @property
    def paths(self) -> list[Path]:
        return [*self.image.paths, self._segmentation.path]


class SizedSource(Source):
    """A source of unknown pixel size, taken to have this one."""

    def __init__(self, original: Source, mpp: float) -> None:
        self._original = original
        super().__init__(original.name, original.shape, mpp)

    @cached_property
    def key(self) -> str:
        return digest(self.mpp, self._original.key)

    @property
    def masks(self) -> Masks:
        return self._original.masks

    @property
    def image(self) -> Image:
        return self._original.image.with_mpp(self.mpp)

    @property
    def paths(self) -> list[Path]:
        return self._original.paths

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return self._original.read(top, left, bottom, right)
