"""Building the table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._digest import digest
from ..files.pixels import ArrayPixels
from ..images import as_rgb
from ..masks import Segmentation, segment_labels
from ._array import NucleiArray
from ._source import ArraySource, Source


def extract_nuclei(
    image: Any,
    labels: Any,
    *,
    types: Any = None,
    name: str | None = None,
    mpp: float | None = None,
    kind: str | None = None,
) -> pd.DataFrame:
    """Make the nuclei table of one image from arrays.

    Parameters
    ----------
    image : array of shape (height, width, 3 or 4)
        8-bit, 16-bit (where white is 65535), or floats from 0 to 1. Alpha is ignored, except that transparent
        black, which is how slide readers return what was not scanned, is white.
    labels : array of shape (height, width)
        0 is background. Binary if it is boolean or its only other value is 1, 255 or 65535; else instance ids.
    types : array of shape (height, width) or mapping, optional
        A class map, of which each nucleus takes its commonest class, or a mapping from id to type.
    name : str, optional
        The image's name in the index; by default derived from its content.
    mpp : float, optional
        µm per pixel.
    kind : {"binary", "instances", "classes"}, optional
        How to read `labels`. With "classes", each connected patch of one value is a nucleus of that type.

    Returns
    -------
    DataFrame
        Indexed by `image` and `id`, with the columns `nucleus`, `x`, `y` and, if known, `type`.
    """
    image = as_rgb(image)
    name = f"image-{digest(image)[:10]}" if name is None else str(name)
    found = segment_labels(ArrayPixels(np.asarray(labels)), image.shape, name, types=types, kind=kind)
    return make_table(ArraySource(name, image, found.masks, mpp), found)


def make_table(source: Source, found: Segmentation, max_rows: int | None = None) -> pd.DataFrame:
    """The rows of a source; if there are over `max_rows`, a random choice that its content fixes."""
    masks = found.masks
    positions = np.arange(len(masks))
    if max_rows is not None and len(masks) > max_rows:
        random = np.random.default_rng(int(masks.key, 16))
        positions = np.sort(random.choice(len(masks), max_rows, replace=False))
    codes = [np.zeros(len(positions), np.int8), np.arange(len(positions))]
    index = pd.MultiIndex([[source.name], masks.ids[positions]], codes, names=["image", "id"], verify_integrity=False)
    x, y = masks.centroids[positions].T
    columns = {name: values[positions] for name, values in found.columns.items()}
    return pd.DataFrame({"nucleus": NucleiArray.of(source, positions), "x": x, "y": y, **columns}, index)


def concat_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join the tables of single images; `pd.concat` would merge their indices in quadratic time."""
    tables = [table for table in tables if len(table)] or tables[:1]  # an empty one could change a dtype
    if len(tables) == 1:
        return tables[0]
    image_codes, names = pd.factorize(np.array([table.index[0][0] for table in tables], object), sort=True)
    id_codes, ids = pd.factorize(np.concatenate([table.index.get_level_values("id") for table in tables]), sort=True)
    codes = [image_codes.astype(np.int32).repeat([len(table) for table in tables]), id_codes]
    index = pd.MultiIndex([names, ids], codes, names=["image", "id"], verify_integrity=False)
    del codes, id_codes
    joined = pd.concat(tables, ignore_index=True)
    joined.index = index
    return joined
