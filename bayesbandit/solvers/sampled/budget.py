"""The time that a sampling solver has, and how much simulation fits into it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.methods import solve
from bayesbandit.solvers.solution import Solution

_WITHOUT_LIMIT = 60.0
_MOST = 1800.0
_HURRIED = 0.1
# Steps per second that sizes are planned for, unless the machine proves slower.
_BATCHED_RATE, _SINGLE_RATE = 1.5e6, 2e3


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

    def steps(self, share: float) -> int:
        """How many steps can be simulated in this share of the total."""
        return int(share * self.total * self._rate)

    def solve(self, table: TabularPOMDP, method: Any, seconds: float, **changes: Any) -> Solution:
        limit = max(seconds if self.follows_clock else self.left, 0.0)
        seed = int(self.rng.integers(2**31))
        options = {**self.options, **changes}
        if self.clock.stopped != "interrupted":
            return solve(table, method, time_limit=limit, seed=seed, **options)
        hurried = solve(table, method, time_limit=min(limit, _HURRIED), seed=seed, **options)
        return replace(hurried, stopped="interrupted")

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
