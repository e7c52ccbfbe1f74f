"""The files of an output folder that belong to all its slides together, such as the model and the summary."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..files.atomic import atomic_write
from ..files.fingerprint import fingerprint
from ..files.formats import RECORDS

SUMMARY = "summary.csv"


@dataclass(frozen=True)
class Companions:
    """Their list has the key of their model, and each file's fingerprint under its path within the folder.

    A file that has changed since is the user's, as when labels were saved over the suggestions.
    """

    folder: Path
    command: str

    @property
    def _list(self) -> Path:
        return self.folder / RECORDS / self.command / "companions"

    def _read(self) -> tuple[str | None, dict[str, str]]:
        try:
            content = json.loads(self._list.read_bytes())
            marks = content["files"].items()
            return content["model"], {name: mark for name, mark in marks if self._is_inside(name)}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None, {}

    def _is_inside(self, name: str) -> bool:
        return not Path(name).is_absolute() and ".." not in Path(name).parts

    def _unchanged(self) -> set[str]:
        paths = {name: (self.folder / name, mark) for name, mark in self._read()[1].items()}
        return {name for name, (path, mark) in paths.items() if path.is_file() and fingerprint(path) == mark}

    def check_free(self, names: list[str], inputs: Iterable[Path], *, overwrite: bool) -> None:
        """Refuse if a file of one of these names is an input, or is not as we left it."""
        present = [name for name in names if (self.folder / name).exists()]
        if both := {(self.folder / name).resolve() for name in present} & {path.resolve() for path in {*inputs}}:
            raise ValueError(f"{both.pop()} is an input, and would be replaced; move it, or choose another --out")
        listed, unchanged = self._read()[1], self._unchanged()
        for name in sorted({*present} - unchanged):
            if name not in listed:
                raise ValueError(
                    f"{self.folder / name} is a file that this command did not write, and is in the way; "
                    "move it, or choose another folder with --out"
                )
            if not overwrite:
                raise ValueError(
                    f"{self.folder / name} has changed since it was written, and would be lost; "
                    "move it, or pass --overwrite"
                )

    def drop_unless(self, model: str, names: Iterable[str]) -> None:
        """Remove them if they are of another model, and else those of these `names`. The caller holds the lock."""
        stale = self._unchanged()
        for name in stale if self._read()[0] != model else stale & {*names}:
            (self.folder / name).unlink()

    def publish(self, model: str, staged: Path, superseded: Iterable[str]) -> None:
        """List the files of the folder `staged`, and then move them into place. The caller holds the lock."""
        self.drop_unless(model, superseded)
        new = {path.relative_to(staged).as_posix(): path for path in staged.rglob("*") if path.is_file()}
        marks = {name: mark for name, mark in self._read()[1].items() if (self.folder / name).exists()}
        marks |= {name: fingerprint(path) for name, path in new.items()}
        for name in new:
            (self.folder / name).unlink(missing_ok=True)
        self._list.parent.mkdir(exist_ok=True)
        with atomic_write(self._list) as temporary:
            temporary.write_text(json.dumps({"model": model, "files": marks}))
        for name, path in new.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            path.replace(self.folder / name)
