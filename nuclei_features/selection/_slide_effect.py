"""How much features say about the image that a nucleus is from."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from ..table import as_nuclei, match_rows

N_NEIGHBORS = 10
MAX_QUERIES = 10_000


def slide_effect(nuclei: pd.DataFrame, features: Any) -> pd.Series:
    """The share of a nucleus's ten nearest rows in feature space that are from its own image.

    Features that follow stain and scanner, not biology, lie far above chance. Some excess is real, as slides differ in
    their cells. A table of over 10,000 rows is judged by that many of them, the same on every call, against all rows.

    Parameters
    ----------
    nuclei : DataFrame
    features : array or DataFrame of shape (n_nuclei, n_features)
        A DataFrame is matched to the nuclei by its index. Distances are Euclidean.

    Returns
    -------
    Series
        `own_image`, from 0 to 1, and `chance`: what neighbours drawn at random would give.
    """
    images, values = as_nuclei(nuclei).codes, np.asarray(match_rows(nuclei, features, "features"))
    if values.ndim != 2 or len(values) != len(images):
        raise ValueError(f"features has shape {values.shape}, but must have a row for each of {len(images)} nuclei")
    if len(images) < 2:
        raise ValueError(f"the table has {len(images)} row(s), so no nucleus has a neighbour")
    rows = np.random.default_rng(0).permutation(len(images))[:MAX_QUERIES]
    k = min(N_NEIGHBORS, len(images) - 1)
    found = NearestNeighbors(n_neighbors=k + 1).fit(values).kneighbors(values[rows], return_distance=False)
    # Among equal rows, a nucleus need not be its own first neighbour, or be found at all.
    others = np.take_along_axis(found, np.argsort(found == rows[:, None], axis=1, kind="stable")[:, :k], axis=1)
    own_image = (images[others] == images[rows, None]).mean()
    chance = ((np.bincount(images)[images] - 1) / (len(images) - 1)).mean()
    return pd.Series({"own_image": own_image, "chance": chance})
