"""Taking over a folder that release 0.1.0 wrote. Nothing else knows what those look like.

Such a folder knows its encoder only by the features of four fixed nuclei, and some files are now read more correctly
than they were. So its slides become `unchecked` records, and `still_holds` compares each with today's values once.
"""

import json
import re
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from ..export import inert
from ..files.errors import reading
from ..files.formats import RECORDS
from ..images import check_mpp
from ..table import NucleiArray, as_nuclei
from ..views.resample import at_pixel_size
from ._job import UNKNOWN, Job, Model
from ._records import DAMAGED, Record
from ._slides import Slide
from ._tables import TableJob, first_step, four_nuclei

PROBE_MPP = 0.37
SPREAD_ROWS = 200
TOLERANCE = 1e-3
PARTIAL = re.compile(r"\.(.+)\.(parquet|csv|geojson|json)\.[0-9a-f]{8}\.partial")
TEXT_COLUMNS = dict.fromkeys(("image", "type", "class", "object_id"), str)


class OldFolder:
    """What 0.1.0 left of this job's command in a folder; usually nothing."""

    def __init__(self, path: Path, job: Job) -> None:
        self._path, self._file = path, path / RECORDS / "model"
        self._model: dict[str, Any] | None = None
        if isinstance(job, TableJob) and self._file.exists():
            with reading(self._file):
                model = json.loads(self._file.read_bytes())
                if job.command == ("encode" if len(model["key"]) == 1 else "classify"):
                    self._model = model

    def _slide_files(self) -> list[Path]:
        return sorted(self._file.parent.glob("*.json"))

    def models(self) -> list[Model]:
        if self._model is None or not self._slide_files():
            return []
        try:
            return [Model(self._model["name"], "0.1.0", check_mpp(self._model.get("mpp")))]
        except ValueError:  # a printer's resolution was taken for a pixel size, so raw measurements are worthless
            return [DAMAGED]

    def records(self, job: Job) -> dict[str, Record]:
        """Its slides in today's form, under the job's own model if that is what made them."""
        if job.summary:
            return self._counted_images(job)
        if self._model is None or not isinstance(job, TableJob):
            return {}
        records = {}
        if self.models():
            model = job.model if _made_by(job, self._model) else self.models()[0]
            records = {path.stem: self._slide(path, model, job) for path in self._slide_files()}
        # A run that was killed before it recorded a slide shows by a temporary file which slide that was.
        for partial in [*self._path.glob(".*.partial"), *self._file.parent.glob(".*.partial")]:
            if match := PARTIAL.fullmatch(partial.name):
                records.setdefault(match[1], Record(job.model, dict.fromkeys(job.outputs(match[1]), "")))
        return records

    def _slide(self, path: Path, model: Model, job: Job) -> Record:
        try:
            content = json.loads(path.read_bytes())
            sizes, files = (
                {path.stem + suffix: size for suffix, size in content["sizes"].items()},
                content["inputs"][:2],
            )
        except (ValueError, KeyError, TypeError):
            return Record(model, dict.fromkeys(job.outputs(path.stem), ""))
        is_whole = all(
            (self._path / name).is_file() and (self._path / name).stat().st_size == sizes[name] for name in sizes
        )
        return Record(model, dict.fromkeys(sizes, ""), files, unchecked=is_whole)

    def _counted_images(self, job: Job) -> dict[str, Record]:
        """`mitosis detect` kept only its table of counts, which lists the images but not the detector."""
        try:
            counts = pd.read_csv(self._path / str(job.summary), converters={"image": str})
        except (OSError, ValueError):
            return {}
        if list(counts) != ["image", "mitoses", "tissue_mm2", "mitoses_per_2mm2"]:
            return {}
        names = [path.name.removesuffix(job.suffixes[0]) for path in self._path.glob(f"*{job.suffixes[0]}")]
        model, listed = Model("of an earlier release", UNKNOWN + "0.1.0"), set(counts["image"])
        outputs = {name: job.outputs(name)[:2] for name in names if inert(name) in listed}  # it wrote no hotspot
        return {name: Record(model, dict.fromkeys(own, "")) for name, own in outputs.items()}

    def forget(self) -> None:
        """Once the new records are written."""
        if self._model is not None:
            for path in [*self._slide_files(), *self._file.parent.glob(".*.partial"), self._file]:
                path.unlink()


def _made_by(job: TableJob, recorded: dict[str, Any]) -> bool:
    encoder, key = job.estimator, [job.suffixes[0].removeprefix(".")]
    try:
        if job.command == "classify":
            encoder, key = encoder[:-1], [*key, joblib.hash(encoder[-1])]
        # Resampled as a whole, which is how every encoder did it then.
        (source,) = as_nuclei(four_nuclei(PROBE_MPP)).sources
        resampled = at_pixel_size(source, getattr(first_step(encoder), "mpp_", recorded.get("mpp")))
        probe = four_nuclei(PROBE_MPP).assign(nucleus=NucleiArray.of(resampled, np.arange(4)))
        features = np.asarray(encoder.transform(probe), float)
    except Exception:  # then 0.1.0 could not have run it either
        return False
    is_comparable = key == recorded["key"] and features.shape == np.shape(recorded["probe"])
    return is_comparable and np.allclose(features, recorded["probe"], rtol=1e-4, atol=1e-4)


def still_holds(job: Job, slide: Slide, nuclei: pd.DataFrame, folder: Path) -> bool:
    """Whether the outputs in the folder are what the job would write today.

    Every row's id, place and type are compared, and the values of a sample: rows from all over the table, and the
    extremes of each column, where misread pixels such as a black tile show.
    """
    path = folder / job.outputs(slide.name)[0]
    if not isinstance(job, TableJob) or not path.is_file():
        return False
    stored = (
        pd.read_parquet(path)
        if path.suffix == ".parquet"
        else pd.read_csv(path, dtype=TEXT_COLUMNS, keep_default_na=False)
    )
    if len(stored) != len(nuclei) or not len(nuclei):
        return len(stored) == len(nuclei)
    (source,) = as_nuclei(nuclei).sources
    if job.command == "classify" and ("object_id" in nuclei or any(source.image.corner)):
        return False  # its GeoJSON lacks QuPath's ids, or is not in QuPath's frame
    own = nuclei.drop(columns="nucleus").reset_index("id")
    if not _agree(stored, own):
        return False
    numbers = [column.to_numpy() for _, column in stored.select_dtypes("float").items()]
    spread = np.linspace(0, len(stored) - 1, SPREAD_ROWS).astype(int)
    rows = np.unique([*spread, *map(np.argmin, numbers), *map(np.argmax, numbers)])
    values = job.values(slide, nuclei.iloc[rows])
    values.columns = [f"feature_{name}" if isinstance(name, int) else str(name) for name in values.columns]
    return {*stored} == {"image", *own, *values} and _agree(stored.iloc[rows], values)


def _agree(stored: pd.DataFrame, new: pd.DataFrame) -> bool:
    return all(name in stored and _is_same(stored[name], column) for name, column in new.items())


def _is_same(stored: pd.Series, new: pd.Series) -> bool:
    if stored.dtype.kind in "iuf" and new.dtype.kind == "f":
        relative = 0 if new.name in ("x", "y") else TOLERANCE
        return np.allclose(stored, new, rtol=relative, atol=TOLERANCE, equal_nan=True)
    return _as_text(stored) == _as_text(new)


def _as_text(column: pd.Series) -> list[str]:
    """As a CSV holds it."""
    return ["" if pd.isna(value) else str(inert(value)) for value in column.tolist()]
