"""Choosing an encoder and its settings with Optuna. Pass the CoNSeP folder, or nothing for synthetic nuclei."""

import sys

from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from nuclei_features import BTEncoder, EncoderSearch, ManualEncoder
from nuclei_features.datasets import load_consep, make_nuclei

train, test = (
    load_consep(sys.argv[1])
    if sys.argv[1:]
    else (make_nuclei(6, mpp=0.5, random_state=0), make_nuclei(2, mpp=0.5, random_state=1))
)

if sys.argv[1:]:
    search = EncoderSearch(random_state=0)  # ten minutes
else:
    encoders = {"manual": ManualEncoder(), "bt": BTEncoder(context=False, max_epochs=3)}
    search = EncoderSearch(encoders, search_spaces={"bt": {"sdcl": [False, True]}}, n_trials=6, random_state=0)
model = make_pipeline(search, KNeighborsClassifier(50)).fit(train, train["type"])
print(search.results_.drop(columns="error").to_string(), search.best_encoder_, sep="\n")
print(f"accuracy: {model.score(test, test['type']):.3f}")
