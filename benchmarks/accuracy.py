"""Accuracy and speed of encoders on CoNSeP, BRCA-M2C and CRCHisto.

With --validation no test image is scored. Choose defaults by that, on all three sets.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf
from nuclei_features.selection._scores import linear_probe

from . import tables
from .common import report, timed

BT = {"consep": 85, "brca": 83, "crchisto": 82}
# Each encoder, with its targets: kNN accuracy on each set, and seconds for a fit on two cores.
ENCODERS = {
    "manual": (nf.ManualEncoder(), {}, None),
    "morphology": (nf.MorphologyEncoder(), {}, None),
    "pretrained": (nf.PretrainedEncoder(), {"consep": 84, "brca": 83, "crchisto": 81}, 5),
    "resnet50": (nf.PretrainedEncoder("resnet50"), {}, None),
    "bt": (nf.BTEncoder(sdcl=True), BT, 60),
    "moco": (nf.MoCoEncoder(), {name: target - 1 for name, target in BT.items()}, 60),
    "bt-imagenet": (nf.BTEncoder(sdcl=True, weights="imagenet"), {"consep": 80, "brca": 79, "crchisto": 77}, 180),
    "bt-no-context": (nf.BTEncoder(sdcl=True, context=False), {}, None),
    "supervised": (nf.SupervisedEncoder(), {"consep": 87, "brca": 85, "crchisto": 84}, 180),
}


def predictions(probe, split, features):
    return probe.fit(features[0], split[0]["type"]).predict(features[1])


def accuracy(probe, split, features):
    return 100 * np.mean(predictions(probe, split, features) == split[1]["type"])


def with_neighbours(table, features):
    """What `NeighborhoodEncoder` gives, from features of every nucleus that are already at hand."""
    known = pd.Index(table["nucleus"].to_numpy())
    look_up = FunctionTransformer(lambda X: features[known.get_indexer(X["nucleus"].to_numpy())]).fit(table)
    return nf.NeighborhoodEncoder(FrozenEstimator(look_up)).fit_transform(table)


def scores(split, features):
    predicted, true = predictions(KNeighborsClassifier(50), split, features), split.test["type"]
    effect = nf.slide_effect(split.test, features[1])
    return {
        "kNN": 100 * np.mean(predicted == true),
        "macro F1": 100 * f1_score(true, predicted, average="macro"),
        "linear": accuracy(linear_probe(), split, features),
        "neighbourhood": accuracy(KNeighborsClassifier(50), split, list(map(with_neighbours, split, features))),
        "commonest": 100 * true.value_counts(normalize=True).max(),
        "own image": 100 * effect["own_image"],
        "by chance": 100 * effect["chance"],
    }


def run(encoder, split):
    _, fit_seconds = timed(encoder.fit, split.train, split.train["type"])
    features, seconds = timed(lambda: [encoder.transform(table) for table in split])
    return scores(split, features) | {"fit, s": fit_seconds, "nuclei/s": sum(map(len, split)) / seconds}


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("encoders", nargs="+", choices=ENCODERS)
    tables.add_folders(options, *tables.SETS)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    splits = {name: tables.load(name, folder, args.validation) for name in tables.SETS if (folder := vars(args)[name])}
    for name in args.encoders:
        encoder, targets, most_seconds = ENCODERS[name]
        is_seeded = "random_state" in encoder.get_params()
        for data, split in splits.items():
            settings = [{"random_state": seed, "verbose": False} for seed in args.seeds] if is_seeded else [{}]
            runs = pd.DataFrame(run(encoder.set_params(**own), split) for own in settings)
            print(f"{name} on {data}", runs.round(1).to_string(), sep="\n", flush=True)
            if not args.validation:
                report("kNN, %", runs["kNN"].mean(), at_least=targets.get(data))
                report("longest fit, s", runs["fit, s"].max(), at_most=most_seconds)
            if data == "brca" and name in ("pretrained", "bt", "moco", "supervised") and not args.validation:
                report("nearest rows from the own image, %", runs["own image"].mean(), at_most=35)


if __name__ == "__main__":
    main()
