"""The commands `classify` and `cluster`: one model of all slides, each nucleus's class, and a row for each slide."""

import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..cohort import check_distance
from ..export import write_csv, write_points
from ..files.names import natural_order
from ..files.outputs import check_folder
from ..phenotypes import NucleiClassifier, draw_rows, is_fitted
from ..table import as_nuclei
from ._claim import claim
from ._companions import SUMMARY, Companions
from ._folder import OutputFolder
from ._phenotype_job import PhenotypeJob
from ._run import run
from ._slides import Slide
from ._store import Features, fitted_once, store_of
from ._study import Study
from ._tables import table_suffix
from ._workspace import folder_lock, workspace

SCORES, TO_LABEL = "scores.csv", "to_label"
MODEL_FILES = {"classify": "classifier.safetensors", "cluster": "clusters.safetensors"}


@dataclass(frozen=True)
class PhenotypeRun:
    """One call of `classify` or `cluster`. `distance` is that of the summary's mixing."""

    command: str
    slides: list[Slide]
    out: Path
    format: str
    distance: float
    overwrite: bool
    scheduler: Any
    verbose: bool

    def learn(self, model: Any, n_suggestions: int, fit: Callable[[Any, pd.DataFrame], None]) -> pd.DataFrame:
        """`fit` a `NucleiClassifier` or a `NucleiClusterer` to a sample with its `label`, and write all its results."""
        is_classifier = isinstance(model, NucleiClassifier)
        own_files = [MODEL_FILES[self.command], SCORES, *(f"{TO_LABEL}/{slide.name}.geojson" for slide in self.slides)]
        self._check(own_files)
        if self.out.exists():  # a model that is not known yet is admitted as any new one is
            with claim(self.out, self._job(None), self.slides, overwrite=self.overwrite):
                pass
        store = store_of(self.out)
        by_type = is_classifier and not any(slide.labels for slide in self.slides)
        study = Study([replace(slide, scratch=store) for slide in self.slides], by_type, self.scheduler, self.verbose)
        sample = _sample(study, store, needs_labels=is_classifier)

        given, encoder = model.encoder, model.new_encoder()
        if not is_fitted(encoder):
            encoder = fitted_once(encoder, sample.iloc[draw_rows(as_nuclei(sample)).pool], store)
        features = Features.of(encoder)
        model.encoder, sample = study.encode(features, sample)
        fit(model, sample)
        suggestions = model.suggest(sample, n_suggestions)
        model.encoder, model.encoder_ = given, encoder

        with workspace(self.out.absolute()) as staged:
            model.save(staged / MODEL_FILES[self.command])
            write_points(suggestions, staged / TO_LABEL, "to label")
            if is_classifier:
                write_csv(model.scores_.round(4).reset_index(), staged / SCORES)
            errors = {name: str(error) for name, error in study.errors.items()}
            job = self._job(model, features=features, by_type=by_type, errors=errors)
            return self._write(job, study.slides, staged, own_files)

    def apply(self, model: Any) -> pd.DataFrame:
        """Write the results of a fitted model."""
        self._check([])
        with workspace(self.out.absolute()) as staged:
            return self._write(self._job(model), self.slides, staged, [])

    def _job(self, model: Any, **options: Any) -> PhenotypeJob:
        return PhenotypeJob(self.command, model, table_suffix(self.format), self.distance, **options)

    def _check(self, own_files: list[str]) -> None:
        check_distance(self.distance)
        out, suffix = check_folder(self.out, "--out"), table_suffix(self.format)
        if taken := {SUMMARY, SCORES} & {slide.name + suffix for slide in self.slides}:
            raise ValueError(f"{taken.pop()} would be the table of an image too; rename it, or use --format parquet")
        inputs = [file for slide in self.slides for file in (*slide.files, *slide.labels)]
        Companions(out, self.command).check_free([SUMMARY, *own_files], inputs, overwrite=self.overwrite)

    def _write(self, job: PhenotypeJob, slides: list[Slide], staged: Path, own_files: list[str]) -> pd.DataFrame:
        """The summary comes from the folder's records, so that it holds the slides of other runs too."""
        results = run(job, slides, self.out, overwrite=self.overwrite, scheduler=self.scheduler, verbose=self.verbose)
        with folder_lock(self.out):
            records = OutputFolder(self.out, job, staged).records()
            names = sorted(records, key=lambda name: natural_order(Path(name)))
            rows = [
                {"image": name} | records[name].counts for name in names if records[name].model.key == job.model.key
            ]
            if rows:
                write_csv(pd.DataFrame(rows).round(6), staged / SUMMARY)
                self._check(own_files)
                Companions(self.out, self.command).publish(job.content_key, staged, own_files)
            elif not records:
                Companions(self.out, self.command).drop_unless(job.content_key, [SUMMARY])
        if n_unsized := sum(slide.mpp is None and results["status"][slide.name] != "failed" for slide in slides):
            warnings.warn(
                f"{SUMMARY} has no densities or mixing for {n_unsized} images of unknown pixel size; pass --mpp",
                stacklevel=2,
            )
        return results


def _sample(study: Study, store: Path, *, needs_labels: bool) -> pd.DataFrame:
    """A first run that cannot begin leaves no folder behind, unless it has found nuclei, which took long."""
    made = [folder for folder in store.parents if not folder.exists()]
    try:
        return study.sample(needs_labels=needs_labels)
    except (ValueError, OSError):
        if made and not any(slide.finder for slide in study.slides):
            shutil.rmtree(store, ignore_errors=True)
            with suppress(OSError):
                for folder in made:
                    folder.rmdir()
        raise
