import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nuclei_features._cache import OVERHEAD, Cache


def test_the_least_recently_used_go_first():
    cache, loaded = Cache(3 * (OVERHEAD + 8)), []
    for key in "abcadab":
        cache.get(key, lambda key=key: loaded.append(key) or np.zeros(1))
    assert "".join(loaded) == "abcdb"


def test_threads_load_each_key_once_and_different_keys_together():
    cache, both, loaded = Cache(10**6), threading.Barrier(2, timeout=30), []

    def get(key):
        return cache.get(key, lambda: (loaded.append(key), both.wait()) and np.array([key]))[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(get, [0, 1] * 3)) == [0, 1] * 3 and sorted(loaded) == [0, 1]
