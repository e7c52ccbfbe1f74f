"""How a search makes the trained encoders' fits cheap, however deep in a pipeline they are."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from .._cache import Cache
from .._digest import digest
from .._forms import to_form
from .._identity import identity
from ..table import NucleiArray
from ._row_memo import RowMemo

T = TypeVar("T")

CUT_BYTES = 2**30


class SharedWork:
    """What no setting of a training changes: the pixels that were cut for it, and a frozen network's encodings."""

    def __init__(self) -> None:
        self.cuts = Cache(CUT_BYTES)
        self._encodings: defaultdict[str | None, RowMemo] = defaultdict(RowMemo)

    def encodings_of(self, *frozen: object) -> RowMemo:
        """`frozen` is all that the encodings depend on."""
        return self._encodings[identity(to_form(frozen))]


@dataclass
class Rehearsal:
    """The terms of the fits inside `running`, and what their trainings cost.

    Attributes
    ----------
    shared : SharedWork or None
        None is an ordinary fit, which keeps nothing.
    share : float
        How much of its own length a training takes.
    least_steps : int
        No training is shortened below this.
    growth : float
        How many times as many rows the final fit will have.
    seconds, skipped_seconds, final_seconds : float
        What the trainings took, what their own length would have added, and what they will take in the final fit.
    """

    shared: SharedWork | None = None
    share: float = 1
    least_steps: int = 0
    growth: float = 1
    seconds: float = 0
    skipped_seconds: float = 0
    final_seconds: float = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def shortened(self, steps: int) -> int:
        return min(max(math.ceil(self.share * steps), self.least_steps), steps)

    def cut_once(self, nuclei: NucleiArray, settings: tuple[object, ...], cut: Callable[[], T]) -> T:
        """What `cut` makes of these nuclei with these plain settings."""
        if self.shared is None:
            return cut()
        return self.shared.cuts.get(digest(*places_of(nuclei), settings), cut)

    def note(self, step_seconds: float, taken: int, own_steps: int, final_steps: int) -> None:
        self.seconds += step_seconds * taken
        self.skipped_seconds += step_seconds * (own_steps - taken)
        self.final_seconds += step_seconds * final_steps


_current: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def current_rehearsal() -> Rehearsal:
    return _current.get() or Rehearsal()


def places_of(nuclei: NucleiArray) -> list[str]:
    """For each source, a digest of its content and of which rows are which of its nuclei."""
    return [digest(source.key, rows, nuclei.positions[rows]) for source, rows in nuclei.by_source()]


class Remembered(NamedTuple):
    """Stands in for a frozen view of the surroundings, and asks it only for the nuclei that `memo` lacks."""

    features_of: Callable[[NucleiArray], np.ndarray]
    memo: RowMemo

    def encode(self, nuclei: NucleiArray, runtime: object) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if len(nuclei):
            yield np.arange(len(nuclei)), self.memo.features(nuclei, self.features_of)
