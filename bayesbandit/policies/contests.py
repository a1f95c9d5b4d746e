"""Which arm wins each of many posterior draws, for the policies that reason about the best arm."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.policies.selection import best
from bayesbandit.policies.situation import Situation

_MOST_VALUES = 2**22


def contests(situation: Situation, count: int) -> tuple[Floats, Ints]:
    """Draws [count, runs, arms], and the best available arm of each, with ties at random."""
    draws = situation.draws(count)
    flat = np.ascontiguousarray(draws.reshape(-1, situation.n_arms))
    return draws, best(flat, situation.rng, situation.available).reshape(count, -1)


def in_parts(scores: Callable[[Situation], Floats], situation: Situation, count: int) -> Floats:
    """`scores`, for so few decisions of a batch at a time that `count` draws each fit in memory."""
    size = max(1, _MOST_VALUES // (count * situation.n_arms))
    if situation.runs <= size or situation.posterior.n_arms != situation.n_arms:
        return scores(situation)
    one_run, features, parts = (
        replace(situation, counts=situation.counts[:1]),
        situation.features,
        [],
    )
    for start in range(0, situation.runs, size):
        own = features if features is None or features.ndim == 1 else features[start : start + size]
        parts.append(scores(one_run.repeated(min(size, situation.runs - start), own)))
    return np.concatenate(parts)


def promoted(scores: Floats, arms: Ints) -> Floats:
    """A copy of `scores` [rows, arms] in which each row's given arm comes first."""
    scores = scores.copy()
    scores[np.arange(len(scores)), arms] = np.inf
    return scores
