"""Drawing the next batch while the network runs."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future, wait

from ._net import AfterUpdate, Batch, Net


class DrawnAhead(AfterUpdate):
    """Batches, of which the next is always under way on the executor's thread; without an executor, already drawn.

    It must be the first callback. It waits for that batch there, so that the callbacks after it, which may use the
    same random generator, get their numbers in one order however fast the thread is.
    """

    def __init__(self, batches: Iterator[Batch], executor: Executor | None) -> None:
        self.batches, self.executor = batches, executor
        self.next_: Future[Batch] | None = None

    def take(self) -> Batch:
        batch = next(self.batches) if self.next_ is None else self.next_.result()
        if self.executor is None:
            self.next_ = Future()
            self.next_.set_result(next(self.batches))
        else:
            self.next_ = self.executor.submit(next, self.batches)
        return batch

    def on_update(self, net: Net) -> None:
        if self.next_ is not None:
            wait([self.next_])
