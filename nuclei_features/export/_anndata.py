"""On to scanpy and squidpy."""

import math
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from ..images import GRID, Image, tiles_of
from ..table import Source, as_nuclei
from ._columns import aligned, keyed

MAX_SIDE = 2000  # of an image's overview
MAX_PIXELS = 2**25  # of all the overviews together


def to_anndata(nuclei: pd.DataFrame, features: Any, *, features_mpp: float | None = None) -> Any:
    """An `AnnData` with the features in `X`, the table's columns in `obs` and the centroids in `obsm["spatial"]`.

    `uns["spatial"]` has an overview of each image, as squidpy's and scanpy's spatial plots expect. For several
    images, give squidpy ``library_key="image"``.

    Parameters
    ----------
    nuclei : DataFrame
    features : array or DataFrame of shape (n_nuclei, n_features)
    features_mpp : float, optional
        As for `write_table`. It, and each image's own `mpp`, are columns of `obs`.
    """
    anndata = require("anndata", "anndata")
    values, obs = aligned(nuclei, features, "features"), keyed(nuclei, features_mpp)
    obs.index = pd.Index(obs["image"].astype(str) + ":" + obs["id"].astype(str), object)
    for name in obs.select_dtypes(["object", "string"]):  # HDF5 stores missing text only as a category
        obs[name] = pd.Categorical(obs[name].map(str, na_action="ignore").astype(object))
    array, libraries = as_nuclei(nuclei), {}
    side, centroids = min(MAX_SIDE, math.sqrt(MAX_PIXELS / max(len(array.sources), 1))), np.empty((len(array), 2))
    for source, rows in array.by_source():
        libraries[source.name] = _library(source, side)
        centroids[rows] = source.masks.centroids[array.positions[rows]]
    return anndata.AnnData(
        values.to_numpy(np.float32),
        obs=obs,
        var=pd.DataFrame(index=values.columns.astype(object)),
        obsm={"spatial": obs[["x", "y"]].to_numpy() if {"x", "y"} <= set(obs) else centroids},
        uns={"spatial": libraries},
    )


def _library(source: Source, side: float) -> dict[str, Any]:
    scale = min(side / max(source.shape), 1.0)
    diameter = 2 * math.sqrt(np.median(source.masks.areas) / math.pi)
    return {
        "images": {"hires": _overview(source.image, scale)},
        "scalefactors": {"tissue_hires_scalef": scale, "spot_diameter_fullres": diameter},
        "metadata": {} if source.mpp is None else {"mpp": source.mpp},
    }


def _overview(image: Image, scale: float) -> np.ndarray:
    """In tiles, so that little of a slide without a pyramid is held at once."""
    scaled = image.scaled(scale, pyramid=True)
    overview = np.empty((*scaled.shape, 3), np.uint8)
    for top, left, bottom, right in tiles_of(scaled.shape, max(GRID, round(2048 * scale * scaled.downsample))):
        overview[top:bottom, left:right] = scaled.read(top, left, bottom, right)
    return overview
