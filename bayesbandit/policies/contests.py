"""Which arm wins each of many posterior draws, for the policies that reason about the best arm."""

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.policies.selection import best
from bayesbandit.policies.situation import Situation


def contests(situation: Situation, count: int) -> tuple[Floats, Ints]:
    """Draws [count, runs, arms], and the best available arm of each, with ties at random."""
    draws = situation.draws(count)
    flat = np.ascontiguousarray(draws.reshape(-1, situation.n_arms))
    return draws, best(flat, situation.rng, situation.available).reshape(count, -1)


def promoted(scores: Floats, arms: Ints) -> Floats:
    """A copy of `scores` [rows, arms] in which each row's given arm comes first."""
    scores = scores.copy()
    scores[np.arange(len(scores)), arms] = np.inf
    return scores
