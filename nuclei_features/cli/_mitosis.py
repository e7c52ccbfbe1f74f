"""The `mitosis` commands. Each returns its exit status."""

from argparse import Namespace
from typing import Any

import pandas as pd
from sklearn.utils import check_scalar

import nuclei_features as nf

from ..mitosis import read_annotations
from ..runs import detect_mitoses
from ._folders import summarise
from ._outputs import check_output, in_new_folder


def fit(args: Namespace) -> int:
    check_output(args, args.out)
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
        mpp=args.mpp,
        override_mpp=args.override_mpp,
        negatives=table["negatives"],
        held_out=_matching(table, [args.held_out]) if args.held_out else None,
    ).save(in_new_folder(args.out))
    print(
        f"Saved the detector to {args.out}: F1 {detector.validation_['f1']:.2f} on {detector.held_out_.sum()} "
        f"held-out images, at a threshold of {detector.threshold_:.2f}"
    )
    return 0


def detect(args: Namespace) -> int:
    if args.threshold is not None:
        check_scalar(args.threshold, "--threshold", float, min_val=0, max_val=1)
    detector = nf.load(args.detector)
    if not isinstance(detector, nf.MitosisDetector):
        raise TypeError(f"{args.detector} holds a {type(detector).__name__}; pass a file that 'mitosis fit' saved")
    # The images that it was fitted on say nothing of the pixel size of these.
    detector.set_params(mpp=None, device="auto", verbose=not args.quiet)
    options = {name: getattr(args, name) for name in ("threshold", "mpp", "override_mpp", "overwrite", "scheduler")}
    results = detect_mitoses(args.images, detector, args.out, verbose=not args.quiet, **options)
    totals = f"{results['mitoses'].sum():,} mitoses in {results['tissue_mm2'].sum():.2f} mm²"
    return summarise(results, f"{args.out}: {totals}")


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
