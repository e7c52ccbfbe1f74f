"""What the encoders that are made of other encoders share."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..table import NucleiArray
from ..views.resample import pixel_size
from ._base import Encoder, numbered


class Wrapper(Encoder):
    """Fits a clone of each transformer in the parameters that `inner_names` lists, and builds on their features."""

    inner_names: ClassVar[tuple[str, ...]]
    _reads_y = True

    def _size_to_work_at(self, nuclei: NucleiArray) -> float | None:
        """An inner encoder settles it, and may have an `mpp` of its own."""
        return None if any(source.mpp is None for source in nuclei.sources) else pixel_size(nuclei)

    def _check_size(self, nuclei: NucleiArray) -> None:
        """The inner encoders do."""


def takes_domains(encoder: Any) -> bool:
    """Whether `domains` that are given to its `fit` reach an encoder that uses them."""
    if isinstance(encoder, Wrapper):
        return any(takes_domains(getattr(encoder, name)) for name in encoder.inner_names)
    if has_fit_parameter(encoder, "domains"):
        return True
    is_routing = get_config()["enable_metadata_routing"]
    return is_routing and bool(get_routing_for_object(encoder).consumes("fit", ["domains"]))


def fit_inner(encoder: Any, nuclei: NucleiArray, y: Any, **params: Any) -> None:
    table = _as_table(nuclei)
    encoder.fit(table, _beside(table, y), **{name: _beside(table, own) for name, own in params.items()})


def inner_features(encoder: Any, nuclei: NucleiArray) -> np.ndarray:
    return np.asarray(encoder.transform(_as_table(nuclei)), np.float32)


def inner_columns(encoder: Any, nuclei: NucleiArray) -> np.ndarray:
    try:
        return encoder.get_feature_names_out()
    except AttributeError:
        return numbered("feature", inner_features(encoder, nuclei[:1]).shape[1])


def followed_by(names: np.ndarray, others: np.ndarray, prefix: str) -> np.ndarray:
    """The columns `names`, then `others` behind a prefix. It is repeated if a wrapper inside has used it already."""
    repeated = prefix
    while set(names) & {f"{repeated}{name}" for name in others}:
        repeated += prefix
    return np.array([*names, *(f"{repeated}{name}" for name in others)], object)


def _beside(table: pd.DataFrame, values: Any) -> Any:
    """Values that are already in the table's order, under its index if they have one."""
    is_indexed = isinstance(values, pd.Series | pd.DataFrame) and len(values) == len(table)
    return values.set_axis(table.index) if is_indexed else values


def _as_table(nuclei: NucleiArray) -> pd.DataFrame:
    """With the image in the index, where a later step of a pipeline looks for its groups."""
    return pd.DataFrame({"nucleus": nuclei}, pd.Index(nuclei.image_names(), name="image"))
