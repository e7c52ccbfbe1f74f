"""A grid over encoders and k. Pass the CoNSeP folder, or nothing for synthetic nuclei."""

import sys
from tempfile import TemporaryDirectory

from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from nuclei_features import BTEncoder, ImageKFold, ManualEncoder, NeighborhoodEncoder
from nuclei_features.datasets import load_consep, make_nuclei

train, test = (
    load_consep(sys.argv[1])
    if sys.argv[1:]
    else (make_nuclei(4, mpp=0.5, random_state=0), make_nuclei(2, mpp=0.5, random_state=1))
)

grid = {
    "encoder": [ManualEncoder(), NeighborhoodEncoder(ManualEncoder()), BTEncoder(max_epochs=3, random_state=0)],
    "knn__n_neighbors": [10, 50],
}
with TemporaryDirectory() as cache:  # so that each encoder is fitted once a fold, not once for each k
    pipeline = Pipeline([("encoder", ManualEncoder()), ("knn", KNeighborsClassifier())], memory=cache)
    search = GridSearchCV(pipeline, grid, cv=ImageKFold(3)).fit(train, train["type"])
print(search.best_params_)
print(f"accuracy: {search.score(test, test['type']):.3f}")
