"""What a study counts, in a table of totals [measures, runs]."""

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

MEASURES = ("regret", "discounted_regret", "reward", "discounted_reward", "simple_regret")
REGRET, DISCOUNTED_REGRET, REWARD, DISCOUNTED_REWARD, SIMPLE_REGRET = range(len(MEASURES))


@kernel
def add_step(means: Floats, arms: Ints, weight: float, totals: Floats) -> None:
    """Each run has played one of `arms`, whose true `means` are [runs, arms]."""
    for run, arm in enumerate(arms):
        earned = highest = means[run, arm]
        for other in range(means.shape[1]):
            highest = max(highest, means[run, other])
        totals[REGRET, run] += highest - earned
        totals[DISCOUNTED_REGRET, run] += weight * (highest - earned)
        totals[REWARD, run] += earned
        totals[DISCOUNTED_REWARD, run] += weight * earned


@kernel
def set_simple_regret(means: Floats, believed: Floats, totals: Floats) -> None:
    """What settling on the highest `believed` mean would lose; tied arms share the choice."""
    for run in range(len(means)):
        highest = favourite = -np.inf
        for arm in range(means.shape[1]):
            highest, favourite = max(highest, means[run, arm]), max(favourite, believed[run, arm])
        lost = tied = 0.0
        for arm in range(means.shape[1]):
            if believed[run, arm] == favourite:
                lost, tied = lost + highest - means[run, arm], tied + 1
        totals[SIMPLE_REGRET, run] = lost / tied
