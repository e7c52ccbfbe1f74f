"""Ten-minute searches on CoNSeP and CRCHisto.

default  `EncoderSearch()` beside the defaults of its encoders.
rescue   A search that is given only a badly set `BTEncoder`, and may not use the shipped weights.
rungs    How well the first rung ranks drawn settings: those of `default` are trained again at full length.

The studies are kept in the folder `results`. `rungs` reads the one that `default` left there.
"""

import argparse

import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from nuclei_features.selection._trials import FULL

from . import tables
from .accuracy import accuracy
from .common import RESULTS, report, timed

DEFAULTS = {
    "pretrained": nf.PretrainedEncoder(),
    "bt": nf.BTEncoder(random_state=0, verbose=False),
    "supervised": nf.SupervisedEncoder(random_state=0, verbose=False),
}
IMAGENET = {"imagenet": nf.BTEncoder(weights="imagenet", random_state=0, verbose=False)}


def knn_accuracy(encoder, split):
    return accuracy(KNeighborsClassifier(50), split, list(map(encoder.transform, split)))


def rival(encoders, split, known):
    """The best test accuracy of these encoders, unless it is known."""
    return known or max(knn_accuracy(own.fit(split.train, split.train["type"]), split) for own in encoders.values())


def run(search, split, path):
    """Print the trials, keep them at `path`, and return the result's test accuracy."""
    report("seconds", timed(search.fit, split.train, split.train["type"])[1], at_most=search.timeout)
    path.parent.mkdir(exist_ok=True)
    search.results_.to_pickle(path)
    print(search.results_.round(4).to_string(), search.best_encoder_, sep="\n")
    print(search.results_.groupby(["kind", "encoder"])["seconds"].agg(["size", "sum"]).round().to_string())
    report("commonest class, %", 100 * split.test["type"].value_counts(normalize=True).max())
    return knn_accuracy(search, split)


def default(name, split, args):
    search = nf.EncoderSearch(timeout=args.timeout, random_state=0, verbose=False)
    found, best = run(search, split, RESULTS / f"search-{name}.pickle"), rival(DEFAULTS, split, args.rival)
    report("drawn trials", (search.results_["kind"] != "given").sum(), at_least=30)
    report("kNN, %", found, at_least=round(best - 0.5, 1))
    report("gain over the best default", found - best)


def rescue(name, split, args):
    encoder = nf.BTEncoder(weights=None, context=False, lr=0.1)
    spaces = {"bt": encoder.search_space() | {"weights": ["imagenet", None]}}
    search = nf.EncoderSearch({"bt": encoder}, search_spaces=spaces, timeout=args.timeout, random_state=0)
    found = run(search.set_params(verbose=False), split, RESULTS / f"rescue-{name}.pickle")
    report("kNN, %", found, at_least=round(rival(IMAGENET, split, args.rival) - 2, 1))


def rungs(name, split, args):
    results = pd.read_pickle(RESULTS / f"search-{name}.pickle")
    drawn = results.query("kind == 'setting' and encoder == @args.encoder").dropna(subset="first_score")[: args.draws]
    validator, scores = nf.EncoderSearch()._validator(split.train, split.train["type"], None), []
    for params, first in zip(drawn["params"], drawn["first_score"], strict=True):
        encoder = getattr(nf, args.encoder)(**params, random_state=0, verbose=False)
        scores.append({"first": first, "full": validator.run(encoder, 0, FULL)[0]})
        print(scores[-1], params, flush=True)
    report(f"Spearman's rank correlation of {len(scores)} settings", pd.DataFrame(scores).corr("spearman").iloc[0, 1])


if __name__ == "__main__":
    runs = {"default": default, "rescue": rescue, "rungs": rungs}
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("runs", nargs="+", choices=runs)
    tables.add_folders(options, "consep", "crchisto")
    options.add_argument("--timeout", type=float, default=600)
    options.add_argument("--validation", action="store_true", help="score no test image")
    options.add_argument("--rival", type=float, metavar="PERCENT", help="the accuracy to compare with, if it is known")
    options.add_argument("--encoder", default="BTEncoder", help="whose settings `rungs` trains again")
    options.add_argument("--draws", type=int, help="and how many; by default all")
    args = options.parse_args()
    for name in ("consep", "crchisto"):
        if folder := vars(args)[name]:
            split = tables.load(name, folder, args.validation)
            for own in args.runs:
                print(f"{own} on {name}", flush=True)
                runs[own](name, split, args)
