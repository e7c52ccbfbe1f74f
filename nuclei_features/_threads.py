"""Running GIL-free work on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib

T = TypeVar("T")
R = TypeVar("R")


def n_threads(n_jobs: int | None) -> int:
    """As scikit-learn reads `n_jobs`, but -1 keeps to the share that joblib or Dask gave this process."""
    if n_jobs == 0:
        raise ValueError("n_jobs is 0, but must be a number of threads, or -1 for all cores")
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    cores = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or joblib.cpu_count())
    return max(cores + 1 + n_jobs, 1)


def map_threads(
    function: Callable[[T], R], items: Iterable[T], threads: int, start: Callable[[], None] | None = None
) -> Iterator[R]:
    """As `map`, in order, with only a few results held at a time. Each new thread first calls `start`."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=start)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
