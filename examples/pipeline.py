"""An encoder and a classifier as one scikit-learn model. Pass the CoNSeP folder, or nothing for synthetic nuclei."""

import sys

from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from nuclei_features import BTEncoder
from nuclei_features.datasets import load_consep, make_nuclei

train, test = (
    load_consep(sys.argv[1])
    if sys.argv[1:]
    else (make_nuclei(4, mpp=0.5, random_state=0), make_nuclei(2, mpp=0.5, random_state=1))
)

model = make_pipeline(BTEncoder(sdcl=True, random_state=0), KNeighborsClassifier(50)).fit(train, train["type"])
print(f"accuracy: {model.score(test, test['type']):.3f}")
