"""Keeping a table's own files safe from its writers."""

from collections.abc import Iterable
from pathlib import Path

from ..table import NucleiArray


def spare_inputs(nuclei: NucleiArray, targets: Iterable[Path]) -> None:
    """Refuse to write over a file that the nuclei come from, under whatever name or link."""
    existing = {_identity(path): path for path in targets if path.exists()}
    if not existing:
        return
    for source in nuclei.sources:
        for path in source.paths:
            if path.exists() and (target := existing.get(_identity(path))):
                raise ValueError(
                    f"{target} is where the nuclei of {source.name} were read from, and would be lost; "
                    "write to another file or folder"
                )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
