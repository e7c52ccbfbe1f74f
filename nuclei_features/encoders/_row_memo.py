"""Features that are computed once for each nucleus, whichever tables ask for them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..table import NucleiArray, Source


class RowMemo:
    """The features of one fitted model. They can be kept by nucleus because no row depends on the others."""

    def __init__(self) -> None:
        self._numbers: dict[Source, int] = {}
        self._known = pd.Index([], np.int64)
        self._features = np.empty((0, 0), np.float32)

    def features(self, nuclei: NucleiArray, encode: Callable[[NucleiArray], np.ndarray]) -> np.ndarray:
        """A row for each nucleus. `encode` is given only those that have not been seen."""
        keys = nuclei.positions.astype(np.int64)
        for source, rows in nuclei.by_source():
            keys[rows] += self._numbers.setdefault(source, len(self._numbers)) << 32
        is_new = (self._known.get_indexer(keys) < 0) & ~pd.Index(keys).duplicated()
        if is_new.any():
            new = np.asarray(encode(nuclei[is_new]))
            self._features = np.vstack([self._features, new]) if len(self._known) else new
            self._known = self._known.append(pd.Index(keys[is_new]))
        return self._features[self._known.get_indexer(keys)]
