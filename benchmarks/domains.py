"""How much of its image a nucleus's BT features give away on CoNSeP, and what hiding that costs.

A linear probe tells the 27 training images apart, learning on one strip of each and scored on the other. The
types are classified by kNN: each training image from the others and, unless --validation, the test split.
"""

import pandas as pd
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from nuclei_features.selection._scores import linear_probe

from .accuracy import accuracy
from .common import parser, with_spread

VARIANTS = {"plain": ({}, None), "stains": ({"domain_weight": 0}, "image"), "rpdac": ({}, "image")}


def one_image_out(features, table):
    images, types = table.index.get_level_values("image"), table["type"]
    predicted = cross_val_predict(KNeighborsClassifier(50), features, types, groups=images, cv=LeaveOneGroupOut())
    return 100 * (predicted == types).mean()


def run(params, domains, seed, tables):
    train = tables[0]
    encoder = nf.BTEncoder(**params, random_state=seed, verbose=False).fit(train, domains=domains)
    features, images = [encoder.transform(table) for table in tables], train.index.get_level_values("image")
    strips = PredefinedSplit(train["x"] > train.groupby("image")["x"].transform("median"))
    scores = {"image probe": 100 * cross_val_score(linear_probe(), features[0], images, cv=strips).mean()}
    scores["validation kNN"] = one_image_out(features[0], train)
    if len(tables) > 1:
        scores["test kNN"] = accuracy(KNeighborsClassifier(50), tables, features)
    return scores


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("variants", nargs="+", choices=VARIANTS)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    tables = nf.datasets.load_consep(args.data)[: 1 if args.validation else 2]
    for name in args.variants:
        runs = pd.DataFrame(run(*VARIANTS[name], seed, tables) for seed in range(args.seeds))
        print(name, with_spread(runs).round(1).to_string(), sep="\n", flush=True)
