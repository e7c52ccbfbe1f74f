"""The commands that fill a folder. Each returns its exit status."""

from argparse import Namespace
from typing import Any

import pandas as pd

from .. import runs
from ._encoders import saved_encoder


def segment(args: Namespace) -> int:
    if args.points and args.segmentations:
        raise ValueError("the points are given twice, after the images and with --points; keep one")
    options = _options(args, "format", "mpp", "override_mpp", "origin")
    return summarise_nuclei(
        runs.segment_slides(args.images, args.out, points=args.points or args.segmentations, **options), args
    )


def encode(args: Namespace) -> int:
    encoder = saved_encoder(args) or args.encoder
    options = _options(args, "format", "mpp", "override_mpp", "kind", "origin")
    return summarise_nuclei(runs.encode_slides(args.images, args.segmentations, encoder, args.out, **options), args)


def _options(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in (*names, "overwrite", "scheduler")} | {"verbose": not args.quiet}


def summarise_nuclei(results: pd.DataFrame, args: Namespace) -> int:
    return summarise(results, f"{args.out}: {results['nuclei'].sum():,} nuclei")


def summarise(results: pd.DataFrame, totals: str) -> int:
    """Print what became of the images, and return the exit status."""
    counts = ", ".join(f"{count} {status}" for status, count in results["status"].value_counts().items())
    print(f"{totals}; images: {counts}")
    return int((results["status"] == "failed").any())
