"""An image file that is read on demand."""

from pathlib import Path

import numpy as np

from .._cache import PIXELS
from ..files.errors import FileError, reading
from ..files.fingerprint import fingerprint
from ._open import open_image
from ._pixels import Pixels, read_rgb


class StoredFile:
    """A path, and what was in the file when it was first read."""

    def __init__(self, path: Path) -> None:
        self.path, self.fingerprint = path.absolute(), fingerprint(path)

    def unchanged_path(self) -> Path:
        if fingerprint(self.path) != self.fingerprint:
            raise FileError(f"{self.path} has changed since its nuclei were read; read them again")
        return self.path

    def pixels(self) -> Pixels:
        """The file as an image, through the bounded cache."""
        with reading(self.path):
            return PIXELS.get((self.path, self.fingerprint), lambda: open_image(self.unchanged_path()))

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        with reading(self.path):
            return read_rgb(self.pixels(), top, left, bottom, right)
