"""Many nuclei, few labels. Pass the CoNSeP folder, or nothing for synthetic nuclei."""

import sys

from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from nuclei_features import BTEncoder
from nuclei_features.datasets import load_consep, make_nuclei

nuclei, test = (
    load_consep(sys.argv[1])
    if sys.argv[1:]
    else (make_nuclei(4, mpp=0.5, random_state=0), make_nuclei(2, mpp=0.5, random_state=1))
)
known = nuclei.sample(50, random_state=0)

# The encoder learns from every nucleus; frozen, it is not fitted again on the few that have a label.
encoder = FrozenEstimator(BTEncoder(random_state=0).fit(nuclei))
model = make_pipeline(encoder, LogisticRegression()).fit(known, known["type"])
print(f"accuracy: {model.score(test, test['type']):.3f}")
