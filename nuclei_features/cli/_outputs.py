"""Checking where a command will write."""

from pathlib import Path


def prepare_file(path: Path) -> None:
    """Fail now, not after the work."""
    if path.is_dir():
        raise IsADirectoryError(f"--out is {path}, which is a folder; give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
