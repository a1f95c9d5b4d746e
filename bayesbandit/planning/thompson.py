"""Thompson sampling over POMDPs (Strens 2000; Osband, Russo and Van Roy 2013).

For each episode, draw a model from the posterior, solve it, and act as if it were true. A policy is
thus tried about as often as it is likely to be the best. An episode costs one solve.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp import Belief, ImpossibleObservation, initial_belief, simulator
from bayesbandit.inference.pomdp.learning import POMDPPosterior
from bayesbandit.inference.values import whole
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP
from bayesbandit.planning.adaptive import check_posterior
from bayesbandit.solvers import Solution, solve

_SOLVING: dict[str, Any] = {"precision": 0.01, "time_limit": 2.0, "progress": False}
"""A drawn model is only a guess, and not worth the solver's usual minute."""


@dataclass(frozen=True, eq=False)
class Plan:
    """A drawn model with its solution, to be followed for one whole episode."""

    parameters: Mapping[str, Floats]
    model: POMDP
    solution: Solution

    def initial_belief(self) -> Belief:
        return initial_belief(self.model)

    def action(self, belief: Belief) -> Any:
        return self.solution.action(belief)


class ThompsonPlanner:
    """Plans from `posterior`, and updates it. `options` go to `solve`; by default it stops at a
    precision of 0.01 or after 2 seconds."""

    def __init__(self, posterior: POMDPPosterior, seed: Any = None, **options: Any) -> None:
        check_posterior(posterior)
        if unknown := options.keys() - list(inspect.signature(solve).parameters)[1:]:
            raise ValueError(f"solve has no option {min(unknown)!r}")
        self.posterior, self._options = posterior, _SOLVING | options
        self._rng = np.random.default_rng(seed)

    def plan(self) -> Plan:
        """Draw a model and solve it."""
        model, parameters = self.posterior.draw_model(self._rng)
        return Plan(parameters, model, solve(model, **self._options))

    def update(self, episode: Any) -> None:
        """Learn from one episode, in the form that `learn` takes."""
        self.posterior.update([episode])

    def play(self, world: Any, steps: int, rewards: bool = True) -> list[tuple[Any, Any, float]]:
        """Plan, act in the simulated `world` for at most `steps`, and learn; returns the episode.

        Without `rewards` it learns from observations alone. So it does in a `TabularPOMDP`, whose
        rewards are only expectations. An observation that refutes the drawn model ends the episode.
        """
        steps = whole(steps, "steps", 1)
        episode = _follow(self.plan(), world, steps, self._rng)
        tells = rewards and isinstance(world, POMDP)
        self.update([step if tells else step[:2] for step in episode])
        return episode


def _follow(
    plan: Plan, world: Any, steps: int, rng: np.random.Generator
) -> list[tuple[Any, Any, float]]:
    simulated, belief, episode = simulator(world), plan.initial_belief(), []
    state = simulated.initial(1, rng)
    for _ in range(0 if simulated.is_terminal(state)[0] else steps):
        action = plan.action(belief)
        index = world.action_index(action)
        state, seen, paid, done = simulated.step(state, index, rng)
        observation = None if done[0] else simulated.observation_value(seen[0], index)
        episode.append((action, observation, float(paid[0])))
        if done[0]:
            break
        try:
            belief = belief.update(action, observation)
        except ImpossibleObservation:
            break
    return episode
