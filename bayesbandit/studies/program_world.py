"""Arms drawn from the prior of any Pyro program, joint ones too."""

from typing import Any

import numpy as np

from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.particles.values import values_at
from bayesbandit.inference.programs.rewards import check_columns, draw_rewards
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.studies.environment import Model, World

_STOCK = 256  # a call of the program costs as much as thousands of rewards


class ProgramWorld(World):
    def __init__(self, model: Model, n_arms: int, runs: int, rng: np.random.Generator) -> None:
        prior = make_posterior(model, n_arms, seed=int(rng.integers(2**63)))
        if prior.contextual or not isinstance(prior, ProgramPosterior):
            raise ValueError("a prior does not say where features come from: use FunctionArms")
        check_columns(prior.columns)
        self._program, self._rng = prior.program, rng
        self._columns = {name: np.ones(runs) for name in prior.columns}
        self._positions = np.hstack(prior.sample_positions(runs, rng))
        self._arms = np.arange(1 if prior.independent else n_arms)
        self.means = np.ascontiguousarray(
            values_at(self._program, self._positions, None).reshape(n_arms, runs).T
        )
        self._stock: list[Any] = []

    def pull(self, arms: Ints) -> dict[str, Floats]:
        runs, n_arms = self.means.shape
        if not self._stock:
            drawn = draw_rewards(
                self._program, self._positions, self._arms.repeat(_STOCK), self._rng
            )
            by_arm = drawn.reshape(-1, runs, len(self._arms), _STOCK).transpose(3, 0, 2, 1)
            self._stock = list(by_arm.reshape(_STOCK, n_arms, runs))
        return {"reward": self._stock.pop()[arms, np.arange(runs)], **self._columns}
