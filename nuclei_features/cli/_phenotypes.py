"""The commands that give every nucleus a class. Each returns its exit status."""

from argparse import Namespace
from typing import Any

import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf

from .. import runs
from ..selection import affordable_k
from ._encoders import new_encoder, saved_encoder
from ._folders import summarise_nuclei
from ._inputs import slides_of

N_SUGGESTIONS = 20


def classify(args: Namespace) -> int:
    if args.model is not None:
        return _apply(args, nf.NucleiClassifier, "classifier")
    classifier = KNeighborsClassifier(algorithm="brute") if args.classifier == "knn" else None
    return _learn(args, nf.NucleiClassifier(named_encoder(args), classifier, verbose=not args.quiet))


def cluster(args: Namespace) -> int:
    if args.model is not None:
        return _apply(args, nf.NucleiClusterer, "clusters")
    model = nf.NucleiClusterer(named_encoder(args), verbose=not args.quiet)
    return _learn(args, model if args.clusters is None else model.set_params(n_clusters=args.clusters))


def named_encoder(args: Namespace) -> Any:
    """None for the model's default."""
    if args.encoder is None:
        return None
    saved = saved_encoder(args)
    return new_encoder(args.encoder, args) if saved is None else saved


def saved_model(args: Namespace, *kinds: type) -> Any:
    model = nf.load(args.model, trust_remote_code=args.trust_remote_code)
    if not isinstance(model, kinds):
        wanted = " or a ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{args.model} holds a {type(model).__name__}, but --model of {args.command} takes a {wanted}")
    return runs.run_here(model, verbose=not args.quiet)


def _run(args: Namespace) -> runs.PhenotypeRun:
    if args.labels:
        runs.check_apart(args.out, args.labels)
    slides = slides_of(args, args.images, args.segmentations, out=args.out)
    options = {name: getattr(args, name) for name in ("format", "distance", "overwrite", "scheduler")}
    return runs.PhenotypeRun(args.command, slides, args.out, verbose=not args.quiet, **options)


def refuse_beside_model(args: Namespace, *options: str) -> None:
    if given := [name for name in options if getattr(args, name) is not None]:
        raise ValueError(f"--{given[0]} is for learning a model, but --model takes a saved one; leave one of them out")


def _apply(args: Namespace, kind: type, *for_learning: str) -> int:
    refuse_beside_model(args, "encoder", "suggest", *for_learning)
    model = saved_model(args, kind)
    return summarise_nuclei(_run(args).apply(model), args)


def _learn(args: Namespace, model: Any) -> int:
    n_suggestions = N_SUGGESTIONS if args.suggest is None else args.suggest
    results = _run(args).learn(model, n_suggestions, _fit)
    if n_suggestions and any((folder := args.out / runs.TO_LABEL).glob("*.geojson")):
        print(f"Nuclei to label next: {folder}")
    return summarise_nuclei(results, args)


def _fit(model: Any, sample: pd.DataFrame) -> None:
    """The scores are a result, so they are printed even with --quiet."""
    if getattr(model, "classifier", None) is not None:
        model.set_params(classifier__n_neighbors=affordable_k(sample["label"].count()))
    model.set_params(verbose=True).fit(sample, sample["label"])
