"""Reading as much of many slides as a fit needs."""

import math
import warnings
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._labels import of_one_kind
from .._progress import counting
from ..files.errors import SlideFailed
from ..files.fingerprint import parts_of
from ..files.pairing import annotation_files
from ..runs import Slide, list_slides, no_labels
from ..table import as_nuclei, concat_tables
from ..views.tiles import sample_rows

MAX_LABELLED = 200_000
MIN_LABELLED_A_SLIDE = 10_000
MAX_UNLABELLED = 50_000


def slides_of(
    args: Namespace, images: Path, segmentations: Path | None = None, *, out: Path | None = None
) -> list[Slide]:
    """The slides of these folders, each with its files of `--labels`."""
    options = {name: getattr(args, name) for name in ("mpp", "override_mpp", "kind", "origin")}
    slides = list_slides(images, segmentations, out=out, verbose=not args.quiet, **options)
    files = {} if args.labels is None else annotation_files([slide.name for slide in slides], args.labels)
    return [replace(slide, labels=tuple(path.absolute() for path in files.get(slide.name, ()))) for slide in slides]


def files_of(slides: list[Slide]) -> list[Path]:
    return [path for slide in slides for path in (*parts_of(slide.image), *slide.files, *slide.labels)]


class Sampler:
    """Reads a share of each slide. Whole segmentations wait in `scratch`, so that none is parsed or found twice."""

    def __init__(self, scratch: Path, command: str, *, verbose: bool) -> None:
        self._scratch, self._command, self._verbose = scratch, command, verbose
        self.failures = 0

    def read(self, slides: list[Slide], *, needs_labels: bool, unlabelled: int = MAX_UNLABELLED) -> pd.DataFrame:
        """A table with a `label` column. A slide that cannot be read is reported, and left out."""
        labelled = [slide for slide in slides if slide.labels]
        if needs_labels and not labelled and all(slide.segmentation is None for slide in slides):
            raise no_labels(self._command)
        if labelled and not unlabelled:
            slides = labelled
        quotas = max(MAX_LABELLED // len(labelled or slides), MIN_LABELLED_A_SLIDE), math.ceil(unlabelled / len(slides))
        tables, errors, random = [], [], np.random.default_rng(0)
        with counting(len(slides), "reading", self._verbose and len(slides) > 1, "slides") as bar:
            for slide in slides:
                try:
                    table = self._labelled(slide, by_type=not labelled)
                except (ValueError, OSError, MemoryError) as error:
                    if len(slides) == 1:
                        raise
                    errors.append(error)
                    warnings.warn(f"{slide.name} is left out: {error}", SlideFailed, stacklevel=1)
                else:
                    table = table.iloc[sample_rows(as_nuclei(table), table["label"].notna().to_numpy(), quotas, random)]
                    tables.append(table.set_axis(table.index.remove_unused_levels()))
                bar.update()
        if not tables:
            raise errors[0]
        self.failures += len(errors)
        nuclei = concat_tables(tables)
        nuclei["label"] = of_one_kind(nuclei["label"].to_numpy())
        if needs_labels and nuclei["label"].nunique() < 2:
            raise no_labels(self._command, nuclei["label"].dropna().unique())
        return nuclei

    def _labelled(self, slide: Slide, *, by_type: bool) -> pd.DataFrame:
        table, notes = replace(slide, scratch=self._scratch).read()
        labels, label_notes = slide.read_labels(table, by_type=by_type)
        for note in notes + label_notes:
            warnings.warn(note, stacklevel=1)
        return table.assign(label=labels)
