"""The `mitosis` commands. Each returns its exit status."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import check_scalar

import nuclei_features as nf

from ..export import inert, write_csv
from ..files.errors import FileError, SlideFailed
from ..files.pairing import image_files
from ..mitosis import mitoses_per_2mm2, read_annotations, write_qupath_points, write_submission
from ._outputs import prepare_file

COUNTS = ["mitoses", "tissue_mm2", "mitoses_per_2mm2"]


def fit(args: Namespace) -> int:
    prepare_file(args.out)
    table = read_annotations(args.annotations, args.images)
    table = table[_matching(table, args.only)] if args.only else table
    detector = nf.MitosisDetector(mpp=args.mpp, max_time=args.max_time, random_state=args.seed, verbose=not args.quiet)
    kinds = (
        [name for name in ("slide", "scanner", "tumor_type") if name in table] if args.domains is None else args.domains
    )
    detector.set_params(**dict(args.set)).fit(
        table["path"],
        table["points"],
        pd.concat([_column(table, name).fillna("unknown") for name in kinds], axis=1) if kinds else None,
        negatives=table["negatives"],
        held_out=_matching(table, [args.held_out]) if args.held_out else None,
    ).save(args.out)
    print(
        f"Saved the detector to {args.out}: F1 {detector.validation_['f1']:.2f} on {detector.held_out_.sum()} "
        f"held-out images, at a threshold of {detector.threshold_:.2f}"
    )
    return 0


def detect(args: Namespace) -> int:
    detector, files = nf.load(args.detector), image_files(args.images)
    if not isinstance(detector, nf.MitosisDetector):
        raise TypeError(f"{args.detector} holds a {type(detector).__name__}; pass a file that 'mitosis fit' saved")
    # The images that it was fitted on say nothing of the pixel size of these.
    detector.set_params(mpp=args.mpp, device="auto", verbose=not args.quiet)
    threshold = detector.threshold_ if args.threshold is None else args.threshold
    check_scalar(threshold, "--threshold", float, min_val=0, max_val=1)
    args.out.mkdir(parents=True, exist_ok=True)
    counts, path = {}, args.out / "mitoses.counts.csv"
    earlier = pd.read_csv(path, converters={"image": str}).set_index("image") if path.exists() else None
    try:
        for name, image in files.items():
            try:
                (found,) = detector.predict([image], threshold=0)
            except FileError as error:
                if len(files) == 1:
                    raise
                warnings.warn(f"{name} is left out: {error}", SlideFailed, stacklevel=1)
            else:
                counts[name] = _write(found, threshold, args.out, name)
    finally:
        table = pd.DataFrame.from_dict(counts, "index", columns=COUNTS)
        if counts:
            kept = None if earlier is None else earlier.drop(list(map(inert, counts)), errors="ignore")
            write_csv(pd.concat([kept, table.round(4)]).reset_index(names="image"), path)
    print(
        f"{args.out}: {table['mitoses'].sum():,} mitoses in {table['tissue_mm2'].sum():.2f} mm² of {len(table)} images"
    )
    return int(len(table) < len(files))


def _write(found: pd.DataFrame, threshold: float, folder: Path, name: str) -> tuple[int, float, float]:
    """One image's files; returns its `COUNTS`."""
    mitoses = found[found["probability"] >= threshold]
    write_submission(found, folder / f"{name}.midog.json", threshold=threshold)
    write_qupath_points(mitoses, folder / f"{name}.mitoses.geojson", threshold=threshold)
    return len(mitoses), found.attrs["tissue_mm2"], mitoses_per_2mm2(found, threshold=threshold)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    known = list(table.columns.difference(["path", "points", "negatives"]))
    if name not in (*known, "image"):
        raise ValueError(f"the annotations have no column {name!r} with one value for each image; they have {known}")
    return table.index.to_series() if name == "image" else table[name]


def _matching(table: pd.DataFrame, conditions: list[tuple[str, Any]]) -> pd.Series:
    """The rows that meet every condition."""
    chosen = pd.Series(True, table.index)
    for name, values in conditions:
        column = _column(table, name).astype(str)
        if unknown := set(values) - set(column):
            raise ValueError(f"no image has {name}={unknown.pop()}; the values are {sorted(set(column))[:20]}")
        chosen &= column.isin(values)
    return chosen
