"""Counts, shares, densities and mixing of each image."""

import math
import warnings
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from .._labels import class_name
from ..export import grouping
from ..files.names import first_few
from ..table import as_nuclei
from ._images import tissue_or_nan
from ._mixing import mixing

MIXING_DISTANCE = 30.0  # µm
MOST_CLASSES = 100


def summarize(nuclei: pd.DataFrame, by: Any = None, *, distance: float = MIXING_DISTANCE) -> pd.DataFrame:
    """A row for each image: how many nuclei of each class it has, how densely, and which classes lie together.

    Densities take the rows to be all the nuclei of an image's tissue. They and the mixing need the pixel size.

    Parameters
    ----------
    nuclei : DataFrame
    by : str or array of shape (n_nuclei,), optional
        A column's name, or each row's class. A row whose class is missing counts only among all nuclei.
    distance : float, default=30
        The most µm between the centres of two nuclei that count as neighbours.

    Returns
    -------
    DataFrame
        Indexed by `image`, with `nuclei`, `tissue_mm2` and `density_per_mm2`. With `by`, each class has
        `count_<class>`, `share_<class>` (of the nuclei that have a class) and `density_<class>_per_mm2`, and each pair
        has `mixing_<a>_with_<b>`: how often the two are neighbours, over how often they would be if the image's
        classes were shuffled. So 1 is chance, and 0 is apart. `mixing_distance_um` states the distance.
    """
    check_distance(distance)
    array = as_nuclei(nuclei)
    codes, classes = (np.full(len(array), -1), None) if by is None else grouping(nuclei, by, "by")
    if classes is not None and len(classes) > MOST_CLASSES:
        raise ValueError(f"by has {len(classes):,} different values, but at most {MOST_CLASSES} classes are summarised")
    names, rows = [], []
    for source, own in array.by_source():
        places = source.masks.centroids[array.positions[own]]
        names.append(source.name)
        rows.append(summary_row(places, codes[own], classes, source.mpp, tissue_or_nan(source.image), distance))
    if unsized := [source.name for source in array.sources if source.mpp is None]:
        warnings.warn(
            f"no densities or mixing for {first_few(unsized)}, whose pixel size is unknown; pass mpp= when reading",
            stacklevel=2,
        )
    columns = summary_row(np.empty((0, 2)), codes[:0], classes, None, 0, distance)
    return pd.DataFrame(rows, pd.Index(names, name="image"), list(columns))


def summary_row(
    places: np.ndarray,
    codes: np.ndarray,
    classes: Sequence[Any] | None,
    mpp: float | None,
    tissue_mm2: float,
    distance: float,
) -> dict[str, float]:
    """Of one image, from each nucleus's x and y in pixels, and the number of its class or -1."""
    row = {"nuclei": len(codes), "tissue_mm2": tissue_mm2, "density_per_mm2": _ratio(len(codes), tissue_mm2)}
    if classes is None:
        return row
    names, has_class = [class_name(own) for own in classes], codes >= 0
    counts = dict(zip(names, np.bincount(codes[has_class], minlength=len(names)).tolist(), strict=True))
    row |= {f"count_{name}": count for name, count in counts.items()}
    row |= {f"share_{name}": _ratio(count, int(has_class.sum())) for name, count in counts.items()}
    row |= {f"density_{name}_per_mm2": _ratio(count, tissue_mm2) for name, count in counts.items()}
    mixed = np.full((len(names), len(names)), np.nan)
    if mpp is not None:
        mixed = mixing(places[has_class] * mpp, codes[has_class].astype(np.int64), len(names), float(distance))
    for a, b in combinations_with_replacement(range(len(names)), 2):
        row[f"mixing_{names[a]}_with_{names[b]}"] = float(mixed[a, b])
    return row | {"mixing_distance_um": float(distance)}


def check_distance(distance: float) -> None:
    if not 0 < distance < math.inf:
        raise ValueError(f"distance is {distance}, but must be a positive number of µm, such as {MIXING_DISTANCE:g}")


def _ratio(count: int, whole: float) -> float:
    return count / whole if whole > 0 else math.nan
