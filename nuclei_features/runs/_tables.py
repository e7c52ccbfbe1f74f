"""What the jobs that compute values for each nucleus share."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from .._extras import require
from .._labels import class_name
from ..files.properties import IS_LABELLED, PROBABILITY
from ..selection import set_everywhere
from ..table import extract_nuclei
from ._job import Job, Model
from ._slides import Slide

FORMATS = ("parquet", "csv")
ROWS_IN_A_PART = 200_000
CELL = 512  # px


class TableJob(Job):
    """Its first output is a table with a row for each nucleus."""

    def __init__(self, estimator: Any, model: Model, suffixes: list[str]) -> None:
        super().__init__(model, suffixes)
        self.estimator = estimator

    @abstractmethod
    def _compute(self, nuclei: pd.DataFrame) -> pd.DataFrame: ...

    def values(self, slide: Slide, nuclei: pd.DataFrame) -> pd.DataFrame:
        """The columns that the job adds to these rows, by position."""
        if len(nuclei):
            return self._compute(nuclei)
        # scikit-learn refuses an empty table, so other nuclei show what the columns are.
        stand_ins = four_nuclei(slide.mpp, slide.name)
        return self._compute(stand_ins.reindex(columns=nuclei.columns, fill_value=0))[:0]


def table_suffix(format: str) -> str:
    if format not in FORMATS:
        raise ValueError(f"format is {format!r}, but must be one of {FORMATS}")
    if format == "parquet":
        require("pyarrow", "parquet")
    return f".{format}"


def with_pixel_size(table: pd.DataFrame, slide: Slide) -> pd.DataFrame:
    """A table without rows cannot tell its size, but needs the column to read together with the others."""
    return table if slide.mpp is None else table.assign(mpp=slide.mpp)


def prediction_marks(predicted: Any, probabilities: pd.DataFrame | pd.Series, is_labelled: Any = False) -> pd.DataFrame:
    """The measurements by which a class that comes back from QuPath unchanged is known to be ours, and no label.

    `probabilities` has a column for each class; or it is a Series of the predicted class's alone; or it has no column,
    and then that class gets 1.
    """
    if isinstance(probabilities, pd.Series) or not len(probabilities.columns):
        own = probabilities.to_numpy() if isinstance(probabilities, pd.Series) else 1.0
        codes, classes = pd.factorize(np.asarray(predicted))
        columns = {
            f"{PROBABILITY}{class_name(name)}": np.where(codes == i, own, np.nan) for i, name in enumerate(classes)
        }
        probabilities = pd.DataFrame(columns, probabilities.index)
    return probabilities.assign(**{IS_LABELLED: is_labelled})


def first_step(estimator: Any) -> Any:
    """The encoder at the start of a pipeline, or the one that a search chose."""
    if isinstance(estimator, Pipeline):
        return first_step(estimator[0])
    return getattr(estimator, "best_encoder_", estimator)


def four_nuclei(mpp: float | None, name: str | None = None) -> pd.DataFrame:
    """A fixed small table. Older folders know their encoder by its features of it, so it must never change."""
    y, x, channel = np.mgrid[:64, :64, :3]
    image = ((7 * x * x + 13 * y * y + 5 * x * y + 71 * channel) % 199 + 40).astype(np.uint8)
    labels = np.zeros((64, 64), np.uint8)
    labels[4:20, 6:18], labels[8:16, 30:58], labels[34:60, 10:30], labels[40:50, 44:54] = 1, 2, 3, 4
    return extract_nuclei(image, labels, mpp=mpp, name=name)


def in_parts(nuclei: pd.DataFrame) -> list[pd.DataFrame]:
    """Runs of consecutive rows, whose features fit in memory; or the whole, if runs would reread much tissue."""
    if len(nuclei) <= ROWS_IN_A_PART:
        return [nuclei]
    column, row = (nuclei[["x", "y"]].to_numpy() // CELL).astype(np.int64).T
    cells, starts = row * (column.max() + 1) + column, range(0, len(nuclei), ROWS_IN_A_PART)
    visits = sum(len(np.unique(cells[start : start + ROWS_IN_A_PART])) for start in starts)
    if visits > 1.5 * len(np.unique(cells)):
        return [nuclei]
    return [nuclei.iloc[start : start + ROWS_IN_A_PART] for start in starts]


def run_here(model: Any, *, verbose: bool) -> Any:
    """Ready a loaded model, which may have been fitted on another machine."""
    set_everywhere(set_everywhere(model, "device", "auto"), "verbose", verbose)
    for name in ("encoder_", "other_"):
        if hasattr(model, name):
            run_here(getattr(model, name), verbose=verbose)
    return model
