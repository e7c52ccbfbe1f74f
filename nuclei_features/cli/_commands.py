"""What each command does. Each returns its exit status."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nuclei_features as nf

from ..files.atomic import atomic_write
from ..selection import affordable_k, linear_probe, set_everywhere
from ._inputs import MAX_UNLABELLED, read_sample
from ._outputs import prepare_file
from ._parser import ENCODERS


def encode(args: Namespace) -> int:
    encoder = "manual" if args.encoder == "manual" else _load(args)
    return _summarise(
        nf.encode_slides(args.images, args.segmentations, encoder, args.out, **_slide_options(args)), args
    )


def fit(args: Namespace) -> int:
    encoder = _new(args.encoder, args).set_params(**dict(args.set))
    if args.across_images and "domain_weight" not in encoder.get_params():
        raise ValueError(f"--across-images needs a trained encoder (bt, moco or supervised), not {args.encoder}")
    if args.neighbors is not None:
        encoder = nf.NeighborhoodEncoder(encoder, args.neighbors)
    prepare_file(args.out)
    is_supervised = args.encoder == "supervised"
    nuclei, failures = read_sample(args, needs_labels=is_supervised, unlabelled=0 if is_supervised else MAX_UNLABELLED)
    params = {"domains": "image"} if args.across_images else {}
    encoder.fit(nuclei, nuclei["label"], **params).save(args.out)
    print(f"Saved the {args.encoder} encoder to {args.out}")
    return int(failures > 0)


def classify(args: Namespace) -> int:
    encoder = nf.ManualEncoder() if args.encoder == "manual" else FrozenEstimator(_load(args))
    known, failures = read_sample(args, needs_labels=True, unlabelled=0)
    print(f"Learning from {len(known):,} labelled nuclei: {known['label'].value_counts().to_dict()}")
    steps = linear_probe() if args.classifier == "linear" else [KNeighborsClassifier(affordable_k(len(known)))]
    model = make_pipeline(encoder, *steps).fit(known, known["label"].infer_objects())
    results = nf.classify_slides(args.images, args.segmentations, model, args.out, **_slide_options(args))
    return _summarise(results, args) or int(failures > 0)


def search(args: Namespace) -> int:
    prepare_file(args.out)
    nuclei, failures = read_sample(args, needs_labels=True)
    encoders = {name: _new(name, args) for name in args.encoders}
    found = nf.EncoderSearch(
        encoders,
        n_trials=args.trials,
        timeout=args.timeout,
        storage=args.storage,
        random_state=args.seed,
        verbose=not args.quiet,
    ).fit(nuclei, nuclei["label"])
    found.save(args.out)
    with atomic_write(_trials_path(args.out)) as temporary:
        found.results_.to_csv(temporary)
    print(found.results_.drop(columns="params").round(3).to_string())
    print(f"Saved the best, {found.best_encoder_!r} with a kNN accuracy of {found.best_score_:.1%}, to {args.out}")
    return int(failures > 0)


def evaluate(args: Namespace) -> int:
    if args.out:
        prepare_file(args.out)
    train, failures = read_sample(args, needs_labels=True)
    if args.test:
        test, more = read_sample(args, args.test, needs_labels=True, unlabelled=0)
        failures += more
    else:
        n_images = train.dropna(subset="label").index.get_level_values("image").nunique()
        folds = nf.ImageKFold(5 if n_images == 1 else min(n_images, 5))
        train, test = (train.iloc[rows] for rows in next(folds.split(train, train["label"])))
    encoders = {name: _new(name, args) for name in args.encoders}
    table = nf.evaluate(
        encoders, train, test, repeats=args.repeats, y="label", checkpoint=args.checkpoint, verbose=not args.quiet
    )
    print(table.dropna(axis=1, how="all").T.round(3).to_string())
    if args.out:
        with atomic_write(args.out) as temporary:
            table.to_csv(temporary)
    return int(failures > 0 or (table["runs"] < args.repeats).any())


def report(args: Namespace) -> int:
    encoder = None if args.encoder == "manual" else _load(args)
    prepare_file(args.out)
    nuclei, failures = read_sample(args, needs_labels=False, unlabelled=20_000)
    trials = _trials_path(Path(args.encoder))
    search = pd.read_csv(trials, index_col="trial") if encoder and trials.exists() else None
    nf.plot.write_report(nuclei, encoder or nf.ManualEncoder().fit(nuclei), args.out, search=search)
    print(f"Wrote {args.out}")
    return int(failures > 0)


def _new(name: str, args: Namespace) -> Any:
    encoder = getattr(nf, ENCODERS[name])()
    for parameter, value in (("max_time", args.max_time), ("random_state", args.seed), ("verbose", not args.quiet)):
        set_everywhere(encoder, parameter, value)
    return encoder


def _load(args: Namespace) -> Any:
    if not Path(args.encoder).is_file():
        raise FileNotFoundError(f"--encoder is {args.encoder!r}, which is neither 'manual' nor a file that 'fit' saved")
    encoder = part = nf.load(args.encoder)
    while part is not None:  # it may have been fitted on another machine
        set_everywhere(set_everywhere(part, "device", "auto"), "verbose", not args.quiet)
        part = getattr(part, "encoder_", None)
    if not hasattr(encoder, "transform"):
        raise TypeError(f"{args.encoder} holds a {type(encoder).__name__}, not an encoder")
    return encoder


def _trials_path(encoder: Path) -> Path:
    return encoder.with_name(f"{encoder.name}.trials.csv")


def _slide_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("format", "mpp", "kind", "scheduler")} | {"verbose": not args.quiet}


def _summarise(results: pd.DataFrame, args: Namespace) -> int:
    counts = ", ".join(f"{count} {status}" for status, count in results["status"].value_counts().items())
    print(f"{args.out}: {results['nuclei'].sum():,} nuclei; images: {counts}")
    return int((results["status"] == "failed").any())
