"""An output folder as one running job uses it. Only files that its records list are ever replaced or removed."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..export import write_csv
from ..files.fingerprint import fingerprint
from ..files.formats import RECORDS
from ..files.names import natural_order
from ._companions import SUMMARY, Companions
from ._job import Job
from ._records import Record, read_record
from ._workspace import folder_lock

# Files in a job's workspace, which stand until its first slide is ready.
REPLACING, STARTING = "replacing", "starting"


@dataclass(frozen=True)
class OutputFolder:
    """Outputs are made in the `workspace`, then recorded, then moved into place.

    So whenever a process is killed, every file of ours is listed; and a record counts only while its files have the
    fingerprints that it states.
    """

    path: Path
    job: Job
    workspace: Path

    @property
    def run(self) -> str:
        return self.workspace.name

    def record_path(self, name: str) -> Path:
        return self.path / RECORDS / self.job.command / f"{name}.json"

    def record(self, name: str) -> Record | None:
        return read_record(self.record_path(name), self.job.outputs(name))

    def records(self) -> dict[str, Record]:
        names = sorted(
            path.name.removesuffix(".json") for path in (self.path / RECORDS / self.job.command).glob("*.json")
        )
        return {name: record for name in names if (record := self.record(name))}

    def announce(self, *, replacing: bool) -> None:
        """Tell other jobs our model. If `replacing`, other models' results go when our first one is ready."""
        (self.workspace / f"{self.job.command}.json").write_text(json.dumps(self.job.model))
        (self.workspace / STARTING).touch()
        if replacing:
            (self.workspace / REPLACING).touch()

    def check_free(self, outputs: Iterable[str], listed: Iterable[str]) -> None:
        if taken := [name for name in sorted({*outputs} - {*listed}) if os.path.lexists(self.path / name)]:
            others = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
            raise ValueError(
                f"{self.path / taken[0]}{others} is a file that this command did not write, and is in the way; "
                "move it, or choose another folder with --out"
            )

    def current(self, name: str, files: list[str]) -> Record | None:
        """The slide's record, unless it is of other input files: what those gave is removed."""
        if (record := self.record(name)) is None or record.files in ([], files):
            return record
        with folder_lock(self.path):
            latest = self.record(name)
            if latest and latest.files == record.files:  # or another job has just done the slide again
                self._remove(name, latest)
        return None

    def is_whole(self, name: str, record: Record) -> bool:
        """Whether the slide has every output that the job writes today, as it was written."""
        paths = {self.path / output: record.outputs.get(output) for output in self.job.outputs(name)}
        return all(path.is_file() and fingerprint(path) == mark for path, mark in paths.items())

    def commit(self, name: str, record: Record, staged: Path) -> None:
        """Record a slide, and move its outputs into place from the folder `staged`."""
        with folder_lock(self.path):
            earlier = self.record(name)
            self.check_free(record.outputs, earlier.outputs if earlier else ())
            if (flag := self.workspace / STARTING).exists():
                Companions(self.path, self.job.command).drop_unless(self.job.content_key, [SUMMARY])
                flag.unlink()
            if (flag := self.workspace / REPLACING).exists():
                for other, theirs in self.records().items():
                    if theirs.model.key != record.model.key:
                        self._remove(other, theirs)
                flag.unlink()
            if earlier:
                self._remove(name, earlier)
            record.write(self.record_path(name))
            for output in record.outputs:
                (staged / output).replace(self.path / output)

    def _remove(self, name: str, record: Record) -> None:
        if self.job.summary:
            (self.path / self.job.summary).unlink(missing_ok=True)
        for output in record.outputs:
            (self.path / output).unlink(missing_ok=True)
        self.record_path(name).unlink(missing_ok=True)

    def summarise(self) -> None:
        """Write the job's table of counts from the records, so that it holds other jobs' slides too."""
        if self.job.summary is None:
            return
        with folder_lock(self.path):
            records = self.records()
            names = sorted(records, key=lambda name: (records[name].run, natural_order(Path(name))))
            if rows := [{"image": name} | records[name].counts for name in names if records[name].counts]:
                write_csv(pd.DataFrame(rows).round(4), self.workspace / self.job.summary)
                (self.workspace / self.job.summary).replace(self.path / self.job.summary)

    def begun_path(self, name: str) -> Path:
        """A file that exists while a slide is at work, and so outlives a process that the slide kills."""
        return self.path / RECORDS / self.job.command / f"{name}.begun"

    def sweep(self) -> None:
        """Remove what interrupted writes of our outputs left beside them."""
        if partial := list(self.path.glob(".*.????????.partial")):
            ours = {output for record in self.records().values() for output in record.outputs}
            for path in partial:
                if path.name[1:].rsplit(".", 2)[0] in ours:
                    path.unlink(missing_ok=True)
