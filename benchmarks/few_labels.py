"""`NucleiClassifier` with few labels, random or suggested, and how well it estimates its own accuracy.

Labels are drawn in the training images, and the score is on the test images; each figure is a mean over the draws.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import nuclei_features as nf

from . import tables
from .common import report

ROUND = 20


def remembered(encoder, split):
    """Stands in for a fitted encoder, so that each nucleus is encoded once for all draws."""
    both = pd.concat(split)
    features = pd.DataFrame(encoder.fit(split.train).transform(both), both.index)
    return FunctionTransformer(lambda nuclei: features.loc[nuclei.index].to_numpy())


def fitted(encoder, train, labelled, classifier=None):
    labels = train["type"].where(train.index.isin(labelled))
    return nf.NucleiClassifier(encoder, classifier, verbose=False).fit(train, labels)


def scored(model, test):
    predicted = model.predict(test)
    accuracy, (low, high) = (predicted == test["type"]).mean(), model.accuracy_interval_
    return {
        "accuracy": accuracy,
        "macro F1": f1_score(test["type"].tolist(), predicted, average="macro"),
        "rarest's recall": (predicted == test["type"])[test["type"] == test["type"].value_counts().idxmin()].mean(),
        "estimate": model.accuracy_,
        "its error": abs(model.accuracy_ - accuracy),
        "in interval": low <= accuracy <= high,
    }


def draw(encoder, plain, split, seed, most):
    """The first round of the loop is random too."""
    train, test = split
    order = train.index[np.random.default_rng(seed).permutation(len(train))]
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    yield "100 random, a plain probe", scored(fitted(plain, train, order[:100], probe), test)
    for n in (ROUND, 100, 300, 1000):
        yield f"{n} random", scored(fitted(encoder, train, order[:n]), test)
    labelled = order[:ROUND]
    while len(labelled) <= most:
        model = fitted(encoder, train, labelled)
        if len(labelled) in (100, 300):
            yield f"{len(labelled)} suggested", scored(model, test)
        labelled = labelled.append(model.suggest(train, ROUND if len(labelled) < 100 else 100).index)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    tables.add_folders(options, *tables.SETS)
    options.add_argument("--validation", action="store_true", help="score on validation images instead")
    options.add_argument("--draws", type=int, default=10)
    args = options.parse_args()
    warnings.simplefilter("ignore")
    for name in (name for name in tables.SETS if getattr(args, name)):
        split = tables.load(name, getattr(args, name), args.validation)
        encoders = [remembered(kind(verbose=False), split) for kind in (nf.CellTypeEncoder, nf.PretrainedEncoder)]
        runs = [{"labels": how} | row for seed in range(args.draws) for how, row in draw(*encoders, split, seed, 300)]
        means = 100 * pd.DataFrame(runs).groupby("labels", sort=False).mean()
        commonest = split.test["type"].value_counts(normalize=True).max()
        print(f"{name}: the commonest class scores {commonest:.1%}\n{means.round(1).to_string()}")
        if name == "crchisto":
            report("accuracy with 100 random labels", means.loc["100 random", "accuracy"], at_least=80)
            gain = means.loc["100 suggested", "macro F1"] - means.loc["100 random", "macro F1"]
            report("macro F1 that five rounds of 20 gain", gain, at_least=4)
            for how in ("random", "suggested"):
                report(f"error of the estimate, 300 {how}", means.loc[f"300 {how}", "its error"], at_most=5)
