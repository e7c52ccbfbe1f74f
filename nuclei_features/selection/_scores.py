"""The paper's two probes of an encoding."""

import warnings

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

K = 50


def affordable_k(n_labelled: int) -> int:
    """50, or a fifth of the labelled rows if that is less, so that the vote is not just the commonest class."""
    k = min(K, max(n_labelled // 5, 1))
    if k < K:
        warnings.warn(f"with {n_labelled} labelled nuclei to learn from, kNN uses k = {k}, not {K}", stacklevel=3)
    return k


def linear_probe() -> Pipeline:
    """A softmax classifier on standardised features."""
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
