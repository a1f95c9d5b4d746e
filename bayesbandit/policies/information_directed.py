"""Information-directed sampling: the least squared regret per unit of information.

An arm's information is the variance, over which arm is the best, of its expected value. The best
mixture has at most two arms. Both quantities are estimated from posterior draws, so any model will
do; a decision costs draws * arms + arms^2.

Russo and Van Roy (2018), in the sample-based, variance-based form.
"""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.policies.contests import contests, promoted
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation


@dataclass(frozen=True)
class InformationDirected(Policy):
    """An arm that is the best in far fewer than one of `draws` draws is seldom explored."""

    draws: int = 512

    def __post_init__(self) -> None:
        if not (isinstance(self.draws, Integral) and 2 <= self.draws <= 10**6):
            raise ValueError(
                "InformationDirected: draws must be a whole number from 2 to 1,000,000, "
                f"not {self.draws!r}"
            )

    def scores(self, situation: Situation) -> Floats:
        features, shared = situation.features, situation.posterior.n_arms == situation.n_arms
        if shared and (features is None or features.ndim == 1):  # one mixture serves the batch
            return self._scores(replace(situation, counts=situation.counts[:1]), situation.runs)
        return np.vstack([self._scores(p, p.runs) for p in situation.in_parts(self.draws)])

    def _scores(self, situation: Situation, runs: int) -> Floats:
        means, pairs, chances = self._mixtures(situation)
        arms = np.where(situation.rng.random(runs) < chances, pairs[:, 0], pairs[:, 1])
        return promoted(np.broadcast_to(means, (runs, situation.n_arms)), arms)

    def scenarios(self, situation: Situation, count: int) -> tuple[Floats, Floats]:
        means, pairs, (chance,) = self._mixtures(situation)
        return promoted(means.repeat(2, axis=0), pairs[0]), np.array([chance, 1 - chance])

    def _mixtures(self, situation: Situation) -> tuple[Floats, Ints, Floats]:
        """For each run: the arms' means, two arms, and the chance of playing the first."""
        draws, winners = contests(situation, self.draws)
        arms = situation.rng.permutation(situation.n_arms)  # so that ties fall at random
        if situation.available is not None:
            arms = arms[situation.available[arms]]
        means, regrets, information = _regrets_and_information(draws, winners)
        greedy = arms[regrets[:, arms].argmin(axis=1)]
        pairs, chances = np.column_stack([greedy, greedy]), np.ones(len(greedy))
        _improve(regrets, information, arms, pairs, chances)
        return means, pairs, chances


def _regrets_and_information(draws: Floats, winners: Ints) -> tuple[Floats, Floats, Floats]:
    """The arms' means too, all [runs, arms]."""
    count, runs, n_arms = draws.shape
    means = draws.mean(axis=0)
    regrets, information = np.zeros((2, runs, n_arms))
    _accumulate(draws, winners, means, regrets, information)
    return means, regrets / count, information / count


@kernel
def _accumulate(
    draws: Floats, winners: Ints, means: Floats, regrets: Floats, information: Floats
) -> None:
    count, runs, n_arms = draws.shape
    for run in range(runs):
        wins, surprises = np.zeros(n_arms), np.zeros((n_arms, n_arms))
        for draw in range(count):
            values, winner = draws[draw, run], winners[draw, run]
            wins[winner] += 1
            for arm in range(n_arms):
                surprises[winner, arm] += values[arm] - means[run, arm]
                regrets[run, arm] += values[winner] - values[arm]
        for winner in range(n_arms):
            for arm in range(n_arms if wins[winner] else 0):
                information[run, arm] += surprises[winner, arm] ** 2 / wins[winner]


@kernel
def _improve(
    regrets: Floats, information: Floats, arms: Ints, pairs: Ints, chances: Floats
) -> None:
    """Replace each run's greedy arm by the best mixture of two, unless it has no regret."""
    for run in range(len(regrets)):
        regret, gain, least = regrets[run], information[run], np.inf
        for position in range(len(arms) if regret[pairs[run, 0]] > 0 else 0):
            for other in range(position):
                first, second = arms[position], arms[other]
                dearer, richer = regret[first] - regret[second], gain[first] - gain[second]
                if dearer * richer > 0:
                    chance = min(max(regret[second] / dearer - 2 * gain[second] / richer, 0.0), 1.0)
                else:
                    chance = 1.0 if dearer < 0 or richer > 0 else 0.0
                ratio = (regret[second] + chance * dearer) ** 2 / (gain[second] + chance * richer)
                if ratio < least:
                    least, chances[run] = ratio, chance
                    pairs[run, 0], pairs[run, 1] = first, second
