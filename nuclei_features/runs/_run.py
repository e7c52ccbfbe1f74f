"""Doing one job for each slide, here or on a Dask cluster."""

import tempfile
import time
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .._progress import counting
from ..files.errors import SlideFailed
from ..files.fingerprint import fingerprint
from ._claim import claim
from ._dask import map_on_dask
from ._folder import OutputFolder
from ._job import Job
from ._migration import still_holds
from ._records import Record
from ._slides import Slide

SUMMARY_SHARE = 0.1  # of a run's time, at most, goes to keeping its table of counts up to date


class Outcome(NamedTuple):
    image: str
    status: str
    counts: dict[str, float]
    error: str | None = None
    notes: tuple[str, ...] = ()


def run(
    job: Job, slides: list[Slide], out: str | Path, *, overwrite: bool, scheduler: Any, verbose: bool
) -> pd.DataFrame:
    """Warn of each failure as it comes, and return what became of each slide."""
    outcomes = {}
    with (
        claim(out, job, slides, overwrite=overwrite) as folder,
        counting(len(slides), "slides", verbose and len(slides) > 1, "slides") as bar,
    ):
        # One that an earlier run died on goes last, so that it cannot keep the others from their turn.
        queue = sorted(slides, key=lambda slide: folder.begun_path(slide.name).exists())
        if scheduler is None:
            results = (_attempt(folder, slide) for slide in queue)
        else:
            results = map_on_dask(_attempt, folder, queue, scheduler, partial(_failure, job))
        summary_due = 0.0
        try:
            with closing(results):
                for outcome in results:
                    outcomes[outcome.image] = outcome
                    _report(job, outcome)
                    bar.update()
                    if (now := time.monotonic()) >= summary_due:
                        folder.summarise()
                        summary_due = now + (time.monotonic() - now) / SUMMARY_SHARE
        finally:
            folder.summarise()
        folder.sweep()
    rows = [outcomes[slide.name] for slide in slides]
    table = [{"image": row.image, "status": row.status, **row.counts, "error": row.error} for row in rows]
    return pd.DataFrame(table).set_index("image")


def _report(job: Job, outcome: Outcome) -> None:
    for note in outcome.notes:
        warnings.warn(note, stacklevel=4)
    if outcome.error:
        effect = f" ({outcome.image} is left out of {job.summary})" if job.summary else ""
        warnings.warn(f"{outcome.image} failed: {outcome.error}{effect}", SlideFailed, stacklevel=4)


def _attempt(folder: OutputFolder, slide: Slide) -> Outcome:
    try:
        return _complete(folder, slide)
    except Exception as error:
        failure = _failure(folder.job, slide, error)
        return failure._replace(error=str(failure.error).replace(str(folder.workspace), str(folder.path)))


def _failure(job: Job, slide: Slide, error: BaseException) -> Outcome:
    message = " ".join(str(error).split()) or type(error).__name__
    return Outcome(slide.name, "failed", dict.fromkeys(job.counts, 0), message)


def _complete(folder: OutputFolder, slide: Slide) -> Outcome:
    job, files, settings = folder.job, slide.fingerprints(), folder.job.settings(slide)
    record = folder.current(slide.name, files)
    if record and record.model.key != job.model.key:
        record = None
    if record and not record.unchecked and record.settings == settings and folder.is_whole(slide.name, record):
        # Dask repeats a task whose worker died before its answer was fetched.
        return Outcome(slide.name, "written" if record.run == folder.run else "skipped", record.counts)

    begun = folder.begun_path(slide.name)
    begun.parent.mkdir(exist_ok=True)
    begun.touch()
    try:
        table, notes = job.read(slide)
        new = Record(job.model, {}, files, settings, job.count(table), folder.run, str(slide.image))
        if record and record.unchecked and still_holds(job, slide, table, folder.path):
            checked = replace(new, outputs=_marks(folder.path, job.outputs(slide.name)), run="")
            checked.write(folder.record_path(slide.name))
            return Outcome(slide.name, "skipped", new.counts)
        with tempfile.TemporaryDirectory(dir=folder.workspace) as name:
            staged = Path(name)
            counts = job.write(slide, table, *(staged / output for output in job.outputs(slide.name)))
            new = replace(new, counts=new.counts | (counts or {}))
            folder.commit(slide.name, replace(new, outputs=_marks(staged, job.outputs(slide.name))), staged)
        return Outcome(slide.name, "written", new.counts, notes=tuple(notes))
    finally:
        begun.unlink(missing_ok=True)


def _marks(folder: Path, outputs: list[str]) -> dict[str, str]:
    return {output: fingerprint(folder / output) for output in outputs}
