"""Class labels, of which some may be missing."""

from typing import Any

import numpy as np
import pandas as pd


def encode_labels(y: Any, n_rows: int, user: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class as a number, -1 where it is missing; and the classes."""
    if y is None:
        raise ValueError(f"{user} requires y to be passed, but the target y is None")
    values = np.asarray(y, object)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y has shape {values.shape}, but X has {n_rows} rows; pass one label for each")
    codes, classes = pd.factorize(values.ravel(), sort=True)
    if len(classes) < 2:
        raise ValueError(f"y has {len(classes)} class(es) apart from missing values, but {user} needs at least 2")
    return codes, np.array(classes.tolist())


def class_name(label: Any) -> str:
    """A whole number is named alike whether or not missing values have made it a float."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def of_one_kind(labels: Any) -> Any:
    """Numbers among text become text, since a table's class 1 is QuPath's class "1"."""
    values = np.array(labels, object)
    is_known = ~np.asarray(pd.isna(values))
    if {isinstance(label, str) for label in pd.unique(values[is_known])} != {True, False}:
        return labels
    values[is_known] = [class_name(label) for label in values[is_known]]
    return values
