"""A file that is read on demand, and must stay as it was."""

from dataclasses import dataclass
from pathlib import Path

from .._cache import PIXELS
from ..files.errors import FileError, reading
from ..files.fingerprint import Stamps, fingerprint, parts_of, stamps
from ._open import open_image
from ._pixels import Picture


@dataclass
class _Opened:
    picture: Picture
    paths: list[Path]
    stamps: Stamps  # when its content was last found unchanged

    @property
    def nbytes(self) -> int:
        return self.picture.nbytes


class StoredFile:
    """A path, and what was in the file when it was first read."""

    def __init__(self, path: Path) -> None:
        self.path, self.fingerprint = path.absolute(), fingerprint(path)

    def unchanged_path(self) -> Path:
        if fingerprint(self.path) != self.fingerprint:
            raise FileError(f"{self.path} has changed since its nuclei were read; read them again")
        return self.path

    def picture(self) -> Picture:
        """The file as an image, through the bounded cache. One that stays on disk is checked each time."""
        opened = PIXELS.get((self.path, self.fingerprint), self._open)
        if not opened.picture.is_decoded and (now := stamps(opened.paths)) != opened.stamps:
            self.unchanged_path()
            opened.stamps = now
        return opened.picture

    def _open(self) -> _Opened:
        with reading(self.path):
            paths = parts_of(self.path)
            before = stamps(paths)
            return _Opened(open_image(self.unchanged_path()), paths, before)
