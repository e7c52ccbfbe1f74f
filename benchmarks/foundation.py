"""A foundation model on the three sets; and on some of their nuclei, the grid beside a window for each nucleus.

With --validation no test image is scored. Rates are by CPU time, and the grid's is over all the nuclei.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_predict

import nuclei_features as nf
from nuclei_features.selection import linear_probe

from . import tables
from .accuracy import scores
from .common import report


def features_and_rate(encoder, first, *others):
    started = time.process_time()
    features = [encoder.fit_transform(first), *map(encoder.transform, others)]
    return features, sum(map(len, features)) / (time.process_time() - started)


def linear_by_folds(nuclei, features):
    labels, images = nuclei["type"].to_numpy(), nuclei.index.get_level_values("image")
    return 100 * np.mean(cross_val_predict(linear_probe(), features, labels, groups=images, cv=GroupKFold(5)) == labels)


def compare_modes(encoder, split, grid_features, n):
    """Both are scored on the same `n` random nuclei of all the images, in five folds by image."""
    nuclei = pd.concat(split)
    rows = np.sort(np.random.default_rng(0).permutation(len(nuclei))[:n])
    subset = nuclei.iloc[rows]
    (features,), rate = features_and_rate(clone(encoder).set_params(mode="sample"), subset)
    return {
        "subset: commonest": 100 * subset["type"].value_counts(normalize=True).max(),
        "subset: linear, grid": linear_by_folds(subset, np.vstack(grid_features)[rows]),
        "subset: linear, windows": linear_by_folds(subset, features),
        "nuclei/s, windows": rate,
    }


def main():
    options = argparse.ArgumentParser(description=__doc__)
    tables.add_folders(options, *tables.SETS)
    options.add_argument("--model", default="facebook/dinov2-small")
    options.add_argument("--model-mpp", type=float, default=0.5)
    options.add_argument("--precision", default="float32")
    options.add_argument("--nuclei", type=int, default=700, help="of each set, for the comparison of the modes")
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    encoder = nf.PretrainedEncoder(args.model, model_mpp=args.model_mpp, precision=args.precision, verbose=False)
    clone(encoder).fit(nf.datasets.make_nuclei(1, size=64, mpp=0.5))  # imports and downloads
    results = {}
    for name in tables.SETS:
        if folder := vars(args)[name]:
            split = tables.load(name, folder, args.validation)
            features, rate = features_and_rate(encoder, *split)
            modes = compare_modes(encoder, split, features, args.nuclei)
            results[name] = pd.Series(scores(split, features) | modes | {"nuclei/s, grid": rate})
            print(name, results[name].round(1).to_string(), sep="\n", flush=True)
    table = pd.DataFrame(results).T
    gains = table["nuclei/s, grid"] / table["nuclei/s, windows"]
    losses = table["subset: linear, windows"] - table["subset: linear, grid"]
    report("the grid's least gain in speed", gains.min(), at_least=5)
    report("its mean loss of linear accuracy, points", losses.mean(), at_most=2)


if __name__ == "__main__":
    main()
