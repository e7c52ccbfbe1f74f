"""The commands that learn from a sample of the slides, and write one file. Each returns its exit status."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

import nuclei_features as nf

from ..files.atomic import atomic_write
from ..files.outputs import check_folder
from ..runs import scratch_folder
from ..selection import sqlite_path
from ._encoders import new_encoder
from ._inputs import MAX_UNLABELLED, Sampler, files_of, slides_of
from ._outputs import check_output, in_new_folder
from ._trials import check_trials_free, forget_trials, trials_path, write_trials

SEARCHED = ("pretrained", "manual", "bt", "supervised")


def fit(args: Namespace) -> int:
    encoder = new_encoder(args.encoder, args).set_params(**dict(args.set))
    if args.across_images and "domain_weight" not in encoder.get_params():
        raise ValueError(f"--across-images needs a trained encoder (bt, moco or supervised), not {args.encoder}")
    if args.neighbors is not None:
        encoder = nf.NeighborhoodEncoder(encoder, args.neighbors)
    slides = slides_of(args, args.images, args.segmentations)
    check_output(args, args.out, files_of(slides))
    is_supervised = args.encoder == "supervised"
    with _sampler(args) as sampler:
        nuclei = sampler.read(slides, needs_labels=is_supervised, unlabelled=0 if is_supervised else MAX_UNLABELLED)
        params = {"domains": "image"} if args.across_images else {}
        encoder.fit(nuclei, nuclei["label"], **params).save(in_new_folder(args.out))
    forget_trials(args.out)
    print(f"Saved the {args.encoder} encoder to {args.out}")
    return int(sampler.failures > 0)


def search(args: Namespace) -> int:
    slides = slides_of(args, args.images, args.segmentations)
    check_output(args, args.out, files_of(slides))
    check_trials_free(args.out)
    if storage := sqlite_path(args.storage):
        check_output(args, storage, files_of(slides), "--storage")
        if storage.resolve() in (args.out.resolve(), trials_path(args.out).resolve()):
            raise ValueError(f"--storage is {storage}, which the result would replace; choose another --out")
    names = args.encoders
    if names is None and args.max_time:  # the search's own choice takes no settings
        names = SEARCHED
    found = nf.EncoderSearch(
        {name: new_encoder(name, args) for name in names} if names else None,
        n_trials=args.trials,
        timeout=args.timeout,
        storage=args.storage,
        random_state=args.seed,
        verbose=not args.quiet,
    )
    with _sampler(args) as sampler:
        nuclei = sampler.read(slides, needs_labels=True)
        found.fit(nuclei, nuclei["label"]).save(in_new_folder(args.out))
    write_trials(found.results_, args.out)
    print(found.results_.drop(columns="params").round(3).to_string())
    print(f"Saved the best, {found.best_encoder_!r} with a kNN accuracy of {found.best_score_:.1%}, to {args.out}")
    return int(sampler.failures > 0)


def evaluate(args: Namespace) -> int:
    if args.test and len(args.test) > 2:
        raise ValueError(f"--test has {len(args.test)} paths, but takes the images and at most their segmentations")
    slides = slides_of(args, args.images, args.segmentations)
    test_slides = slides_of(args, *args.test) if args.test else []
    if args.out:
        check_output(args, args.out, files_of(slides + test_slides))
    if args.checkpoint:
        check_folder(args.checkpoint, "--checkpoint")
    with _sampler(args) as sampler:
        train = sampler.read(slides, needs_labels=True)
        if test_slides:
            test = sampler.read(test_slides, needs_labels=True, unlabelled=0)
        else:
            n_images = train.dropna(subset="label").index.get_level_values("image").nunique()
            folds = nf.ImageKFold(5 if n_images == 1 else min(n_images, 5))
            train, test = (train.iloc[rows] for rows in next(folds.split(train, train["label"])))
        encoders = {name: new_encoder(name, args) for name in args.encoders}
        table = nf.evaluate(
            encoders, train, test, repeats=args.repeats, y="label", checkpoint=args.checkpoint, verbose=not args.quiet
        )
    print(table.dropna(axis=1, how="all").T.round(3).to_string())
    if args.out:
        with atomic_write(in_new_folder(args.out)) as temporary:
            table.to_csv(temporary)
    return int(sampler.failures > 0 or (table["runs"] < args.repeats).any())


@contextmanager
def _sampler(args: Namespace) -> Iterator[Sampler]:
    """Its tables can be used until the block ends."""
    with scratch_folder() as scratch:
        yield Sampler(scratch, args.command, verbose=not args.quiet)
