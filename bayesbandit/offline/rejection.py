"""Replay: let a bandit learn on a log as it would have live (Li et al. 2011).

It decides on each row, and sees the reward only where it picks the logged arm. Rows are first
thinned to the smallest propensity, so that whatever it picks, a match is equally likely and the
kept rows are a fair run. That run is about rows x that propensity steps long.

Without features the rows are all alike to the bandit. It then keeps its choice until a row matches
(Mandel et al. 2016), which is the same run in distribution at one decision a step.
"""

import copy
from functools import partial
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.contexts import as_contexts
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.values import check_level
from bayesbandit.models.arrays import Ints
from bayesbandit.offline.estimate import Estimate
from bayesbandit.offline.estimators import bounded_mean
from bayesbandit.offline.logged import Logged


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
    learner, rng = copy.deepcopy(bandit), np.random.default_rng(seed)
    learner.reseed(rng.integers(2**63))
    log = Logged.of(arms, rewards, propensities, learner.arms, columns)
    contexts = None if features is None else as_contexts(features)
    if contexts is not None and len(contexts) != len(log):
        raise ValueError(f"features has {len(contexts)} rows for {len(log)} rewards")
    floor = log.propensity.min()
    offered = np.flatnonzero(rng.random(len(log)) * log.propensity <= floor)
    kept, choices = _play(learner, log, offered, contexts)
    weights = np.bincount(kept, minlength=len(log)) / floor
    shares = np.bincount(choices, minlength=len(log.arms.names)) / len(choices)
    estimate = partial(Estimate, "replay", len(log), float(len(kept)), level)
    if objection := log.objection(weights, shares):
        return estimate(declined=objection)
    return estimate(*bounded_mean(log.reward[kept], np.ones(1), 0.0, log.reward, level))


def _play(
    learner: Bandit, log: Logged, offered: Ints, contexts: list[Any] | None
) -> tuple[Ints, list[int]]:
    """The rows that the learner learns from, and the arm of each of its decisions."""
    arms, indices, kept, choices = log.arm[offered].tolist(), log.arms.indices, [], []
    last_places = dict(zip(arms, range(len(arms)), strict=True))
    place = 0
    with progress_bar("replaying", len(arms)) as report:
        try:
            while place < len(arms):
                report(place)
                decision = learner.choose(None if contexts is None else contexts[offered[place]])
                choices.append(choice := indices[decision.arm])
                if contexts is None and place < last_places.get(choice, 0):
                    place = arms.index(choice, place)
                if arms[place] == choice:
                    kept.append(row := offered[place])
                    own = {name: column[row] for name, column in log.columns.items()}
                    learner.update(decision, float(log.reward[row]), **own)
                place += 1
        except ValueError as error:
            raise ValueError(f"in row {offered[place]}: {error}") from error
    return np.array(kept, np.int64), choices
