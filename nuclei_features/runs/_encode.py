"""Encoding every slide of a folder."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .. import encoders
from ..export import write_parts
from ..files.outputs import check_folder
from ..table import concat_tables
from ._job import Job, Model
from ._run import run
from ._slides import Slide, list_slides
from ._tables import TableJob, first_step, four_nuclei, in_parts, table_suffix
from ._workspace import scratch_folder

READY_ENCODERS = ("manual", "morphology", "pretrained")
SLIDES_TO_ESTIMATE_FROM = 5


def encode_slides(
    images: str | Path,
    segmentations: str | Path | None = None,
    encoder: Any = "manual",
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
    """Write each image's features to `out/<stem>.parquet`, skipping those that an earlier call finished.

    A slide that fails is named in a warning and in the result, and the rest go on.

    Parameters
    ----------
    images, mpp, override_mpp, kind, origin
        As for `read_nuclei`.
    segmentations : path, optional
        As for `read_nuclei`; or points, as for `find_nuclei`. With None, `find_nuclei` finds all the nuclei.
    encoder : fitted encoder, "manual", "morphology" or "pretrained", default="manual"
        "manual" gives the raw measurements, at the median pixel size of the slides that first filled `out`.
        "morphology" gives those of `MorphologyEncoder`, in µm and optical density.
        "pretrained" is `PretrainedEncoder()`; if no size is known, it estimates one for the folder, and says so.
    out : path
        A folder, which holds the output of one encoder only. Required.
    format : {"parquet", "csv"}, default="parquet"
    overwrite : bool, default=False
        If the folder holds the output of another encoder, delete that. Files that we did not write always stay.
    scheduler : str or distributed.Client, optional
        A Dask scheduler, whose workers see the same paths. By default the work runs in this process.
    verbose : bool, default=True

    Returns
    -------
    DataFrame
        For each image its `status` ("written", "skipped" or "failed"), its number of `nuclei` and any `error`.
    """
    if out is None:
        raise TypeError("encode_slides needs out=, the folder to write to")
    if isinstance(encoder, str) and encoder not in READY_ENCODERS:
        raise ValueError(f"encoder is {encoder!r}; pass one of {READY_ENCODERS}, or a fitted one, as load(path) gives")
    suffix = table_suffix(format)
    slides = list_slides(
        images, segmentations, mpp=mpp, override_mpp=override_mpp, kind=kind, origin=origin, out=out, verbose=verbose
    )
    sizes = [slide.mpp for slide in slides if slide.mpp is not None]
    with ExitStack() as stack:
        if not isinstance(encoder, str):
            job = Encode(encoder, suffix)
        elif encoder == "manual":
            job = Measure(median_low(sizes) if sizes else None, suffix)
        elif encoder == "morphology":
            job = Encode(encoders.MorphologyEncoder(standardize=False).fit(four_nuclei(0.5)), suffix)
        elif sizes:
            job = Pretrained(suffix, verbose)
        else:
            scratch = stack.enter_context(scratch_folder(None if scheduler is None else check_folder(out, "--out")))
            examples = [replace(slide, scratch=scratch) for slide in slides[:SLIDES_TO_ESTIMATE_FROM]]
            job, slides[: len(examples)] = Pretrained(suffix, verbose, examples=examples), examples
        return run(job, slides, out, overwrite=overwrite, scheduler=scheduler, verbose=verbose)


class Encode(TableJob):
    command, maker, replaces = "encode", "encoder or format", False

    def __init__(self, encoder: Any, suffix: str, mpp: float | None = None) -> None:
        if not hasattr(encoder, "transform"):
            raise TypeError(f"encoder is a {type(encoder).__name__}, which has no transform; pass a fitted encoder")
        with suppress(TypeError):  # it need not be one of scikit-learn's
            check_is_fitted(encoder)
        super().__init__(encoder, Model.of(type(first_step(encoder)).__name__, [encoder, suffix], mpp), [suffix])

    def _compute(self, nuclei: pd.DataFrame) -> pd.DataFrame:
        features = self.estimator.transform(nuclei)
        names = getattr(features, "columns", None)
        with suppress(AttributeError):  # a pipeline has the method even if a step lacks it
            names = self.estimator.get_feature_names_out()
        return pd.DataFrame(np.asarray(features), columns=names, copy=False)

    def write(self, slide: Slide, table: pd.DataFrame, *paths: Path) -> None:
        encoder = first_step(self.estimator)
        is_resampled = slide.mpp is not None and not isinstance(encoder, encoders.MorphologyEncoder)
        measured_at = getattr(encoder, "mpp_", None) if is_resampled else slide.mpp
        parts = ((part, self.values(slide, part)) for part in in_parts(table))
        write_parts(parts, paths[0], features_mpp=measured_at)


class Measure(Encode):
    """The raw manual features, at one pixel size for the whole folder."""

    def __init__(self, mpp: float | None, suffix: str) -> None:
        super().__init__(encoders.ManualEncoder(standardize=False).fit(four_nuclei(mpp)), suffix, mpp)

    def joining(self, earlier: Model | None) -> Job:
        """Slides of known size cannot join those of unknown size, so then the two stay different jobs."""
        if earlier is None or earlier.mpp in (None, self.model.mpp):
            return self
        return Measure(earlier.mpp, self.suffixes[0])

    def read(self, slide: Slide) -> tuple[pd.DataFrame, list[str]]:
        if slide.mpp is None and self.model.mpp is not None:
            slide.check_image()
            raise ValueError(f"{slide.image} states no pixel size but other slides do; pass --mpp (mpp=) for it")
        return slide.read()


class Pretrained(Encode):
    """The tissue network. `estimate` is the size of images that state none; a new folder takes it from `examples`."""

    def __init__(
        self, suffix: str, verbose: bool, estimate: float | None = None, examples: Sequence[Slide] = ()
    ) -> None:
        encoder = encoders.PretrainedEncoder(mpp=estimate, verbose=verbose)
        super().__init__(encoder.fit(four_nuclei(estimate or 0.5)), suffix, estimate)
        self._verbose, self._examples = verbose, examples

    def joining(self, earlier: Model | None) -> Job:
        estimate = self._estimate() if earlier is None else earlier.mpp
        return self if estimate is None else Pretrained(self.suffixes[0], self._verbose, estimate)

    def _estimate(self) -> float | None:
        tables = []
        for slide in self._examples:
            with suppress(ValueError, OSError):  # a bad slide is reported when its turn comes
                tables.append(slide.read()[0])
        if not any(map(len, tables)):
            return None
        return encoders.PretrainedEncoder(verbose=False).fit(concat_tables(tables)).estimated_mpp_
