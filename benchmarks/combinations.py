"""Encoders joined as `make_union` joins them, from the features that `accuracy.py` kept."""

import numpy as np
from accuracy import accuracy, with_neighbours
from common import RESULTS, parser, report
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf

# Each was chosen on training images: its encoders, whether it has the neighbourhood, its classifier, its target.
PIPELINES = {
    "without labels": (("bt", "pretrained"), False, KNeighborsClassifier(50), None),
    "with labels": (
        ("supervised", "second supervised", "pretrained", "bt"),
        True,
        LogisticRegression(C=0.3, max_iter=1000),
        85,
    ),
}


def kept_features(name, seed):
    if name == "second supervised":
        name, seed = "supervised", (seed + 1) % 3
    with np.load(RESULTS / f"{name}-{0 if name in ('manual', 'pretrained') else seed}.npz") as arrays:
        return list(arrays.values())


if __name__ == "__main__":
    tables = nf.datasets.load_consep(parser(__doc__).parse_args().data)
    for title, (names, has_neighbours, probe, target) in PIPELINES.items():
        scores = []
        for seed in range(3):
            features = list(map(np.hstack, zip(*(kept_features(name, seed) for name in names), strict=True)))
            scores.append(
                accuracy(probe, tables, list(map(with_neighbours, tables, features)) if has_neighbours else features)
            )
        report(f"{title}, {' + '.join(names)}, seeds {np.round(scores, 1)}", np.mean(scores), at_least=target)
