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

from bayesbandit.inference.progress import TitledReport, progress_bar
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.solution import Solution


@dataclass
class Run(event.Listener):
    """One run of a solver, which works in short slices and asks `should_stop` between them.

    Time spent compiling kernels or loading them is not counted. `memory_limit` is in bytes.
    With `progress` None, a bar shows on a terminal.
    """

    method: str
    precision: float
    time_limit: float = math.inf
    memory_limit: float = math.inf
    progress: bool | None = False
    lower: float = -math.inf
    upper: float = math.inf
    stopped: str = ""
    _history: list[tuple[float, float, float]] = field(default_factory=list)
    _began: float = field(default_factory=time.perf_counter)
    _paused_since: list[float] = field(default_factory=list)
    _report: TitledReport | None = None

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
        if self._report:
            bounds = f"{self.lower:.6g} to {self.upper:.6g}, gap {self.gap:.3g}"
            self._report(self._share_done(), f"{self.method}: {bounds}")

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
            stack.enter_context(event.install_listener("numba:compiler_lock", self))
            self._report = stack.enter_context(progress_bar(self.method, 1.0, self.progress))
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

    def on_start(self, _: Any) -> None:
        self._paused_since.append(time.perf_counter())

    def on_end(self, _: Any) -> None:
        if self._paused_since:
            since = self._paused_since.pop()
            if not self._paused_since:
                self._began += time.perf_counter() - since

    def _share_done(self) -> float:
        """Towards the nearer end: the time limit, or the precision on a log scale."""
        if self.gap <= self.precision or self.seconds >= self.time_limit:
            return 1.0
        done, first_gap = self.seconds / self.time_limit, self._history[0][2] - self._history[0][1]
        if self.precision > 0 and self.gap < first_gap < math.inf:
            return max(done, math.log(first_gap / self.gap) / math.log(first_gap / self.precision))
        return done
