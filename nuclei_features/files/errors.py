"""Errors that name their file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FileError(ValueError):
    """A file cannot be read; the message names it and the cause."""


class Unavailable(OSError):
    """A file cannot be downloaded; the message names it and the cure."""


class TooLarge(ValueError):
    """A part of a file is too long to decode whole."""


class SlideFailed(UserWarning):
    """One of many slides failed, and the work goes on without it."""


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name `path` in whatever goes wrong inside. Decoders raise nearly any type on a corrupt file."""
    try:
        yield
    except (FileError, FileNotFoundError, ImportError, Unavailable):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        if type(error) not in (ValueError, TooLarge):
            cause = f"it is corrupt, truncated or of another format ({type(error).__name__}: {cause})"
        raise FileError(f"cannot read {path}: {cause}") from error
