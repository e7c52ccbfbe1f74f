"""Accuracy of the encoders that need no training against the number of labels, over ten random draws."""

import argparse

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from nuclei_features.selection._scores import linear_probe

from . import tables
from .accuracy import accuracy

options = argparse.ArgumentParser(description=__doc__)
tables.add_folders(options, *tables.SETS)
runs = []
for data, folder in vars(options.parse_args()).items():
    if folder is None:
        continue
    train, test = tables.load(data, folder)
    for name, encoder in (("pretrained", nf.PretrainedEncoder()), ("manual", nf.ManualEncoder())):
        known, unknown = encoder.fit_transform(train), encoder.transform(test)
        for n, seed in ((n, seed) for n in (50, 100, 1000) for seed in range(10)):
            rows = np.random.default_rng(seed).permutation(len(train))[:n]
            for probe, model in (("kNN", KNeighborsClassifier(min(50, n // 10))), ("linear", linear_probe())):
                score = accuracy(model, (train.iloc[rows], test), (known[rows], unknown))
                runs.append({"set": data, "encoder": name, "probe": probe, "labels": n, "%": score})
print(pd.DataFrame(runs).pivot_table("%", ["set", "encoder", "probe"], "labels", ["mean", "std"]).round(1).to_string())
