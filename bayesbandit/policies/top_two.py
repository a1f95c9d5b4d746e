"""Top-two Thompson sampling (Russo 2016), for finding the best arm rather than earning meanwhile.

A posterior draw names the leader. With some chance the leader is played, and otherwise the winner
of the next draw that it loses. Once such draws are too rare to wait for, the challenger is the arm
that trails by the fewest posterior sds, as in Shang et al. (2020). A decision costs 4 to 64
draws: the surer the leader, the more.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.policies.contests import contests, promoted
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation

_FEWEST_DRAWS, _MOST_DRAWS = 4, 64
_FEW_VALUES = 1024
"""Drawing so many costs no more than asking for a further round."""


@dataclass(frozen=True)
class TopTwoThompson(Policy):
    """`leader` is the chance of playing the leader; 1 makes this Thompson sampling."""

    leader: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.leader, Real) and 0 < self.leader <= 1):
            raise ValueError(
                f"TopTwoThompson: leader must be above 0 and at most 1, not {self.leader!r}"
            )

    def scores(self, situation: Situation) -> Floats:
        return np.vstack([self._scores(part) for part in situation.in_parts(_MOST_DRAWS)])

    def _scores(self, situation: Situation) -> Floats:
        challenged = situation.rng.random(situation.runs) >= self.leader
        draws, winners = _until_beaten(situation, challenged)
        used, runs = challenged * (winners != winners[0]).argmax(axis=0), np.arange(situation.runs)
        scores = promoted(draws[used, runs], winners[used, runs])
        if (unbeaten := challenged & (used == 0)).any():
            scores[unbeaten] = _nearest(
                draws[:, unbeaten], winners[0, unbeaten], situation.available
            )
        return scores

    def scenarios(self, situation: Situation, count: int) -> tuple[Floats, Floats]:
        draws, winners = contests(situation, count)
        scores = promoted(draws[:, 0], winners[:, 0])
        leads = np.bincount(winners[:, 0]) / count
        if leads.max() == 1:
            challenge = _nearest(draws, winners[0], situation.available)
            chances = np.r_[np.full(count, self.leader / count), 1 - self.leader]
            return np.vstack([scores, challenge]), chances
        odds = leads / (1 - leads)
        as_challenger = odds.sum() - odds[winners[:, 0]]
        return scores, (self.leader + (1 - self.leader) * as_challenger) / count


def _until_beaten(situation: Situation, challenged: Bools) -> tuple[Floats, Ints]:
    """`contests`, in rounds, until the first winner of each `challenged` run has lost one."""
    first = min(max(_FEW_VALUES // situation.counts.size, _FEWEST_DRAWS), _MOST_DRAWS)
    draws, winners = contests(situation, first)
    while (done := len(draws)) < _MOST_DRAWS and (winners == winners[0]).all(0)[challenged].any():
        more = contests(situation, min(3 * done, _MOST_DRAWS - done))
        draws, winners = np.concatenate([draws, more[0]]), np.concatenate([winners, more[1]])
    return draws, winners


def _nearest(draws: Floats, leaders: Ints, available: Bools | None) -> Floats:
    """Scores [runs, arms] that put the nearest challenger first and the leader second."""
    runs = np.arange(len(leaders))
    gaps = draws - draws[:, runs, leaders, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.fmax(gaps.mean(axis=0) / gaps.std(axis=0), -1e300)
    scores[runs, leaders] = -np.inf
    if available is not None:
        scores[:, ~available] = -np.inf
    scores[runs, leaders] = np.nextafter(scores.max(axis=1), -np.inf)
    return scores
