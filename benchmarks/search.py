"""Ten-minute searches on CoNSeP and CRCHisto.

default  `EncoderSearch()` beside the defaults of its encoders.
rescue   A search that is given only a badly set `BTEncoder`, and may not use the shipped weights.
rungs    How well the first rung ranks random settings of `BTEncoder`: each is also trained at full length.
"""

import argparse
from itertools import islice

import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from nuclei_features.selection._spaces import chosen, proposals
from nuclei_features.selection._trials import FIRST, FULL

from . import tables
from .accuracy import accuracy
from .common import report, timed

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


def run(search, split):
    """Print the trials, and return the result's test accuracy."""
    report("seconds", timed(search.fit, split.train, split.train["type"])[1], at_most=search.timeout)
    print(search.results_.round(4).to_string(), search.best_encoder_, sep="\n")
    print(search.results_.groupby(["kind", "encoder"])["seconds"].agg(["size", "sum"]).round().to_string())
    report("commonest class, %", 100 * split.test["type"].value_counts(normalize=True).max())
    return knn_accuracy(search, split)


def default(split, args):
    search = nf.EncoderSearch(timeout=args.timeout, random_state=0, verbose=False)
    found, best = run(search, split), rival(DEFAULTS, split, args.rival)
    report("drawn trials", (search.results_["kind"] != "given").sum(), at_least=30)
    report("kNN, %", found, at_least=round(best - 0.5, 1))
    report("gain over the best default", found - best)


def rescue(split, args):
    encoder = nf.BTEncoder(weights=None, context=False, lr=0.1)
    spaces = {"bt": encoder.search_space() | {"weights": ["imagenet", None]}}
    search = nf.EncoderSearch({"bt": encoder}, search_spaces=spaces, timeout=args.timeout, random_state=0)
    found = run(search.set_params(verbose=False), split)
    report("kNN, %", found, at_least=round(rival(IMAGENET, split, args.rival) - 2, 1))


def rungs(split, args):
    validator, scores = nf.EncoderSearch()._validator(split.train, split.train["type"], None), []
    space = nf.BTEncoder().search_space()
    for params in islice(proposals("bt", space, [], seed=0), 1, args.draws + 1):
        settings = chosen(params, "bt", space)
        encoder = nf.BTEncoder(**settings, random_state=0, verbose=False)
        scores.append([validator.run(encoder, 0, rung)[0] for rung in (FIRST, FULL)])
        print("first rung {:.4f}, full length {:.4f}".format(*scores[-1]), settings, flush=True)
    report(f"Spearman's rank correlation of {len(scores)} settings", pd.DataFrame(scores).corr("spearman").iloc[0, 1])


if __name__ == "__main__":
    runs = {"default": default, "rescue": rescue, "rungs": rungs}
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("runs", nargs="+", choices=runs)
    tables.add_folders(options, "consep", "crchisto")
    options.add_argument("--timeout", type=float, default=600)
    options.add_argument("--validation", action="store_true", help="score no test image")
    options.add_argument("--rival", type=float, metavar="PERCENT", help="the accuracy to compare with, if it is known")
    options.add_argument("--draws", type=int, default=30, help="for `rungs`")
    args = options.parse_args()
    for name in ("consep", "crchisto"):
        if folder := vars(args)[name]:
            split = tables.load(name, folder, args.validation)
            for own in args.runs:
                print(f"{own} on {name}", flush=True)
                runs[own](split, args)
