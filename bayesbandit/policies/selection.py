"""From scores to arms: ties at random, subsets, the top k, and the chance of each."""

from typing import Any

import numpy as np

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.policies.situation import Situation

_NAN = "the policy gave an arm the score NaN"


def as_scores(scores: Any, shape: tuple[int, ...]) -> Floats:
    """What a policy returned, as an array of this shape. One row may stand for all runs."""
    scores = np.ascontiguousarray(scores, np.float64)
    if scores.shape == shape:
        return scores
    if scores.shape not in (shape[1:], (1, *shape[1:])):
        raise ValueError(f"the policy's scores are {scores.shape}, not [runs, arms] = {shape}")
    return np.tile(scores, (shape[0], 1))


def best(scores: Floats, rng: np.random.Generator, available: Bools | None = None) -> Ints:
    """For each run, the available arm with the highest score."""
    arms = np.empty(len(scores), np.int64)
    if not _best(scores, available, rng.random(), arms):
        raise ValueError(_NAN)
    return arms


def best_of_one(scores: Any, situation: Situation) -> int:
    """`best` for what a policy returned for a single run. Without a tie it is one call."""
    counts, available = situation.counts, situation.available
    if type(scores) is np.ndarray and (arm := _sole_best(scores, counts.size, available)) >= 0:
        return arm
    return best(as_scores(scores, counts.shape), situation.rng, available)[0]


def top(scores: Floats, k: int, rng: np.random.Generator, available: Bools | None = None) -> Ints:
    """The `k` best available arms by `scores` [arms], best first."""
    arms = rng.permutation(_candidates(scores, available))
    return arms[np.argsort(-scores[arms], kind="stable")[:k]]


def inclusion(scores: Floats, chances: Floats, k: int, available: Bools | None = None) -> Floats:
    """Each arm's chance of being in the top `k`, if row i of `scores` comes up with chance i."""
    included = np.zeros(scores.shape[1])
    if k == 1:
        if not _add_wins(scores, np.asarray(chances, np.float64), available, included):
            raise ValueError(_NAN)
        return np.minimum(included, 1.0)
    arms = _candidates(scores, available)
    open_scores = scores[:, arms]
    last = np.partition(open_scores, -k)[:, -k, None]
    above, tied = open_scores > last, open_scores == last
    share = (k - above.sum(axis=1)) / tied.sum(axis=1)
    included[arms] = np.minimum(chances @ above + (chances * share) @ tied, 1.0)
    return included


def _candidates(scores: Floats, available: Bools | None) -> Ints:
    arms = np.arange(scores.shape[-1]) if available is None else np.flatnonzero(available)
    if np.isnan(scores[..., arms]).any():
        raise ValueError(_NAN)
    return arms


@kernel
def _leaders(scores: Floats, available: Bools | None) -> tuple[int, int]:
    """The first best arm, and how many share its score: none if there is a NaN."""
    leader, highest, tied = 0, -np.inf, 0
    for arm, score in enumerate(scores):
        if score < highest or (available is not None and not available[arm]):
            continue
        if np.isnan(score):
            return 0, 0
        if score > highest or not tied:
            leader, highest, tied = arm, score, 0
        tied += 1
    return leader, tied


@kernel
def _sole_best(scores: Floats, n_arms: int, available: Bools | None) -> int:
    """The best arm of one run, or -1 where it takes `as_scores` and `best` to settle it."""
    if scores.size != n_arms:
        return -1
    leader, tied = _leaders(scores.ravel(), available)
    return leader if tied == 1 else -1


@kernel
def best_by_lot(scores: Floats, available: Bools | None, lot: float) -> int:
    """The best arm of one run, where `lot`, from 0 to 1, settles a tie; -1 if there is a NaN."""
    arm, tied = _leaders(scores, available)
    if not tied:
        return -1
    highest, to_skip = scores[arm], min(int(lot * tied), tied - 1)
    while to_skip:
        arm += 1
        if scores[arm] == highest and (available is None or available[arm]):
            to_skip -= 1
    return arm


@kernel
def _best(scores: Floats, available: Bools | None, seed: float, arms: Ints) -> bool:
    state = variates.stream(seed)
    for run in range(len(scores)):
        state, lot = variates.uniform(state)
        arms[run] = best_by_lot(scores[run], available, lot)
        if arms[run] < 0:
            return False
    return True


@kernel
def _add_wins(scores: Floats, chances: Floats, available: Bools | None, wins: Floats) -> bool:
    for run in range(len(scores)):
        leader, tied = _leaders(scores[run], available)
        if not tied:
            return False
        for arm in range(leader, leader + 1 if tied == 1 else len(wins)):
            if scores[run, arm] == scores[run, leader] and (available is None or available[arm]):
                wins[arm] += chances[run] / tied
    return True
