"""What a policy graph earns, from simulating it on the programs."""

import math

import numpy as np

from bayesbandit.acting import ReturnEstimate
from bayesbandit.solvers.sampled.budget import Budget
from bayesbandit.solvers.sampled.solution import CONFIDENCE, SampledSolution

_MAX_EPISODES = 50_000


def simulate(
    solution: SampledSolution, budget: Budget, seconds: float, steps: int | None
) -> ReturnEstimate:
    """From as many episodes as fit into `seconds`. Times alone decide that, never returns."""
    end, length = budget.seconds + seconds, steps or 14 / (1 - solution.model.discount)
    affordable = budget.steps(0.4 * seconds / max(budget.total, 1e-9)) / length
    least = np.clip(budget.steps(0.05) / length, 30, 5000)
    episodes = int(np.clip(affordable, least, _MAX_EPISODES))
    while True:
        began = budget.seconds
        estimate = solution.evaluate(None, episodes, steps, budget.rng, 2 * CONFIDENCE - 1)
        more = min(int(episodes * (end - budget.seconds) / (budget.seconds - began)), _MAX_EPISODES)
        if more < 2 * episodes or not budget.follows_clock:
            return estimate
        episodes = more


def assured(estimate: ReturnEstimate, worst_reward: float) -> float:
    """The interval's lower end, less the cost of a disaster too rare for the episodes to show.

    An event that n episodes all miss may still have the chance -log(1 - confidence) / n.
    """
    loss = max(estimate.mean - estimate.returns.min(), -worst_reward)
    return float(estimate.lower + loss * math.log(1 - CONFIDENCE) / len(estimate.returns))
