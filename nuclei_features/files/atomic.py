"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | Path, *, durable: bool = True) -> Iterator[Path]:
    """Give a temporary path beside `path`, and move it into place if the block succeeds.

    Unless `durable`, a power cut may leave the file damaged: that is for files that are checked when they are read.
    """
    path = Path(path)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename not in (None, str(temporary)):
            raise
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno, f"cannot write {path}: {cause}") from error
    finally:
        temporary.unlink(missing_ok=True)
