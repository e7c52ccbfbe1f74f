"""Many nuclei, few labels. Pass the CoNSeP folder, or nothing for synthetic nuclei."""

import sys

import pandas as pd

from nuclei_features import NucleiClassifier
from nuclei_features.datasets import load_consep, make_nuclei

nuclei, test = (
    load_consep(sys.argv[1])
    if sys.argv[1:]
    else (make_nuclei(4, mpp=0.5, random_state=0), make_nuclei(2, mpp=0.5, random_state=1))
)

model, labels = NucleiClassifier(), pd.Series(None, nuclei.index, object)
for _ in range(3):
    chosen = model.suggest(nuclei, 20)
    labels[chosen.index] = chosen["type"]  # the data set's types stand in for your clicks
    model.fit(nuclei, labels)  # it learns from the unlabelled rows too, and prints its scores
print(f"accuracy: {model.score(test, test['type']):.3f}")
