"""Outlining the nuclei of every slide of a folder."""

from pathlib import Path
from typing import Any

import pandas as pd

from .._extras import require
from ..export import write_geojson, write_geoparquet
from ._job import Job, Model
from ._run import run
from ._slides import Slide, list_slides
from ._tables import prediction_marks

SUFFIXES = {"geojson": ".geojson", "geoparquet": ".parquet", "parquet": ".parquet"}


def segment_slides(
    images: str | Path,
    out: str | Path,
    *,
    points: str | Path | None = None,
    format: str = "geojson",
    mpp: float | None = None,
    override_mpp: bool = False,
    origin: str | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """As `classify_slides`, but write the outlines and types that `find_nuclei` gives, as GeoJSON or GeoParquet."""
    if format not in SUFFIXES:
        raise ValueError(f"format is {format!r}, but must be one of {tuple(SUFFIXES)}")
    if format != "geojson":
        require("pyarrow", "parquet")
        require("shapely", "outlines")
    slides = list_slides(
        images, points, mpp=mpp, override_mpp=override_mpp, origin=origin, out=out, outlines=False, verbose=verbose
    )
    return run(
        Segment(slides[0].finder, format), slides, out, overwrite=overwrite, scheduler=scheduler, verbose=verbose
    )


class Segment(Job):
    command, maker = "segment", "network or format"

    def __init__(self, finder: str | None, format: str) -> None:
        super().__init__(Model.of(f"find_nuclei as {format}", [finder, SUFFIXES[format]]), [SUFFIXES[format]])

    def write(self, slide: Slide, table: pd.DataFrame, *paths: Path) -> None:
        """Either file has one class for each nucleus: the types of the user's points, or else the predicted ones."""
        is_predicted = "type" not in table or table["type"].isna().all()
        if is_predicted:
            table = table.assign(type=table["predicted_type"])
        if paths[0].suffix == ".parquet":
            write_geoparquet(table, paths[0])
        elif is_predicted:
            marks = prediction_marks(table["type"], table["type_probability"].astype(float).round(4))
            write_geojson(
                table, paths[0], classes="type", measurements=marks.assign(type_probability=table["type_probability"])
            )
        else:
            write_geojson(table, paths[0], classes="type")
