"""Caches of what file sources have loaded, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

OVERHEAD = 2**12  # bytes that an entry takes besides its arrays


class Cache:
    """The least recently used values go first, but the newest two stay however large. Values have `nbytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        self._loading: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self.clear()

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        """The value under `key`. Threads wait for one that is loading it, but load other keys at the same time."""
        with self._lock:
            turn = self._loading.setdefault(key, threading.RLock())
        with turn:
            with self._lock:
                if key in self._entries:
                    self._entries.move_to_end(key)
                    return self._entries[key]
            return self._keep(key, load())

    def _keep(self, key: Hashable, value: Any) -> Any:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value
                self._total += value.nbytes + OVERHEAD
            while self._total > self.max_bytes and len(self._entries) > 2:
                self._total -= self._entries.popitem(last=False)[1].nbytes + OVERHEAD
        return value

    def clear(self) -> None:
        with self._lock:
            self._entries: OrderedDict[Hashable, Any] = OrderedDict()
            self._total = 0


# Apart, so that a pass over many images' pixels does not push out their masks, which are small and slow to parse.
PIXELS, MASKS = Cache(200 * 2**20), Cache(200 * 2**20)
# The decoded tiles of files that stay on disk. Tiles of 4,096 px get more room, which others would only fill.
CHUNKS, LARGE_CHUNKS = Cache(32 * 2**20), Cache(320 * 2**20)


def clear() -> None:
    """Forget everything."""
    for cache in (PIXELS, MASKS, CHUNKS, LARGE_CHUNKS):
        cache.clear()
