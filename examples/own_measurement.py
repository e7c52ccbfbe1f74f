"""A measurement of your own, as a transformer beside ours. Pass the CoNSeP folder, or nothing for synthetic nuclei."""

import sys

import numpy as np
from skimage.color import rgb2gray
from skimage.filters import sobel
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from nuclei_features import MorphologyEncoder, iter_crops
from nuclei_features.datasets import load_consep, make_nuclei


class EdgeStrength(TransformerMixin, BaseEstimator):
    """The mean gradient of grey within each nucleus, and in the rest of its crop."""

    def __init__(self, margin=4):
        self.margin = margin

    def fit(self, X, y=None):
        self.names_ = np.array(["gradient_inside", "gradient_outside"], object)
        return self

    def transform(self, X):
        rows = []
        for pixels, mask in iter_crops(X, self.margin):
            gradient = sobel(rgb2gray(pixels))
            rows.append([gradient[mask].mean(), gradient[~mask].mean()])
        return np.reshape(rows, (-1, len(self.names_)))

    def get_feature_names_out(self, input_features=None):
        return self.names_


train, test = (
    load_consep(sys.argv[1])
    if sys.argv[1:]
    else (make_nuclei(4, mpp=0.5, random_state=0), make_nuclei(2, mpp=0.5, random_state=1))
)

measurements = make_union(MorphologyEncoder(["shape", "stains"], standardize=False), EdgeStrength())
model = make_pipeline(measurements, StandardScaler(), LogisticRegression(max_iter=1000)).fit(train, train["type"])
print("the last columns:", *measurements.get_feature_names_out()[-3:])
print(f"accuracy: {model.score(test, test['type']):.3f}")
