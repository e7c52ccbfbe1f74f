"""Finding out before the work whether its result can be written."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def check_folder(path: str | Path, name: str) -> Path:
    """The absolute path of a folder that exists or can be made, and that takes files. Nothing is left behind."""
    path = Path(path).expanduser().absolute()
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write to {path}: {nearest} is not a folder; choose another {name}")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(f"cannot write to {path}: {error.strerror}; choose another {name}") from error
    return path


def check_file(path: str | Path, name: str, inputs: Iterable[Path] = ()) -> Path:
    """The absolute path of a file that can be written and is none of `inputs`, under any of its names."""
    path = Path(path).expanduser().absolute()
    if path.is_dir():
        raise IsADirectoryError(f"{name} is {path}, which is a folder; give the name of a file")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{name} is {path}, which is also an input and would be lost; choose another file")
    check_folder(path.parent, name)
    return path
