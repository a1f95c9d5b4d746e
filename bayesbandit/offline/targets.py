"""The ways to state a fixed policy, as each arm's chance in each logged row."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.contexts import as_contexts
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.values import numbers
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.offline.logged import Logged, factorised, joined
from bayesbandit.policies.policy import Policy

_ROUNDING = 0.011
"""Chances typed as 0.33, 0.33 and 0.33 still add up."""


@dataclass(frozen=True)
class Target:
    """Rows of one *kind* have the same chances."""

    log: Logged
    """With any arms that only the policy has."""
    chances: sparse.csr_array
    """[kinds, arms]"""
    kind: Ints

    def of_logged_arms(self) -> Floats:
        return np.asarray(self.chances[self.kind, self.log.arm])

    def shares(self) -> Floats:
        """Each arm's share of the policy's decisions."""
        return (
            np.bincount(self.kind, minlength=self.chances.shape[0]) @ self.chances / len(self.log)
        )


def as_target(policy: Any, log: Logged, among: Any, features: Any) -> Target:
    policy, count = _spelt_out(policy, log, among, features), len(log)
    if isinstance(policy, Mapping):
        chances = _checked(numbers(policy.values(), "a chance")[None])
        return _target(log, list(policy), chances, np.zeros(count, np.int64))
    if isinstance(policy, pd.DataFrame):
        columns = [numbers(c, f"the chance of {name!r}", count) for name, c in policy.items()]
        return _target(log, list(policy), _checked(np.column_stack(columns)), np.arange(count))
    if np.ndim(policy) == 2:
        raise ValueError("give a table of chances as a DataFrame, whose columns name the arms")
    codes, chosen = factorised(policy, count, "the policy's choice")
    return _target(log, chosen, sparse.eye_array(len(chosen)), codes)


def _spelt_out(policy: Any, log: Logged, among: Any, features: Any) -> Any:
    """As chances by arm, a table of them, or an arm for each row."""
    if isinstance(policy, Policy):
        raise ValueError(f"{policy} learns as it goes: put it in a Bandit, and use replay")
    if isinstance(policy, Bandit):
        if not policy.posterior.contextual or features is None:
            return policy.probabilities().to_dict()
        # A draw from the policy serves as well as its chances, on average.
        choose = copy.deepcopy(policy).choose
        return _applied(lambda context: choose(context).arm, features)
    if callable(policy):
        return _applied(policy, features)
    is_arm = isinstance(policy, Hashable) and policy in log.arms.indices
    if not is_arm and isinstance(policy, str) and policy == "uniform":
        names = log.arms.names if among is None else Arms.of(among).names
        return dict.fromkeys(names, 1 / len(names))
    if isinstance(policy, pd.Series) and len(policy) != len(log):
        return policy.to_dict()
    return {policy: 1.0} if is_arm or np.isscalar(policy) else policy


def _applied(policy: Callable[[Any], Any], features: Any) -> Any:
    if features is None:
        raise ValueError("a policy that is a function needs features")
    contexts, choices = as_contexts(features), []
    with progress_bar("applying the policy", len(contexts)) as report:
        for context in contexts:
            choices.append(policy(context))
            report(len(choices))
    if choices and isinstance(choices[0], Mapping):
        return pd.DataFrame(list(map(dict, choices))).fillna(0.0)
    return choices


def _checked(chances: Floats) -> Floats:
    totals = chances.sum(axis=1, keepdims=True)
    if (wrong := (np.abs(totals[:, 0] - 1) > _ROUNDING) | (chances < 0).any(axis=1)).any():
        where = f" in row {wrong.argmax()}" * (len(chances) > 1)
        raise ValueError(
            f"the policy's chances{where} must be 0 or more and add up to 1; they add up to "
            f"{totals[wrong.argmax(), 0]:g}"
        )
    return chances / totals


def _target(log: Logged, names: list[Any], chances: Any, kind: Ints) -> Target:
    """`chances` has a column for each of `names`."""
    arms = joined(log.arms.names, Arms.of(names).names)
    given = sparse.coo_array(chances)
    entries = given.data, (given.row, arms.index_all(names)[given.col])
    table = sparse.csr_array(entries, shape=(given.shape[0], len(arms.names)))
    return Target(replace(log, arms=arms), table, kind)
