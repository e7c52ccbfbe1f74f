"""An output folder's record of the model that fills it and of the slides that are finished."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from ..files.atomic import atomic_write

RECORDS = ".nuclei_features"
OUTPUT_SUFFIXES = (".parquet", ".csv", ".geojson")


class OutputFolder:
    """A slide's record is written after its outputs and removed before they change, so it never overstates."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self._model = self.path / RECORDS / "model"

    def _outputs(self) -> list[Path]:
        return [path for path in self.path.glob("[!.]*") if path.suffix in OUTPUT_SUFFIXES]

    def model(self) -> dict[str, Any] | None:
        """What was recorded of the model behind the outputs, if there are any."""
        return _read(self._model) if self._outputs() else None

    def claim(self, model: dict[str, Any]) -> None:
        """Record the model, unless the folder holds what another one made."""
        if outputs := self._outputs():
            if (earlier := self.model()) is None:
                raise ValueError(
                    f"{self.path} holds files that we did not write, such as {outputs[0].name}; choose another folder"
                )
            if not _is_same(earlier, model):
                raise ValueError(
                    f"{self.path} holds the output of another encoder, classifier or format ({earlier['name']}); "
                    "choose another folder, or empty this one"
                )
            return
        self._model.parent.mkdir(parents=True, exist_ok=True)
        _write(self._model, model)

    def _record(self, name: str) -> Path:
        return self.path / RECORDS / f"{name}.json"

    def finished(self, name: str, inputs: list[Any], suffixes: list[str]) -> int | None:
        """The slide's number of nuclei, if these outputs were made from these inputs and are still whole."""
        record = _read(self._record(name))
        if record and record["inputs"] == inputs and record["sizes"] == self._sizes(name, suffixes):
            return record["nuclei"]
        return None

    def begin(self, name: str) -> None:
        """Forget a slide, and remove what earlier inputs gave."""
        self._record(name).unlink(missing_ok=True)
        for suffix in OUTPUT_SUFFIXES:
            (self.path / f"{name}{suffix}").unlink(missing_ok=True)

    def finish(self, name: str, inputs: list[Any], suffixes: list[str], n_nuclei: int) -> None:
        _write(self._record(name), {"inputs": inputs, "sizes": self._sizes(name, suffixes), "nuclei": n_nuclei})

    def _sizes(self, name: str, suffixes: list[str]) -> dict[str, int]:
        paths = {suffix: self.path / f"{name}{suffix}" for suffix in suffixes}
        return {suffix: path.stat().st_size for suffix, path in paths.items() if path.exists()}

    def sweep(self, names: set[str]) -> None:
        """Remove the temporary files that a killed process left of these slides, and records of nothing."""
        if not self._outputs():
            shutil.rmtree(self._model.parent, ignore_errors=True)
        for path in self.path.glob(".*.partial"):
            if path.name[1:].rsplit(".", 3)[0] in names:
                path.unlink(missing_ok=True)


def _is_same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    if first["key"] != second["key"] or np.shape(first["probe"]) != np.shape(second["probe"]):
        return False
    return np.allclose(first["probe"], second["probe"], rtol=1e-4, atol=1e-4)


def _read(path: Path) -> Any:
    return json.loads(path.read_text()) if path.exists() else None


def _write(path: Path, content: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(content))
