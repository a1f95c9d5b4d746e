"""What a policy graph earns, from simulating it on the programs."""

import math
from typing import NamedTuple

import numpy as np

from bayesbandit.acting import ReturnEstimate
from bayesbandit.solvers.sampled.budget import Budget
from bayesbandit.solvers.sampled.solution import CONFIDENCE, SampledSolution

_MAX_EPISODES = 50_000
_USUAL_LENGTH = 14  # of an episode that `evaluate` cuts off, in units of 1 / (1 - discount)


class Trial(NamedTuple):
    estimate: ReturnEstimate
    unplayed: float
    """The discounted time after the episodes' end that the estimate does not allow for."""

    def assured(self, worst_reward: float) -> float:
        """The interval's lower end, less the cost of a disaster too rare for the episodes to show,
        and of the worst reward in all the time that they left unplayed.

        An event that n episodes all miss may still have the chance -log(1 - confidence) / n.
        """
        returns = self.estimate.returns
        loss = max(self.estimate.mean - returns.min(), -worst_reward)
        disaster = -loss * math.log(1 - CONFIDENCE) / len(returns)
        return float(self.estimate.lower - disaster + self.unplayed * min(worst_reward, 0.0))


def judge(solution: SampledSolution, budget: Budget, seconds: float, steps: int | None) -> Trial:
    """From as many episodes as fit into `seconds`. Times alone decide that, never returns."""
    discount, end = solution.model.discount, budget.seconds + seconds
    if (length := steps or _USUAL_LENGTH / (1 - discount)) > budget.longest_episode:
        length = steps = budget.longest_episode
    affordable = budget.steps(0.4 * seconds / max(budget.total, 1e-9)) / length
    least = np.clip(budget.steps(0.05) / length, 30, 5000)
    episodes = int(np.clip(affordable, least, _MAX_EPISODES))
    while True:
        began = budget.seconds
        estimate = solution.evaluate(None, episodes, steps, budget.rng, 2 * CONFIDENCE - 1)
        more = min(int(episodes * (end - budget.seconds) / (budget.seconds - began)), _MAX_EPISODES)
        if more < 2 * episodes or not budget.follows_clock:
            return Trial(estimate, discount**steps / (1 - discount) if steps else 0.0)
        episodes = more
