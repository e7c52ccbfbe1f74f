"""Accuracy against the number of labels, over three random draws. Run `accuracy.py` on these encoders first."""

import numpy as np
import pandas as pd
from accuracy import accuracy
from combinations import kept_features
from common import parser
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from nuclei_features.selection._scores import linear_probe

train, test = nf.datasets.load_consep(parser(__doc__).parse_args().data)
runs = []
for n in (50, 200, 1000, len(train)):
    for seed in range(3):
        rows = np.sort(np.random.default_rng(seed).permutation(len(train))[:n])
        tables = train.iloc[rows], test
        for name in ("bt", "manual", "supervised"):
            if name == "supervised" and n < len(train):
                encoder = nf.SupervisedEncoder(random_state=seed, verbose=False).fit(tables[0], tables[0]["type"])
                features = list(map(encoder.transform, tables))
            else:
                features = kept_features(name, seed)
                features[0] = features[0][rows]
            for probe, model in (("kNN", KNeighborsClassifier(min(50, n // 5))), ("linear", linear_probe())):
                runs.append({"labels": n, "encoder": name, "probe": probe, "%": accuracy(model, tables, features)})
print(pd.DataFrame(runs).pivot_table("%", ["encoder", "probe"], "labels", ["mean", "std"]).round(1).to_string())
