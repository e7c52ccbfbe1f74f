"""Finding and counting the mitoses of every image of a folder."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..files.pairing import image_files
from ..mitosis import find_hotspot, mitoses_per_2mm2, write_qupath_hotspot, write_qupath_points, write_submission
from ._job import Counts, Job, Model
from ._run import run
from ._slides import Slide, bare_slides

WHOLE = ("mitoses", "tissue_mm2", "mitoses_per_2mm2")
HOTSPOT = {f"hotspot_{field}": field for field in ("mitoses", "tissue_mm2", "left", "top", "right", "bottom")}


def detect_mitoses(
    images: str | Path,
    detector: Any,
    out: str | Path,
    *,
    threshold: float | None = None,
    mpp: float | None = None,
    override_mpp: bool = False,
    overwrite: bool = False,
    scheduler: Any = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """As `classify_slides`, but write each image's mitoses and hotspot, and one table of their counts."""
    slides = bare_slides(image_files(images), mpp, override_mpp)
    job = Detect(detector, detector.threshold_ if threshold is None else threshold)
    return run(job, slides, out, overwrite=overwrite, scheduler=scheduler, verbose=verbose)


class Detect(Job):
    command, maker = "mitosis", "detector or threshold"
    counts = (*WHOLE, *HOTSPOT)
    summary = "mitoses.counts.csv"

    def __init__(self, detector: Any, threshold: float) -> None:
        self._detector, self._threshold = detector, float(threshold)
        model = Model.of(f"{type(detector).__name__} at {threshold:.3g}", [detector, self._threshold])
        super().__init__(model, [".midog.json", ".mitoses.geojson", ".hotspot.geojson"])

    def read(self, slide: Slide) -> tuple[pd.DataFrame, list[str]]:
        """All candidates, because MIDOG takes those below the threshold too."""
        is_sized = slide.mpp is not None
        (table,) = self._detector.predict([slide.image], threshold=0, mpp=slide.mpp, override_mpp=is_sized)
        return table, []

    def _mitoses(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["probability"] >= self._threshold]

    def count(self, table: pd.DataFrame) -> dict[str, float]:
        density = mitoses_per_2mm2(table, threshold=self._threshold)
        whole = len(self._mitoses(table)), float(table.attrs["tissue_mm2"]), density
        return dict(zip(WHOLE, whole, strict=True))

    def write(self, slide: Slide, table: pd.DataFrame, *paths: Path) -> Counts:
        write_submission(table, paths[0], threshold=self._threshold)
        write_qupath_points(self._mitoses(table), paths[1], threshold=self._threshold)
        hotspot = find_hotspot(slide.image, table, threshold=self._threshold)
        write_qupath_hotspot(hotspot, paths[2])
        return {column: getattr(hotspot, field) for column, field in HOTSPOT.items()}
