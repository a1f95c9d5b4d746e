"""What makes a solver anytime: its limits, Ctrl-C, the history of its bounds, a progress bar."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core import event

from bayesbandit.inference.kernel import say_compiling
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.solution import Solution

_COMPILING, _LOADING = "numba:compile", "numba:compiler_lock"
_BAR_DELAY = 0.5  # seconds; a quick solve neither flashes a bar nor imports rich


@dataclass
class Run(event.Listener):
    """One run of a solver, which works in short slices and asks `should_stop` between them.

    Time spent compiling kernels or loading them is not counted. `memory_limit` is in bytes.
    """

    method: str
    precision: float
    time_limit: float = math.inf
    memory_limit: float = math.inf
    progress: bool = False
    lower: float = -math.inf
    upper: float = math.inf
    stopped: str = ""
    _history: list[tuple[float, float, float]] = field(default_factory=list)
    _began: float = field(default_factory=time.perf_counter)
    _paused_since: list[float] = field(default_factory=list)
    _bar: Any = None

    @property
    def seconds(self) -> float:
        return min([time.perf_counter(), *self._paused_since]) - self._began

    @property
    def gap(self) -> float:
        return self.upper - self.lower

    def record(self, lower: float, upper: float) -> None:
        """Note the present bounds."""
        upper = max(lower, upper)  # they can cross by a rounding error
        if (lower, upper) != (self.lower, self.upper):
            self.lower, self.upper = float(lower), float(upper)
            self._history.append((self.seconds, self.lower, self.upper))
        if self.progress and self.seconds > _BAR_DELAY:
            self._draw()

    def should_stop(self, memory: float = 0.0) -> bool:
        """Whether to return now, given the bytes that going on would take. Sets `stopped`."""
        if not self.stopped:
            if self.gap <= self.precision:
                self.stopped = "precision"
            elif self.seconds >= self.time_limit:
                self.stopped = "time limit"
            elif memory > self.memory_limit:
                self.stopped = "memory limit"
        return bool(self.stopped)

    def stop(self, reason: str) -> None:
        """Stop for this reason, unless there is one already."""
        self.stopped = self.stopped or reason

    def solution(
        self, model: TabularPOMDP, stages: tuple[AlphaVectors, ...], horizon: int | None = None
    ) -> Solution:
        """The result, with the bounds last recorded."""
        seconds = self.seconds
        history = np.array([*self._history, (seconds, self.lower, self.upper)])
        history[:, 1] = np.minimum(history[:, 1], self.lower)  # a smaller policy may earn less
        bounds = self.lower, self.upper
        return Solution(
            model, stages, *bounds, self.method, self.stopped, seconds, history, horizon
        )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Inside, a first Ctrl-C asks the solver to stop, and a second one raises as usual."""
        with contextlib.ExitStack() as stack:
            for kind in _COMPILING, _LOADING:
                stack.enter_context(event.install_listener(kind, self))
            stack.callback(lambda: self._bar and self._bar.stop())
            if (
                threading.current_thread() is threading.main_thread()
                and signal.getsignal(signal.SIGINT) is signal.default_int_handler
            ):
                stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
                signal.signal(signal.SIGINT, self._interrupt)
            yield

    def _interrupt(self, *_: Any) -> None:
        # Do not wait for the compiler while there are no bounds to keep.
        if self.stopped == "interrupted" or (self._paused_since and not self._history):
            raise KeyboardInterrupt
        self.stopped = "interrupted"

    def on_start(self, happening: event.Event) -> None:
        if happening.kind == _COMPILING:
            say_compiling()
        self._paused_since.append(time.perf_counter())

    def on_end(self, _: Any) -> None:
        if self._paused_since:
            since = self._paused_since.pop()
            if not self._paused_since:
                self._began += time.perf_counter() - since

    def _draw(self) -> None:
        if self._bar is None:
            from rich import console, progress

            columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
            self._bar = progress.Progress(*columns, console=console.Console(stderr=True))
            self._bar.add_task("", total=1.0)
            self._bar.start()
        # The bar shows whichever end is nearer: the time limit, or the precision on a log scale.
        done = self.seconds / self.time_limit
        first_gap = self._history[0][2] - self._history[0][1]
        if 0 < self.precision < self.gap < first_gap < math.inf:
            done = max(done, math.log(first_gap / self.gap) / math.log(first_gap / self.precision))
        text = f"{self.method}: {self.lower:.6g} to {self.upper:.6g}, gap {self.gap:.3g}"
        self._bar.update(self._bar.task_ids[0], completed=done, description=text)
