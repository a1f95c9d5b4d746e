"""Work in the background, and forks that leave neither process with half of it.

A child inherits no threads, so a job or a lock that was in use would stay so for ever. Nor does it
inherit file locks, although SQLite would believe so, and lose what the child commits once the
parent closes. So a fork waits for the calls in progress, and finds no thread and no connection.
"""

import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Protocol


class Background(Executor):
    """One thread, which can be shut down and starts again with the next job."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "bayesbandit")

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        try:
            return self._pool.submit(job, *arguments, **keywords)
        except RuntimeError:  # the main thread has ended, and others still serve
            done: Future[Any] = Future()
            done.set_result(job(*arguments, **keywords))
            return done

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        pool, self._pool = self._pool, ThreadPoolExecutor(1, "bayesbandit")
        pool.shutdown(wait, cancel_futures=cancel_futures)


class Resting(Protocol):
    def rest(self) -> None:
        """Finish all background work, and close all connections."""


class Gate:
    """`with gate:` goes around each public call, and is never nested."""

    def __init__(self) -> None:
        self.members: weakref.WeakSet[Resting] = weakref.WeakSet()
        self._entrance, self._inside = threading.Lock(), 0
        self._count = threading.Condition(threading.Lock())

    def __enter__(self) -> None:
        with self._entrance, self._count:
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._count:
            self._inside -= 1
            if not self._inside:
                self._count.notify()

    def shut(self) -> None:
        self._entrance.acquire()
        with self._count:
            self._count.wait_for(lambda: not self._inside)
        for member in list(self.members):
            member.rest()

    def open(self) -> None:
        self._entrance.release()


gate = Gate()
if hasattr(os, "register_at_fork"):
    # Hooks registered later run earlier, so this comes before concurrent.futures takes its lock.
    os.register_at_fork(before=gate.shut, after_in_parent=gate.open, after_in_child=gate.open)
