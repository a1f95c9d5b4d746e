"""The time that a sampling solver has, and how much simulation fits into it."""

import math
from collections.abc import Mapping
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
        self._rate = self._steps_per_second(model)

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    @property
    def left(self) -> float:
        return self.clock.time_limit - self.seconds

    def steps(self, share: float) -> int:
        """How many steps can be simulated in this share of the total."""
        return int(share * self.total * self._rate)

    def solve(self, table: TabularPOMDP, method: Any, seconds: float, **changes: Any) -> Solution:
        limit, seed = max(seconds, 0.0), int(self.rng.integers(2**31))
        return solve(table, method, time_limit=limit, seed=seed, **{**self.options, **changes})

    def _steps_per_second(self, model: POMDP) -> float:
        """Programs that must run one state at a time are a thousand times slower."""
        programs, rng = simulator(model), np.random.default_rng(0)
        for count in 16, 256, 4096:
            states, began = programs.initial(count, rng), self.seconds
            for action in range(model.n_actions):
                programs.step(states, action, rng)
            if (each := (self.seconds - began) / model.n_actions) > 0.02 and count > 16:
                break
        return min(count / each, 3e6)
