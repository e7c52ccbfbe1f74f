"""The names under which checkpoints and studies are kept."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from .._digest import digest
from .._identity import identity
from ..encoders import places_of
from ..table import NucleusDtype, as_nuclei


def describe_data(table: pd.DataFrame, labels: Any) -> str:
    """The nuclei and their labels, and the index and other columns too, which a pipeline may read."""
    others = [column for _, column in table.items() if not isinstance(column.dtype, NucleusDtype)]
    columns = [pd.Series(np.asarray(labels).ravel()), table.index, *others]
    hashes = [pd.util.hash_pandas_object(column, index=False).to_numpy() for column in map(_hashable, columns)]
    return digest(*places_of(as_nuclei(table)), list(table.index.names), list(table.columns), *hashes)


def _hashable(column: Any) -> Any:
    return column.astype(str) if isinstance(column, pd.Series) and column.dtype == object else column


def result_key(data: str, settings: Any, what: str) -> str | None:
    """What a result of these data and unfitted settings is kept under; None, with a warning, if that is not safe."""
    if (known := identity(settings)) is None:
        warnings.warn(
            f"{what} holds code or objects whose behaviour cannot be compared, so its scores are never reused",
            stacklevel=4,
        )
        return None
    return digest(__version__, data, known)
