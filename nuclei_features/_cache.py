"""A cache of what file sources have loaded, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

MAX_BYTES = 400 * 2**20
MAX_ENTRIES = 256  # an entry may hold a file open

_entries: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.RLock()


def cached(key: Hashable, load: Callable[[], T]) -> T:
    """Return the value under `key`, loading it if need be. Values have an `nbytes` attribute.

    The least recently used values go first. The newest two always stay, however large, because they
    are the pixels and the masks of the image in hand.
    """
    with _lock:
        if key not in _entries:
            _entries[key] = load()
            total = sum(value.nbytes for value in _entries.values())
            while len(_entries) > MAX_ENTRIES or (total > MAX_BYTES and len(_entries) > 2):
                total -= _entries.popitem(last=False)[1].nbytes
        _entries.move_to_end(key)
        return _entries[key]


def clear() -> None:
    """Forget everything."""
    with _lock:
        _entries.clear()
