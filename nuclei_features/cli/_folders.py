"""The commands that fill a folder. Each returns its exit status."""

from argparse import Namespace
from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from .. import runs
from ..files.outputs import check_folder
from ..selection import affordable_k, linear_probe
from ._encoders import new_encoder, saved_encoder
from ._inputs import Sampler, slides_of


def segment(args: Namespace) -> int:
    if args.points and args.segmentations:
        raise ValueError("the points are given twice, after the images and with --points; keep one")
    options = _options(args, "format", "mpp", "override_mpp", "origin")
    return _summarise(
        runs.segment_slides(args.images, args.out, points=args.points or args.segmentations, **options), args
    )


def encode(args: Namespace) -> int:
    encoder = saved_encoder(args) or args.encoder
    options = _options(args, "format", "mpp", "override_mpp", "kind", "origin")
    return _summarise(runs.encode_slides(args.images, args.segmentations, encoder, args.out, **options), args)


def classify(args: Namespace) -> int:
    saved = saved_encoder(args)
    encoder = new_encoder(args.encoder, args) if saved is None else FrozenEstimator(saved)
    out = check_folder(args.out, "--out")
    if args.labels:
        runs.check_apart(out, args.labels)
    slides = slides_of(args, args.images, args.segmentations, out=out)
    with runs.scratch_folder(out if args.scheduler else None) as scratch:
        sampler = Sampler(scratch, args.command, verbose=not args.quiet)
        known = sampler.read(slides, needs_labels=True, unlabelled=0)
        print(f"Learning from {len(known):,} labelled nuclei: {known['label'].value_counts().to_dict()}")
        steps = linear_probe() if args.classifier == "linear" else [KNeighborsClassifier(affordable_k(len(known)))]
        model = make_pipeline(encoder, *steps).fit(known, known["label"].infer_objects())
        results = runs.classify(sampler.as_read(slides), model, out, **_options(args, "format"))
    return _summarise(results, args) or int(sampler.failures > 0)


def _options(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in (*names, "overwrite", "scheduler")} | {"verbose": not args.quiet}


def _summarise(results: pd.DataFrame, args: Namespace) -> int:
    return summarise(results, f"{args.out}: {results['nuclei'].sum():,} nuclei")


def summarise(results: pd.DataFrame, totals: str) -> int:
    """Print what became of the images, and return the exit status."""
    counts = ", ".join(f"{count} {status}" for status, count in results["status"].value_counts().items())
    print(f"{totals}; images: {counts}")
    return int((results["status"] == "failed").any())
