"""The base of all policies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.posterior import Posterior
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.selection import as_scores, best_of_one
from bayesbandit.policies.situation import Situation


class Policy(ABC):
    """A policy needs only `scores`. Ties, subsets, top k, batches and propensities follow from it.

    One policy may serve many bandits, so whatever it remembers goes in `situation.cache`.
    """

    deterministic: ClassVar[bool] = False
    """True if `scores` uses no randomness. A batch is then spread over the arms."""

    @abstractmethod
    def scores(self, situation: Situation) -> Floats:
        """[runs, arms]: each run plays the available arm with the highest score."""

    def choose(self, situation: Situation) -> int:
        """The arm to play in a single run. An override may only be a shorter way to the same."""
        return best_of_one(self.scores(situation), situation)

    def check(self, posterior: Posterior) -> None:  # noqa: B027
        """Raise a ValueError that gives the reason if this policy cannot use `posterior`."""

    def scenarios(self, situation: Situation, count: int) -> tuple[Floats, Floats]:
        """For one run, scores [n, arms] that may come up and their chances [n].

        Propensities are computed from these, and the choice is then drawn from them. The default
        takes `count` samples; a policy that knows its own distribution can list it.
        """
        count = 1 if self.deterministic else count
        return self.scores(situation.repeated(count, situation.features)), np.full(count, 1 / count)

    def exact_chances(self, situation: Situation) -> Floats | None:
        """For one run, each arm's chance of being chosen, [arms]; None leaves it to `scenarios`."""
        return None

    def batch(self, situation: Situation) -> Callable[[Floats], Floats]:
        """For one run of a deterministic policy, its scores as a function of the tries that a
        batch has given each arm so far.

        By default the bonus over the mean shrinks as the posterior sd will with those rewards.
        """
        scores = as_scores(self.scores(situation), situation.counts.shape)[0]
        means, tries = situation.means()[0], situation.counts[0] + 1.0
        bonus = scores - means
        largest = bonus.max(where=bonus < np.inf, initial=0.0) or 1.0
        return partial(_shrunk, scores, means, np.minimum(bonus, largest), tries)


@kernel
def _shrunk(scores: Floats, means: Floats, bonus: Floats, tries: Floats, pending: Floats) -> Floats:
    after = scores.copy()
    for arm in range(len(pending)):
        if pending[arm] > 0:
            after[arm] = means[arm] + bonus[arm] * np.sqrt(tries[arm] / (tries[arm] + pending[arm]))
    return after
