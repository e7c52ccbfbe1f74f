"""On to scanpy."""

from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from ._columns import aligned, keyed


def to_anndata(nuclei: pd.DataFrame, features: Any) -> Any:
    """An `AnnData` with the features in `X`, the table's columns in `obs` and the centroids in `obsm["spatial"]`.

    Parameters
    ----------
    nuclei : DataFrame
    features : array or DataFrame of shape (n_nuclei, n_features)
    """
    anndata = require("anndata", "anndata")
    values, obs = aligned(nuclei, features, "features"), keyed(nuclei)
    obs.index = pd.Index(obs["image"].astype(str) + ":" + obs["id"].astype(str), object)
    for name in obs.select_dtypes(["object", "string"]):  # HDF5 stores missing text only as a category
        obs[name] = pd.Categorical(obs[name].map(str, na_action="ignore").astype(object))
    spatial = {"spatial": obs[["x", "y"]].to_numpy()} if {"x", "y"} <= set(obs) else {}
    var = pd.DataFrame(index=values.columns.astype(object))
    return anndata.AnnData(values.to_numpy(np.float32), obs=obs, var=var, obsm=spatial)
