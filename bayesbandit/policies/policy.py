"""The base of all policies."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bayesbandit.inference.posterior import Posterior
from bayesbandit.models.arrays import Floats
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

    def check(self, posterior: Posterior) -> None:  # noqa: B027
        """Raise a ValueError that gives the reason if this policy cannot use `posterior`."""

    def scenarios(self, situation: Situation, count: int) -> tuple[Floats, Floats]:
        """For one run, scores [n, arms] that may come up and their chances [n].

        Propensities are computed from these, and the choice is then drawn from them. The default
        takes `count` samples; a policy that knows its own distribution can list it.
        """
        count = 1 if self.deterministic else count
        return self.scores(situation.repeated(count, situation.features)), np.full(count, 1 / count)

    def spread(self, scores: Floats, means: Floats, counts: Floats, pending: Floats) -> Floats:
        """A deterministic policy's scores [arms] once a batch has given `pending` tries to each.

        The bonus over the mean shrinks as the posterior sd will when those rewards are in.
        """
        bonus = scores - means
        unbounded = bonus == np.inf
        if unbounded.any():
            largest = bonus.max(where=~unbounded, initial=0.0) or 1.0
            bonus = np.where(unbounded & (pending > 0), largest, bonus)
        shrunk = means + bonus * np.sqrt((counts + 1.0) / (counts + 1.0 + pending))
        return np.where(pending > 0, shrunk, scores)
