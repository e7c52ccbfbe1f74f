"""Doing one job for each slide, here or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .._extras import require
from .._progress import counting
from ..files.errors import SlideFailed
from ..files.fingerprint import fingerprint
from ..files.pairing import Pair
from ..table import read_with_notes
from ._folder import OutputFolder


class Outcome(NamedTuple):
    image: str
    status: str
    nuclei: int = 0
    error: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """`write` takes a slide's table and a path for each of `suffixes`."""

    write: Callable[..., None]
    suffixes: list[str]
    folder: OutputFolder
    mpp: float | None
    kind: str | None
    needs_mpp: bool

    def __call__(self, pair: Pair) -> Outcome:
        try:
            inputs = [fingerprint(pair.image), fingerprint(pair.segmentation), self.mpp, self.kind]
            if (n_nuclei := self.folder.finished(pair.name, inputs, self.suffixes)) is not None:
                return Outcome(pair.name, "skipped", n_nuclei)
            self.folder.begin(pair.name)
            nuclei, notes = read_with_notes(pair, self.mpp, self.kind)
            if self.needs_mpp and any(source.mpp is None for source in nuclei["nucleus"].array.sources):
                raise ValueError(f"{pair.image} states no pixel size but other slides do; encode it with mpp given")
            try:
                self.write(nuclei, *(Path(self.folder.path, pair.name + suffix) for suffix in self.suffixes))
                self.folder.finish(pair.name, inputs, self.suffixes, len(nuclei))
            except BaseException:
                self.folder.begin(pair.name)
                raise
            return Outcome(pair.name, "written", len(nuclei), notes=tuple(notes))
        except Exception as error:
            return _failure(pair, error)


def _failure(pair: Pair, error: BaseException) -> Outcome:
    return Outcome(pair.name, "failed", error=" ".join(str(error).split()) or type(error).__name__)


def run(job: Job, pairs: list[Pair], scheduler: Any, verbose: bool) -> pd.DataFrame:
    """Warn of each failure as it comes, and return what became of each slide."""
    pairs = [Pair(name, image.absolute(), segmentation.absolute()) for name, image, segmentation in pairs]
    outcomes = {}
    with counting(len(pairs), "slides", verbose and len(pairs) > 1, "slides") as bar:
        for outcome in map(job, pairs) if scheduler is None else _on_dask(job, pairs, scheduler):
            for note in outcome.notes:
                warnings.warn(note, stacklevel=3)
            if outcome.error:
                warnings.warn(f"{outcome.image} failed: {outcome.error}", SlideFailed, stacklevel=3)
            outcomes[outcome.image] = outcome
            bar.update()
    job.folder.sweep(set(outcomes))
    return pd.DataFrame([outcomes[pair.name] for pair in pairs]).drop(columns="notes").set_index("image")


def _on_dask(job: Job, pairs: list[Pair], scheduler: Any) -> Iterator[Outcome]:
    """Dask runs a lost task again, which is safe: a slide's files are replaced whole, by the same content."""
    distributed = require("distributed", "dask")
    is_client = isinstance(scheduler, distributed.Client)
    with nullcontext(scheduler) if is_client else distributed.Client(scheduler, set_as_default=False) as client:
        # A task rather than scattered data, so that the scheduler can hand it out again if its worker dies.
        shared = client.submit(partial(_same, job), pure=False)
        futures = {client.submit(partial(_apply, pair=pair), shared, pure=False): pair for pair in pairs}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:  # such as a slide that kills every worker that takes it
                yield _failure(futures[future], error)


def _same(job: Job) -> Job:
    return job


def _apply(job: Job, pair: Pair) -> Outcome:
    return job(pair)
