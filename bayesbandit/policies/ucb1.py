"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002): the highest mean + c * sqrt(ln N / N(a))."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation


@dataclass(frozen=True)
class UCB1(Policy):
    """Untried arms come first. `c` is in the rewards' units; its default suits rewards in [0, 1].

    The mean is the average reward under a conjugate model. Under any other it is the posterior
    mean of the arm's value, which the rewards' average need not estimate.
    """

    c: float = math.sqrt(2)
    deterministic = True

    def __post_init__(self) -> None:
        if not isinstance(self.c, Real) or not 0 <= float(self.c) < math.inf:
            raise ValueError(f"UCB1: c must be a finite number, 0 or more, not {self.c!r}")
        object.__setattr__(self, "c", float(self.c))

    def scores(self, situation: Situation) -> Floats:
        scores = np.empty(situation.counts.shape)
        _upper_bounds(situation.averages(), situation.counts, self.c, scores)
        return scores

    def batch(self, situation: Situation) -> Callable[[Floats], Floats]:
        means, tried = situation.averages(), situation.counts > 0
        # Until its rewards are in, an untried arm is taken to be like the others.
        means = np.where(tried, means, means[tried].mean() if tried.any() else 0.0)

        def scores_after(pending: Floats) -> Floats:
            scores = np.empty(means.shape)
            _upper_bounds(means, situation.counts + pending, self.c, scores)
            return scores

        return scores_after


@kernel
def _upper_bounds(means: Floats, counts: Floats, c: float, scores: Floats) -> None:
    for run in range(len(scores)):
        # Under drift the total can fade below 1.
        log_total = math.log(max(counts[run].sum(), 1.0))
        for arm in range(scores.shape[1]):
            bound = means[run, arm] + c * math.sqrt(log_total / counts[run, arm])
            scores[run, arm] = bound if counts[run, arm] > 0.0 else np.inf
