"""The threads of a search, each with its `Worker`, and the count of their work."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from bayesbandit.inference.native.kernels import inner
from bayesbandit.solvers.storage.state import Worker

SLICE = 30_000_000  # the work between looks at the clock: a few hundredths of a second

_CALL_WORK = 20_000  # what a call from Python is worth
_LEAST_SHARED_WORK = 500_000  # handing less to another thread takes longer than doing it


@dataclass
class Crew:
    """The calling thread is the first worker, and `helpers` run the others."""

    workers: Sequence[Worker]
    helpers: Executor

    def __len__(self) -> int:
        return len(self.workers)

    @property
    def lead(self) -> Worker:
        return self.workers[0]

    @property
    def work(self) -> int:
        return sum(int(worker.work[0]) for worker in self.workers)

    def each(self, task: Callable[[Worker, int], Any]) -> list[Any]:
        """The results of `task(worker, its number)` on every thread."""
        self.lead.work[0] += _CALL_WORK
        others = [self.helpers.submit(task, w, k) for k, w in enumerate(self.workers) if k]
        try:
            mine = task(self.lead, 0)
        finally:
            theirs = [future.result() for future in others]
        return [mine, *theirs]

    def divide(self, kernel: Callable[..., Any], items: range, cost: int, *args: Any) -> list[Any]:
        """`kernel(worker, first, last, *args)` over items of this cost, shared out if that pays."""
        if len(items) * cost < _LEAST_SHARED_WORK:
            self.lead.work[0] += _CALL_WORK
            return [kernel(self.lead, items.start, items.stop, *args)]
        cuts = [items.start + len(items) * k // len(self) for k in range(len(self) + 1)]
        return self.each(lambda worker, k: kernel(worker, cuts[k], cuts[k + 1], *args))


@inner
def must_pause(worker: Worker, end: int) -> bool:
    """Whether a kernel should return: its work has reached `end`, or a pool needs more room."""
    return worker.work[0] >= end or worker.pools.pause[0] != 0
