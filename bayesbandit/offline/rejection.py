"""Replay: let a bandit learn on a log as it would have live (Li et al. 2011).

It decides on each row, and sees the reward only where it picks the logged arm. Rows are first
thinned to the smallest propensity, so that whatever it picks, a match is equally likely and the
kept rows are a fair run. That run is about rows x that propensity steps long.
"""

import copy
from functools import partial
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.features import as_contexts
from bayesbandit.inference.progress import progress_bar
from bayesbandit.offline.estimate import Estimate
from bayesbandit.offline.estimators import bounded_mean
from bayesbandit.offline.logged import Logged, check_level


def replay(
    bandit: Bandit,
    arms: Any,
    rewards: Any,
    propensities: Any,
    features: Any = None,
    *,
    level: float = 0.95,
    seed: Any = 0,
    **columns: Any,
) -> Estimate:
    """The mean reward that a copy of `bandit` earns over `.effective_size` steps of learning.

    The interval is for the expected reward of the choices made in this run.
    """
    if not isinstance(bandit, Bandit):
        raise ValueError(f"replay needs a Bandit, not {bandit!r}: see evaluate_policy")
    check_level(level)
    log, rng = (
        Logged.of(arms, rewards, propensities, bandit.arms, columns),
        np.random.default_rng(seed),
    )
    contexts = [None] * len(log) if features is None else as_contexts(features)
    if len(contexts) != len(log):
        raise ValueError(f"features has {len(contexts)} rows for {len(log)} rewards")
    learner, floor = copy.deepcopy(bandit), log.propensity.min()
    learner.reseed(rng.integers(2**63))
    offered = np.flatnonzero(rng.random(len(log)) * log.propensity <= floor)
    wanted, weights = np.zeros(len(log.arms.names)), np.zeros(len(log))
    with progress_bar("replaying", len(log)) as report:
        for row, arm in zip(offered.tolist(), log.arm[offered].tolist(), strict=True):
            report(row)
            try:
                decision = learner.choose(contexts[row])
                wanted[choice := log.arms.indices[decision.arm]] += 1 / len(offered)
                if choice == arm:
                    own = {name: column[row] for name, column in log.columns.items()}
                    learner.update(decision, float(log.reward[row]), **own)
                    weights[row] = 1 / floor
            except ValueError as error:
                raise ValueError(f"in row {row}: {error}") from error
    earned = log.reward[weights > 0]
    estimate = partial(Estimate, "replay", len(log), float(len(earned)), level)
    if objection := log.objection(weights, wanted):
        return estimate(declined=objection)
    return estimate(*bounded_mean(earned, np.ones(1), 0.0, log.reward, level))
