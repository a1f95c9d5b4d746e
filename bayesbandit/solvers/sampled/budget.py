"""The time that a sampling solver has, and how much simulation fits into it."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.progress import progress_bar
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.methods import solve
from bayesbandit.solvers.solution import Solution

_WITHOUT_LIMIT, _MOST = 60.0, 1800.0  # seconds that sizes are planned for
_HURRIED = 0.1  # seconds for a table after Ctrl-C
_TICK = 0.2  # seconds between moves of the progress bar
# Steps per second that sizes are planned for, unless the machine proves slower.
_BATCHED_RATE, _SINGLE_RATE = 1.5e6, 2e3
# Steps of an episode, which no batching shortens: always allowed, and for each planned second.
_ANY_LENGTH, _LENGTH_PER_SECOND = 5000, 2000


class Budget:
    """`clock` must listen to numba, so that compiling is not counted. `options` are `solve`'s."""

    def __init__(
        self, model: POMDP, clock: Run, seed: int | None, options: Mapping[str, Any]
    ) -> None:
        self.clock, self.options, self.rng = clock, options, np.random.default_rng(seed)
        self.total = (
            _WITHOUT_LIMIT if clock.time_limit == math.inf else min(clock.time_limit, _MOST)
        )
        """The seconds that sample sizes are planned for."""
        self.follows_clock = options["trials"] is None
        """With `trials`, no size depends on a timing, so that the seed fixes the result."""
        self.longest_episode = max(int(_LENGTH_PER_SECOND * self.total), _ANY_LENGTH)
        self._rate = self._steps_per_second(model)

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    @property
    def left(self) -> float:
        return self.clock.time_limit - self.seconds

    def allow(self, share: float, reserve: float = 0.15) -> float:
        """The seconds for a part that is due this share of the total, if `reserve` is to remain."""
        spare = self.left - reserve * self.total if self.follows_clock else math.inf
        return max(min(share * self.total, spare), 0.0)

    def deadline(self, share: float, reserve: float = 0.15) -> Callable[[], bool]:
        """A test of whether what `allow` gives from now on is used up."""
        end = self.seconds + self.allow(share, reserve)
        return lambda: self.follows_clock and self.seconds > end

    def steps(self, share: float) -> int:
        """How many steps can be simulated in this share of the total."""
        return int(share * self.total * self._rate)

    def solve(self, table: TabularPOMDP, method: Any, seconds: float, **changes: Any) -> Solution:
        limit = max(seconds if self.follows_clock else self.left, 0.0)
        seed = int(self.rng.integers(2**31))
        options = {**self.options, "progress": False, **changes}
        if self.clock.stopped != "interrupted":
            return solve(table, method, time_limit=limit, seed=seed, **options)
        hurried = solve(table, method, time_limit=min(limit, _HURRIED), seed=seed, **options)
        return replace(hurried, stopped="interrupted")

    @contextlib.contextmanager
    def showing_progress(self) -> Iterator[None]:
        """One bar, by the clock: the bounds of a stand-in's search are not the programs'."""
        finished = threading.Event()

        def follow_clock() -> None:
            with progress_bar("sampling and solving", 1.0, self.options["progress"]) as report:
                while not finished.wait(_TICK):
                    report(min(self.seconds / max(self.total, _TICK), 0.99))
                report(1.0)

        with ThreadPoolExecutor(1) as ticker:
            ticker.submit(follow_clock)
            try:
                yield
            finally:
                finished.set()

    def _steps_per_second(self, model: POMDP) -> float:
        """Programs that must run one state at a time are a thousand times slower."""
        programs, rng = simulator(model), np.random.default_rng(0)

        def step_all(count: int) -> float:
            states, began = programs.initial(count, rng), self.seconds
            for action in range(model.n_actions):
                programs.step(states, action, rng)
            return count * model.n_actions / (self.seconds - began)

        step_all(16)
        every = *programs.transitions, *programs.observations, *programs.rewards
        is_batched = not any(program.has_run_singly for program in every)
        planned = _BATCHED_RATE if is_batched else _SINGLE_RATE
        if not self.follows_clock or self.clock.time_limit == math.inf:
            return planned
        measured = step_all(256 if is_batched else 16)
        if is_batched and 10_000 < measured < planned:
            measured = step_all(8192)
        return min(measured, planned)
