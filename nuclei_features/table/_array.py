"""The pandas extension array behind the `nucleus` column."""

from collections.abc import Iterator, Sequence
from functools import total_ordering
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, no_default, register_extension_dtype, take
from pandas.api.indexers import check_array_indexer
from pandas.api.types import is_integer, is_list_like, is_scalar

from ._source import SizedSource, Source


@total_ordering
class Nucleus:
    """One element: a source, and a position among its masks."""

    # Private and slotted, because `to_json` writes out every public attribute of an object.
    __slots__ = ("_position", "_source")

    def __init__(self, source: Source, position: int) -> None:
        self._source, self._position = source, position

    def _identity(self) -> tuple[str, str, int]:
        return self._source.name, self._source.key, self._position

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, Nucleus) else NotImplemented

    def __lt__(self, other: Self) -> bool:
        return self._identity() < other._identity() if isinstance(other, Nucleus) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<nucleus {self._position} of {self._source.name}>"


@register_extension_dtype
class NucleusDtype(ExtensionDtype):
    name = "nucleus"
    type = Nucleus
    na_value = np.nan

    @classmethod
    def construct_array_type(cls) -> Any:
        return NucleiArray


class NucleiArray(ExtensionArray):
    """Nuclei as two integers each: an index into a list of distinct sources, and a position in that source.

    Both are -1 where the element is missing. Views share the list, so it only ever grows.
    """

    def __init__(self, sources: list[Source], codes: np.ndarray, positions: np.ndarray) -> None:
        self._sources = sources
        self.codes, self.positions = np.asarray(codes, np.int32), np.asarray(positions, np.int32)

    @classmethod
    def of(cls, source: Source, positions: np.ndarray) -> Self:
        """Some nuclei of one source."""
        return cls([source], np.zeros(len(positions), np.int32), positions)

    @property
    def sources(self) -> list[Source]:
        """The sources in use."""
        return [self._sources[code] for code in self._codes_in_use()]

    def with_mpp(self, mpp: float | None) -> Self:
        """The same nuclei, with this pixel size for the sources that have none."""
        if mpp is None or all(source.mpp is not None for source in self._sources):
            return self
        sources = [SizedSource(source, mpp) if source.mpp is None else source for source in self._sources]
        return type(self)(sources, self.codes, self.positions)

    def _codes_in_use(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.codes + 1)[1:])

    def by_source(self) -> Iterator[tuple[Source, np.ndarray]]:
        """Each source in use, in order of appearance, with the numbers of the rows that refer to it."""
        order = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes + 1))
        for code in sorted(self._codes_in_use(), key=lambda code: order[ends[code]]):
            yield self._sources[code], order[ends[code] : ends[code + 1]]

    def image_names(self) -> pd.Categorical:
        """The name of each row's image."""
        names = pd.Categorical([source.name for source in self._sources])
        return names.take(self.codes, allow_fill=True).remove_unused_categories()

    def _codes_among(self, known: dict[Source, int]) -> np.ndarray:
        """Our codes in another numbering, which gains the sources that it lacks."""
        translation = np.full(len(self._sources) + 1, -1, np.int32)
        for code in self._codes_in_use():
            translation[code] = known.setdefault(self._sources[code], len(known))
        return translation[self.codes]

    def __reduce__(self) -> tuple[Any, ...]:
        # In key order, so that equal arrays give equal pickles and `joblib.hash`.
        known = {source: code for code, source in enumerate(sorted(self.sources, key=lambda s: s.key))}
        return type(self), (list(known), self._codes_among(known), np.ascontiguousarray(self.positions))

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        if isinstance(scalars, pd.Series | pd.Index):
            scalars = scalars.array
        if isinstance(scalars, cls):
            return scalars.copy() if copy else scalars
        known: dict[Source, int] = {}
        pairs = np.full((2, len(scalars)), -1, np.int32)
        for row, element in enumerate(scalars):
            if isinstance(element, Nucleus):
                pairs[:, row] = known.setdefault(element._source, len(known)), element._position
            elif not (is_scalar(element) and pd.isna(element)):
                raise TypeError(f"element {row} is a {type(element).__name__}, not a nucleus")
        return cls(list(known), *pairs)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        known: dict[Source, int] = {}
        codes = np.concatenate([array._codes_among(known) for array in to_concat])
        return cls(list(known), codes, np.concatenate([array.positions for array in to_concat]))

    def _values_for_factorize(self) -> tuple[np.ndarray, float]:
        return self.astype(object), np.nan

    @classmethod
    def _from_factorized(cls, values: np.ndarray, original: Self) -> Self:
        return cls._from_sequence(values)

    def _values_for_argsort(self) -> np.ndarray:
        order = sorted(range(len(self._sources)), key=lambda i: (self._sources[i].name, self._sources[i].key))
        ranks = np.append(np.argsort(order), -1).astype(np.int64)
        return (ranks[self.codes] << 32) + self.positions

    def duplicated(self, keep: Any = "first") -> np.ndarray:
        return pd.Index(self._values_for_argsort()).duplicated(keep)

    def unique(self) -> Self:
        return self[~self.duplicated()]

    def __getitem__(self, item: Any) -> Any:
        if is_integer(item):
            code = self.codes[item]
            return np.nan if code < 0 else Nucleus(self._sources[code], int(self.positions[item]))
        if not isinstance(item, tuple):
            item = check_array_indexer(self, item)
        result = type(self)(self._sources, self.codes[item], self.positions[item])
        result._readonly = getattr(self, "_readonly", False) and np.may_share_memory(result.codes, self.codes)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        if getattr(self, "_readonly", False):
            raise ValueError("Cannot modify read-only array")
        key = check_array_indexer(self, key)
        many = is_list_like(value)
        if many and is_integer(key):
            raise ValueError("setting an array element with a sequence.")
        new = self._from_sequence(value if many else [value])
        known = {source: code for code, source in enumerate(self._sources)}
        codes = new._codes_among(known)
        self._sources[:] = known
        self.codes[key] = codes if many else codes[0]
        self.positions[key] = new.positions if many else new.positions[0]

    def __len__(self) -> int:
        return len(self.codes)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented
        try:
            other = self._from_sequence(other if is_list_like(other) else [other])
        except TypeError:
            return np.zeros(len(self), bool)
        codes = other._codes_among({source: code for code, source in enumerate(self._sources)})
        return (self.codes == codes) & (self.positions == other.positions) & ~self.isna()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a NumPy array of nuclei is always a copy")
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def to_numpy(self, dtype: Any = None, copy: bool = False, na_value: Any = no_default) -> np.ndarray:
        return super().to_numpy(dtype, True, na_value)  # never a view, so never read-only

    def __arrow_array__(self, type: Any = None) -> Any:
        raise TypeError(
            "the nucleus column refers to pixels and cannot be stored in Arrow or Parquet; drop it with "
            ".drop(columns='nucleus'), and join the rest back on the index later"
        )

    @property
    def dtype(self) -> NucleusDtype:
        return NucleusDtype()

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.positions.nbytes

    def isna(self) -> np.ndarray:
        return self.codes < 0

    def copy(self) -> Self:
        return type(self)(list(self._sources), self.codes.copy(), self.positions.copy())

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        codes, positions = (
            take(values, indices, allow_fill=allow_fill, fill_value=-1) for values in (self.codes, self.positions)
        )
        result = type(self)(self._sources, codes, positions)
        if allow_fill and isinstance(fill_value, Nucleus):
            result[np.asarray(indices) == -1] = fill_value
        return result
