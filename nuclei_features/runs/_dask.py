"""Mapping over slides on a Dask cluster, some of whose workers may die."""

from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from .._extras import require

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


def map_on_dask(
    function: Callable[[S, T], R], shared: S, items: list[T], scheduler: Any, failed: Callable[[T, Exception], R]
) -> Generator[R, None, None]:
    """`function(shared, item)` for each item, as they finish; `failed` stands in where there is no result.

    When a worker dies, Dask blames every task that it held, and in the end gives up on all of them. So each task that
    it gave up on runs once more by itself, and fails only if it kills workers then too.
    """
    distributed = require("distributed", "dask")
    is_client = isinstance(scheduler, distributed.Client)
    with nullcontext(scheduler) if is_client else distributed.Client(scheduler, set_as_default=False) as client:
        suspects = []
        for item, result in _results(client, function, shared, items):
            if isinstance(result, distributed.KilledWorker):
                suspects.append(item)
            else:
                yield failed(item, result) if isinstance(result, Exception) else result
        for suspect in suspects:
            for item, result in _results(client, function, shared, [suspect]):
                if isinstance(result, distributed.KilledWorker):
                    result = RuntimeError("each worker that took it died; it may need more memory than they have")
                yield failed(item, result) if isinstance(result, Exception) else result


def _results(
    client: Any, function: Callable[[S, T], R], shared: S, items: list[T]
) -> Iterator[tuple[T, R | Exception]]:
    # A task rather than scattered data, so that the scheduler can hand it out again if its worker dies.
    held = client.submit(partial(_same, shared), pure=False)
    pending = {client.submit(partial(_apply, function, item), held, pure=False): item for item in items}
    try:
        for future in require("distributed", "dask").as_completed(pending, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = error
            item = pending.pop(future)
            future.release()  # or Dask would make it again when its worker dies
            yield item, result
    finally:
        if pending:
            client.cancel(list(pending))


def _same(shared: S) -> S:
    return shared


def _apply(function: Callable[[S, T], R], item: T, shared: S) -> R:
    return function(shared, item)
