"""A policy's choices for one live bandit, whose situation has a single run.

With propensities the chances are computed first and the arms are drawn from them, so a propensity
is exact for the distribution that was sampled, even where the chances are themselves estimates.
"""

from dataclasses import replace

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.selection import as_scores, best, best_of_one, inclusion, top
from bayesbandit.policies.situation import MOST_VALUES, Situation

Choices = tuple[Ints, Floats | None]
"""Arms, and their propensities if those were asked for."""

SCENARIOS = 1024
"""Samples of a random policy's scores behind a propensity that has no formula."""
_CERTAIN = np.ones(1)


def chances(policy: Policy, situation: Situation, count: int, k: int = 1) -> Floats:
    """Each arm's chance of being among `k` chosen: exact, or from at most `count` samples."""
    if k == 1 and (exact := policy.exact_chances(situation)) is not None:
        return exact
    return inclusion(*_scenarios(policy, situation, count), k, situation.available)


def choose_top(policy: Policy, situation: Situation, k: int, propensities: bool) -> Choices:
    rng, available = situation.rng, situation.available
    if not propensities:
        return top(_scores(policy, situation)[0], k, rng, available), None
    scores, weights = _scenarios(policy, situation, SCENARIOS)
    arms = top(scores[_pick(weights, 1, rng)[0]], k, rng, available)
    return arms, inclusion(scores, weights, k, available)[arms]


def choose_batch(policy: Policy, situation: Situation, count: int, propensities: bool) -> Choices:
    """`situation.features` is one context for the whole batch, or [count, d]."""
    features, rng = situation.features, situation.rng
    contexts = features if features is not None and features.ndim == 2 else None
    if policy.deterministic and count > 1:
        return _spread(policy, situation, count, contexts, propensities)
    if not propensities:
        parts = situation.repeated(count, features).in_parts()
        return np.hstack([best(_scores(policy, p), rng, situation.available) for p in parts]), None
    if contexts is None:
        return _draw_from_chances(policy, situation, count)
    singles = [_draw_from_chances(policy, replace(situation, features=x), 1) for x in contexts]
    arms, odds = map(np.concatenate, zip(*singles, strict=True))
    return arms, odds


def _draw_from_chances(policy: Policy, situation: Situation, count: int) -> tuple[Ints, Floats]:
    # A batch takes more samples than decisions, or their error would show in its shares.
    odds = chances(policy, situation, max(SCENARIOS, 4 * count))
    arms = _pick(odds, count, situation.rng)
    return arms, odds[arms]


def _spread(
    policy: Policy, situation: Situation, count: int, contexts: Floats | None, propensities: bool
) -> Choices:
    """One choice after another, each knowing of the earlier ones; so are the propensities."""
    arms, odds, pending = np.empty(count, np.int64), np.empty(count), np.zeros(situation.n_arms)
    for index in range(count):
        if contexts is not None:
            situation = replace(situation, features=contexts[index])
        if contexts is not None or index == 0:
            scores_after = policy.batch(situation)
        scores = scores_after(pending)
        arms[index] = arm = best_of_one(scores, situation)
        if propensities:
            scores = as_scores(scores, situation.counts.shape)
            odds[index] = inclusion(scores, _CERTAIN, 1, situation.available)[arm]
        pending[arm] += 1.0
    return arms, odds if propensities else None


def _pick(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """As `rng.choice`, whose checks would be a fifth of a decision's cost."""
    edges = odds.cumsum()
    return edges.searchsorted(rng.random(count) * edges[-1], side="right")


def _scores(policy: Policy, situation: Situation) -> Floats:
    return as_scores(policy.scores(situation), situation.counts.shape)


def _scenarios(policy: Policy, situation: Situation, count: int) -> tuple[Floats, Floats]:
    count = min(count, max(SCENARIOS, MOST_VALUES // situation.n_arms))
    scores, weights = policy.scenarios(situation, count)
    return as_scores(scores, (len(weights), situation.n_arms)), weights
