"""The passes over all slides that come before a model of them: reading their nuclei, and encoding those."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._labels import class_name
from .._progress import counting
from ..files.errors import SlideFailed
from ..phenotypes import Quotas, draw_rows, learns_from_labels
from ..table import as_nuclei, concat_tables
from ._dask import map_on_dask
from ._slides import Slide
from ._store import ROW, Features, StoredEncoder, forget_older, tissue_of

T = TypeVar("T")

# A model shares its rows among the slides that have any, which are not yet known when each slide's are drawn.
SPARE = 2


@dataclass
class Study:
    """Many slides, of which only a sample is held in memory. The rest waits in each slide's `scratch` folder.

    With `by_type`, the types of the segmentations are the labels. `errors` has those of the slides that are left out.
    """

    slides: list[Slide]
    by_type: bool
    scheduler: Any = None
    verbose: bool = False
    errors: dict[str, Exception] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # each slide's number of nuclei

    def sample(self, *, needs_labels: bool) -> pd.DataFrame:
        """All the rows that a model of the whole study would draw, with their `label`.

        Labelled slides are read first, so that a lack of labels is told before the others take their time.
        """
        first = [slide for slide in self.slides if slide.labels or (self.by_type and slide.segmentation)]
        shares = Quotas.shared_by(len(self.slides), len(first))
        quotas = Quotas(SPARE * shares.pool, SPARE * shares.labelled)
        tables = self._drawn(first, quotas)
        classes = {class_name(label) for table in tables.values() for label in table["label"].dropna().unique()}
        if needs_labels and len(classes) < 2:
            raise next(iter(self.errors.values()), no_labels("classify", classes))
        names = {slide.name for slide in first}
        tables |= self._drawn([slide for slide in self.slides if slide.name not in names], quotas)
        if not any(map(len, tables.values())):
            raise next(iter(self.errors.values()), ValueError("the images have no nuclei"))
        return concat_tables([tables[slide.name] for slide in self.slides if slide.name in tables])

    def _drawn(self, slides: list[Slide], quotas: Quotas) -> dict[str, pd.DataFrame]:
        tables = {}
        for slide, (table, size, notes) in self._map(partial(_draw, self.by_type), quotas, slides, "reading"):
            tables[slide.name], self.sizes[slide.name] = table, size
            for note in notes:
                warnings.warn(note, stacklevel=1)
        return tables

    def encode(self, features: Features, sample: pd.DataFrame) -> tuple[StoredEncoder, pd.DataFrame]:
        """Encode every nucleus that no earlier run has. Gives what looks a row up, and the rows that it has."""
        slides = [slide for slide in self.slides if self.sizes.get(slide.name)]
        files = {slide.name: file for slide, file in self._map(_encode, features, slides, "encoding")}
        if not files:
            raise next(reversed(self.errors.values()))
        stored = StoredEncoder(files, learns_from_labels(features.encoder))
        return stored, sample[sample.index.isin(list(files), level="image")]

    def _map(
        self, function: Callable[[Any, Slide], T], shared: Any, slides: list[Slide], title: str
    ) -> Iterator[tuple[Slide, T]]:
        attempt = partial(_attempt, function)
        if self.scheduler is None or not slides:
            results = (attempt(shared, slide) for slide in slides)
        else:
            results = map_on_dask(attempt, shared, slides, self.scheduler, lambda slide, error: (slide, error))
        with closing(results), counting(len(slides), title, self.verbose and len(slides) > 1, "slides") as bar:
            for slide, result in results:
                bar.update()
                if not isinstance(result, Exception):
                    yield slide, result
                    continue
                self.errors[slide.name] = result
                if len(self.slides) > 1:
                    warnings.warn(f"{slide.name} is left out: {result}", SlideFailed, stacklevel=1)


def no_labels(command: str, classes: Iterable[Any] = ()) -> ValueError:
    """`classes` has the only class that was found, if any was."""
    need = f"{command} needs labels of two classes or more"
    if names := [class_name(own) for own in classes]:
        return ValueError(f"{need}, but all are {names[0]!r}; label some other nuclei too, and pass them with --labels")
    return ValueError(f"{need}, but no nucleus has one; pass classified QuPath annotations with --labels")


def _attempt(function: Callable[[Any, Slide], T], shared: Any, slide: Slide) -> tuple[Slide, T | Exception]:
    try:
        return slide, function(shared, slide)
    except Exception as error:
        return slide, error


def _draw(by_type: bool, quotas: Quotas, slide: Slide) -> tuple[pd.DataFrame, int, list[str]]:
    table, notes = slide.read()
    forget_older(slide)
    labels, more_notes = slide.read_labels(table, by_type=by_type)
    rows = np.union1d(*draw_rows(as_nuclei(table), pd.factorize(labels)[0], quotas))
    drawn = table.iloc[rows].assign(label=labels[rows], **{ROW: rows})
    return drawn.set_axis(drawn.index.remove_unused_levels()), len(table), notes + more_notes


def _encode(features: Features, slide: Slide) -> Path:
    table, _ = slide.read()
    file = features.file(slide, table)
    tissue_of(slide, table)  # while a small image is still decoded
    return file
