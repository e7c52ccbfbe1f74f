"""What `classify` and `cluster` do for each slide."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._labels import class_name
from ..cohort import summary_row
from ..export import write_geojson, write_table
from ..files.fingerprint import fingerprint
from ..files.properties import IS_LABELLED
from ._job import Counts, Model
from ._slides import Slide
from ._store import Features, tissue_of
from ._tables import TableJob, in_parts, prediction_marks, with_pixel_size


class PhenotypeJob(TableJob):
    """Writes each nucleus's class, where the user's own labels stand, and counts the slide's row of the summary.

    Parameters
    ----------
    command : {"classify", "cluster"}
    estimator : NucleiClassifier or NucleiClusterer
        None for one that is still to be fitted.
    suffix : str
    distance : float
    features : Features, optional
        If the run has encoded the slides already, and so has told of their labels' faults.
    by_type : bool
        Whether the segmentation's types are the labels.
    errors : dict
        Why slides failed earlier in the run, by name.
    """

    maker = "encoder, model or format"

    def __init__(
        self,
        command: str,
        estimator: Any,
        suffix: str,
        distance: float,
        *,
        features: Features | None = None,
        by_type: bool = False,
        errors: dict[str, str] | None = None,
    ) -> None:
        super().__init__(estimator, Model.of(type(estimator).__name__, [estimator, suffix]), [suffix, ".geojson"])
        self.command, self.content_key = command, Model.of("", estimator).key
        self._distance, self._features, self._by_type, self._errors = distance, features, by_type, errors or {}

    def settings(self, slide: Slide) -> dict[str, Any]:
        labels = "types" if self._by_type else [fingerprint(path) for path in slide.labels]
        return slide.settings | {"labels": labels, "distance": self._distance}

    def read(self, slide: Slide) -> tuple[pd.DataFrame, list[str]]:
        if slide.name in self._errors:
            raise ValueError(self._errors[slide.name])
        table, notes = slide.read()
        labels, label_notes = slide.read_labels(table, by_type=self._by_type)
        return table.assign(label=labels), notes if self._features else notes + label_notes

    def _compute(self, nuclei: pd.DataFrame) -> pd.DataFrame:
        return self.estimator.from_features(self.estimator.encoder_.transform(nuclei))

    def _parts(self, slide: Slide, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
        if not len(table):
            yield self.estimator.from_features(np.empty((0, 0)))
        elif self._features is None:
            yield from map(self._compute, in_parts(table))
        else:
            yield from map(self.estimator.from_features, self._features.parts(slide, table))

    def write(self, slide: Slide, table: pd.DataFrame, *paths: Path) -> Counts:
        values = pd.concat(self._parts(slide, table)).set_axis(table.index).round(4)
        labels, predicted = table["label"].to_numpy(), values.pop("class").to_numpy()
        is_labelled = ~pd.isna(labels)
        classes, codes = _with_labels(self.estimator.classes_, predicted, labels, is_labelled)
        table = table.drop(columns="label").assign(**{"class": classes[codes]})
        if self.command == "classify":
            table = table.assign(**{IS_LABELLED: is_labelled, "predicted_class": predicted})
        write_table(with_pixel_size(table, slide), paths[0], features=values)
        write_geojson(table, paths[1], classes="class", measurements=prediction_marks(predicted, values, is_labelled))
        places = table[["x", "y"]].to_numpy()
        return summary_row(places, codes, list(classes), slide.mpp, tissue_of(slide, table), self._distance)


def _with_labels(
    classes: np.ndarray, predicted: np.ndarray, labels: np.ndarray, is_labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The classes, with any that only the labels have; and each row's number among them, its label's if it has one."""
    codes = pd.Index(classes).get_indexer(predicted)
    label_codes, stated = pd.factorize(labels[is_labelled])
    known, names = [class_name(own) for own in classes], [class_name(own) for own in stated]
    if new := sorted({*names} - {*known}):
        classes = np.array(known + new)
    codes[is_labelled] = pd.Index(known + new).get_indexer(names)[label_codes]
    return classes, codes
