"""Classifying every nucleus of every slide of a folder."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from ..export import write_geojson, write_table
from ..files.properties import PROBABILITY
from ..phenotypes import Phenotyper
from ._job import Model
from ._run import run
from ._slides import Slide, list_slides
from ._tables import TableJob, first_step, in_parts, prediction_marks, table_suffix, with_pixel_size

ROWS_AT_A_TIME = 20_000
# Their class is the likeliest one, and `predict` would do all the work of `predict_proba` again.
BY_PROBABILITY = (KNeighborsClassifier, CalibratedClassifierCV)


def classify_slides(
    images: str | Path,
    segmentations: str | Path | None = None,
    model: Any = None,
    out: str | Path | None = None,
    *,
    format: str = "parquet",
    mpp: float | None = None,
    override_mpp: bool = False,
    kind: str | None = None,
    origin: str | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """As `encode_slides`, but write each nucleus's class, to `out/<stem>.geojson` for QuPath and to a table.

    `model` is any fitted classifier of nuclei tables, such as a `NucleiClassifier`, a pipeline from an encoder to a
    classifier, or a search or calibration around one. If it has `predict_proba`, the probability of each class is
    written too.

    A new model replaces the folder's results. That needs `overwrite` only if the folder holds other slides too.
    """
    if out is None:
        raise TypeError("classify_slides needs out=, the folder to write to")
    slides = list_slides(
        images, segmentations, mpp=mpp, override_mpp=override_mpp, kind=kind, origin=origin, out=out, verbose=verbose
    )
    job = Classify(model, table_suffix(format))
    return run(job, slides, out, overwrite=overwrite, scheduler=scheduler, verbose=verbose)


class Classify(TableJob):
    command, maker = "classify", "encoder, classifier or format"

    def __init__(self, model: Any, suffix: str) -> None:
        model = _unwrapped(model)
        if not (hasattr(model, "predict") and hasattr(model, "classes_")):
            raise ValueError(
                f"model is a {type(model).__name__} without classes_; pass a fitted classifier of nuclei, "
                "such as a pipeline from an encoder to a classifier"
            )
        name = type(first_step(model)).__name__
        super().__init__(model, Model.of(name, [model, suffix]), [suffix, ".geojson"])
        self.content_key = Model.of(name, model).key

    def _compute(self, nuclei: pd.DataFrame) -> pd.DataFrame:
        if isinstance(self.estimator, Phenotyper):
            return self.estimator.from_features(self.estimator.encoder_.transform(nuclei)).round(4)
        if not (isinstance(self.estimator, Pipeline) and len(self.estimator) > 1):
            return _predictions(self.estimator, nuclei)
        # Apart, so that classes and probabilities come from one encoding.
        features, classifier = self.estimator[:-1].transform(nuclei), _unwrapped(self.estimator[-1])
        starts = range(0, len(nuclei), ROWS_AT_A_TIME)
        parts = [_predictions(classifier, features[start : start + ROWS_AT_A_TIME]) for start in starts]
        return pd.concat(parts, ignore_index=True)

    def write(self, slide: Slide, table: pd.DataFrame, *paths: Path) -> None:
        values = pd.concat([self.values(slide, part) for part in in_parts(table)]).set_axis(table.index)
        table = table.assign(**{"class": values.pop("class")})
        write_table(with_pixel_size(table, slide), paths[0], features=values)
        write_geojson(table, paths[1], classes="class", measurements=prediction_marks(table["class"], values))


def _unwrapped(model: Any) -> Any:
    """What predicts inside a search or a `FrozenEstimator`."""
    if isinstance(model, FrozenEstimator):
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _predictions(classifier: Any, X: Any) -> pd.DataFrame:
    if not hasattr(classifier, "predict_proba"):
        return pd.DataFrame({"class": np.asarray(classifier.predict(X))})
    shares = np.asarray(classifier.predict_proba(X))
    table = pd.DataFrame(shares.round(4), columns=[f"{PROBABILITY}{name}" for name in classifier.classes_])
    is_likeliest = isinstance(classifier, BY_PROBABILITY)
    table["class"] = classifier.classes_[shares.argmax(axis=1)] if is_likeliest else np.asarray(classifier.predict(X))
    return table
