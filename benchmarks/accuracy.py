"""Accuracy, speed and memory of encoders on CoNSeP's test split, alone and with their neighbourhood.

Features are kept in `results/`, where `combinations.py` and `few_labels.py` find them.
With --validation no test image is scored: each training image is classified from the other 26.
"""

import numpy as np
import pandas as pd
from common import RESULTS, parser, peak_gib, report, timed, with_spread
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf
from nuclei_features.selection._scores import linear_probe

ENCODERS = {
    "manual": (lambda seed: nf.ManualEncoder(), 66),
    "pretrained": (lambda seed: nf.PretrainedEncoder(), 73),
    "bt": (lambda seed: nf.BTEncoder(sdcl=True, max_time=900, random_state=seed), 76),
    "bt-40s": (lambda seed: nf.BTEncoder(sdcl=True, max_time=40, random_state=seed), 76),
    "moco": (lambda seed: nf.MoCoEncoder(random_state=seed), 75),
    "supervised": (lambda seed: nf.SupervisedEncoder(random_state=seed), 81),
    "bt-no-sdcl": (lambda seed: nf.BTEncoder(random_state=seed), None),
    "bt-no-size": (lambda seed: nf.BTEncoder(sdcl=True, inject_size=False, random_state=seed), None),
    "bt-no-context": (lambda seed: nf.BTEncoder(sdcl=True, context=False, random_state=seed), None),
}


def with_neighbours(table, features):
    """What `NeighborhoodEncoder` gives, from features of every nucleus that are already at hand."""
    known = pd.Index(table["nucleus"].to_numpy())
    look_up = FunctionTransformer(lambda X: features[known.get_indexer(X["nucleus"].to_numpy())]).fit(table)
    return nf.NeighborhoodEncoder(FrozenEstimator(look_up)).fit_transform(table)


def accuracy(probe, tables, features):
    return 100 * probe.fit(features[0], tables[0]["type"]).score(features[1], tables[1]["type"])


def run(name, seed, tables):
    encoder, fit_seconds = timed(ENCODERS[name][0](seed).fit, tables[0], tables[0]["type"])
    features, seconds = timed(lambda: [encoder.transform(table) for table in tables])
    np.savez(RESULTS / f"{name}-{seed}.npz", *features)
    around = list(map(with_neighbours, tables, features))
    scores = {
        "kNN": accuracy(KNeighborsClassifier(50), tables, features),
        "linear": accuracy(linear_probe(), tables, features),
        "neighbourhood kNN": accuracy(KNeighborsClassifier(50), tables, around),
        "fit seconds": fit_seconds,
        "nuclei/s": sum(map(len, tables)) / seconds,
    }
    if name.startswith(("bt", "moco")):
        scores["network's columns kNN"] = accuracy(KNeighborsClassifier(50), tables, [f[:, :128] for f in features])
        scores["descriptors kNN"] = accuracy(KNeighborsClassifier(50), tables, [f[:, 128:] for f in features])
    return scores


def validate(name, seed, train):
    if name == "supervised":
        rows, held = (train.iloc[side] for side in list(nf.ImageKFold(3).split(train))[seed % 3])
        return {"kNN": 100 * nf.evaluate(ENCODERS[name][0](seed), rows, held)["knn_accuracy"].iloc[0]}
    return {"kNN": one_image_out(ENCODERS[name][0](seed).fit_transform(train), train)}


def one_image_out(features, table):
    images, types = table.index.get_level_values("image"), table["type"]
    predicted = cross_val_predict(KNeighborsClassifier(50), features, types, groups=images, cv=LeaveOneGroupOut())
    return 100 * (predicted == types).mean()


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("encoders", nargs="+", choices=ENCODERS)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    tables = nf.datasets.load_consep(args.data)
    RESULTS.mkdir(exist_ok=True)
    for name in args.encoders:
        seeds = range(1 if name in ("manual", "pretrained") else args.seeds)
        runs = pd.DataFrame(validate(name, s, tables[0]) if args.validation else run(name, s, tables) for s in seeds)
        print(name, with_spread(runs).round(1).to_string(), sep="\n", flush=True)
        if args.validation or ENCODERS[name][1] is None:
            continue
        report("kNN, %", runs["kNN"].mean(), at_least=ENCODERS[name][1])
        report("longest fit, s", runs["fit seconds"].max(), at_most=60 if name == "bt-40s" else 300)
        if name in ("bt", "moco", "supervised"):
            report("nuclei/s", runs["nuclei/s"].mean(), at_least=4000)
            report("peak memory of this process, GiB", peak_gib(), at_most=2)
        if name == "bt":
            report("neighbourhood kNN, %", runs["neighbourhood kNN"].mean(), at_least=81)
