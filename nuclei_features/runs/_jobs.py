"""Encoding and classifying every slide of a folder."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from .._extras import require
from ..encoders import ManualEncoder
from ..export import write_geojson, write_table
from ..files.pairing import Pair, pair_files
from ..images import check_mpp, stated_pixel_size
from ..table import extract_nuclei
from ._folder import OutputFolder
from ._run import Job, run

FORMATS = ("parquet", "csv")
ROWS_AT_A_TIME = 20_000


def encode_slides(
    images: str | Path,
    segmentations: str | Path,
    encoder: Any,
    out: str | Path,
    *,
    format: str = "parquet",
    mpp: float | None = None,
    kind: str | None = None,
    scheduler: Any = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Write each image's features to `out/<stem>.parquet`, skipping those that an earlier call finished.

    A slide that fails is named in a warning and in the result, and the rest go on.

    Parameters
    ----------
    images, segmentations, mpp, kind
        As for `read_nuclei`.
    encoder : fitted encoder, or "manual"
        "manual" gives the raw measurements, at the median pixel size of the slides that first filled `out`.
    out : path
        A folder, which holds the output of one encoder only.
    format : {"parquet", "csv"}, default="parquet"
    scheduler : str or distributed.Client, optional
        A Dask scheduler, whose workers see the same paths. By default the work runs in this process.
    verbose : bool, default=True

    Returns
    -------
    DataFrame
        For each image its `status` ("written", "skipped" or "failed"), its number of `nuclei` and any `error`.
    """
    suffixes, pairs, folder = [_suffix(format)], pair_files(images, segmentations), OutputFolder(out)
    sizes = _pixel_sizes(pairs, mpp)
    common = (folder.model() or {}).get("mpp", median_low(sizes) if sizes else None)
    if isinstance(encoder, str):
        if encoder != "manual":
            raise ValueError(f"encoder is {encoder!r}; pass 'manual' or a fitted encoder, such as load(path) gives")
        if sizes and common is None:
            raise ValueError(f"{folder.path} holds features of images without a pixel size; choose another folder")
        encoder = ManualEncoder(standardize=False).fit(_probe(common))
    folder.claim(_identity(encoder, format) | {"mpp": common})
    job = Job(partial(_encode, encoder), suffixes, folder, check_mpp(mpp), kind, needs_mpp=common is not None)
    return run(job, pairs, scheduler, verbose)


def classify_slides(
    images: str | Path,
    segmentations: str | Path,
    model: Pipeline,
    out: str | Path,
    *,
    format: str = "parquet",
    mpp: float | None = None,
    kind: str | None = None,
    scheduler: Any = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """As `encode_slides`, but write each nucleus's class, to `out/<stem>.geojson` for QuPath and to a table.

    `model` is a fitted pipeline from an encoder to a classifier. If that has `predict_proba`, the probability of
    each class is written too.
    """
    if not (isinstance(model, Pipeline) and len(model) > 1 and hasattr(model, "classes_")):
        raise ValueError("model must be a fitted pipeline from an encoder to a classifier")
    suffixes, pairs, folder = ([_suffix(format), ".geojson"], pair_files(images, segmentations), OutputFolder(out))
    folder.claim(_identity(model[:-1], format, joblib.hash(model[-1])))
    job = Job(partial(_classify, model), suffixes, folder, check_mpp(mpp), kind, bool(_pixel_sizes(pairs, mpp)))
    return run(job, pairs, scheduler, verbose)


def _suffix(format: str) -> str:
    if format not in FORMATS:
        raise ValueError(f"format is {format!r}, but must be one of {FORMATS}")
    if format == "parquet":
        require("pyarrow", "parquet")
    return f".{format}"


def _pixel_sizes(pairs: list[Pair], mpp: float | None) -> list[float]:
    if (given := check_mpp(mpp)) is not None:
        return [given]
    sizes = []
    for pair in pairs:
        with suppress(Exception):  # a bad slide is reported when its turn comes
            sizes.append(stated_pixel_size(pair.image))
    return [size for size in sizes if size is not None]


def _probe(mpp: float | None) -> pd.DataFrame:
    """Four fixed nuclei. Folders record an encoder's features of them, so they must never change."""
    y, x, channel = np.mgrid[:64, :64, :3]
    image = ((7 * x * x + 13 * y * y + 5 * x * y + 71 * channel) % 199 + 40).astype(np.uint8)
    labels = np.zeros((64, 64), np.uint8)
    labels[4:20, 6:18], labels[8:16, 30:58], labels[34:60, 10:30], labels[40:50, 44:54] = 1, 2, 3, 4
    return extract_nuclei(image, labels, mpp=mpp)


def _identity(encoder: Any, *key: str) -> dict[str, Any]:
    """An encoder is known by what it computes, so `n_jobs`, the device and how it was stored do not matter."""
    name = type(encoder[0] if isinstance(encoder, Pipeline) else encoder).__name__
    return {"name": name, "key": list(key), "probe": np.asarray(encoder.transform(_probe(0.37)), float).tolist()}


def _encode(encoder: Any, nuclei: pd.DataFrame, path: Path) -> None:
    # A pipeline's later steps refuse an empty table, so the probe then shows what the columns are.
    features = np.asarray(encoder.transform(nuclei if len(nuclei) else _probe(None)))[: len(nuclei)]
    names = encoder.get_feature_names_out() if hasattr(encoder, "get_feature_names_out") else None
    write_table(nuclei, path, features=pd.DataFrame(features, columns=names, copy=False))


def _classify(model: Pipeline, nuclei: pd.DataFrame, table_path: Path, geojson_path: Path) -> None:
    features, classifier = model[:-1].transform(nuclei if len(nuclei) else _probe(None)), model[-1]

    def in_parts(predict: Any) -> np.ndarray:
        starts = range(0, len(features), ROWS_AT_A_TIME)
        return np.concatenate([predict(features[start : start + ROWS_AT_A_TIME]) for start in starts])[: len(nuclei)]

    probabilities, classes = None, None
    if hasattr(classifier, "predict_proba"):
        names = [f"probability_{name}" for name in classifier.classes_]
        shares = in_parts(classifier.predict_proba)
        probabilities = pd.DataFrame(shares.round(4), columns=names)
        if isinstance(classifier, KNeighborsClassifier):  # `predict` would search for the same neighbours again
            classes = classifier.classes_[shares.argmax(axis=1)]
    nuclei = nuclei.assign(**{"class": in_parts(classifier.predict) if classes is None else classes})
    write_table(nuclei, table_path, features=probabilities)
    write_geojson(nuclei, geojson_path, classes="class", measurements=probabilities)
