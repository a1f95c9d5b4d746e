"""Logged decisions, checked; and when they cannot speak for a policy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesbandit.bandit.arms import Arms
from bayesbandit.inference.values import as_array, listed, numbers
from bayesbandit.inference.weights import effective_size
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.offline.intervals import mean_interval

MIN_EFFECTIVE_SIZE = 100
MIN_VARIED_REWARDS = 5
_NEGLIGIBLE_CHANCE = 1e-3
_WEIGHT_SLACK, _WEIGHT_LEVEL = 0.02, 0.9999
"""The mean weight may miss 1 by what rounded propensities explain, and by all but any chance."""
LARGEST = 1e100
"""Of a reward or a weight, so that their squares stay finite."""


@dataclass(frozen=True)
class Logged:
    arms: Arms
    """Those of the log, and any others that were named."""
    arm: Ints
    reward: Floats
    propensity: Floats
    columns: dict[str, Floats]

    @classmethod
    def of(
        cls, arms: Any, rewards: Any, propensities: Any, among: Any, columns: dict[str, Any]
    ) -> Self:
        reward = numbers(rewards, "the reward")
        if not (count := len(reward)):
            raise ValueError("the log has no rows")
        if np.abs(reward).max() > LARGEST:
            raise ValueError(f"the reward in row {np.abs(reward).argmax()} is over {LARGEST:g}")
        propensity = numbers(propensities, "the propensity", count)
        if len(wrong := np.flatnonzero((propensity <= 0) | (propensity > 1 + 1e-9))):
            raise ValueError(
                f"the propensity in row {wrong[0]} is {propensity[wrong[0]]:g}: as the chance that "
                "the logged arm had, it must be above 0 and at most 1"
            )
        codes, names = factorised(arms, count, "the arm")
        table = joined(names if among is None else Arms.of(among).names, names)
        given = {name: numbers(column, name, count) for name, column in columns.items()}
        return cls(table, table.index_all(names)[codes], reward, propensity, given)

    def __len__(self) -> int:
        return len(self.arm)

    def objection(self, weights: Floats, wanted: Floats) -> str | None:
        """Why there can be no estimate for a policy that gives the rows these `weights`, and the
        arms these `wanted` shares of its decisions."""
        unseen = (np.bincount(self.arm, minlength=len(wanted)) == 0) & (wanted > 0)
        if wanted[unseen].sum() > _NEGLIGIBLE_CHANCE:
            names = listed(self.arms.names[arm] for arm in np.flatnonzero(unseen))
            return (
                f"the policy gives {wanted[unseen].sum():.1%} of its decisions to {names}, which "
                "the log never tried. Collect rows there, or leave that out of the policy."
            )
        if (size := effective_size(weights / (weights.max() or 1.0))) < MIN_EFFECTIVE_SIZE:
            return (
                f"the log and the policy overlap too little: the rows are worth {size:.3g} of the "
                f"policy's own, and {MIN_EFFECTIVE_SIZE} are needed. Log or explore more."
            )
        low, high = mean_interval(weights, 0.0, 0.0, _WEIGHT_LEVEL)
        if high < 1 - _WEIGHT_SLACK or low > 1 + _WEIGHT_SLACK:
            return (
                f"the weights average {weights.mean():.3g} instead of 1. Either the propensities "
                "are wrong, or the policy makes choices that had no chance in the log."
            )
        if (varied := np.count_nonzero(self.reward != np.median(self.reward))) < MIN_VARIED_REWARDS:
            return (
                f"only {varied} rewards differ from {np.median(self.reward):g}, too few to tell "
                "how large the others can be. Log more rows."
            )
        return None


def joined(names: Iterable[Any], more: Iterable[Any]) -> Arms:
    return Arms.of(list(dict.fromkeys([*names, *more])))


def factorised(labels: Any, count: int, what: str) -> tuple[Ints, list[Any]]:
    """Each row's code, and the different labels."""
    column = labels if isinstance(labels, pd.Series | pd.Categorical) else as_array(labels)
    if column.shape != (count,):
        raise ValueError(f"{what} must have {count} rows, not the shape {column.shape}")
    codes, names = pd.factorize(column)
    if codes.min() < 0:
        raise ValueError(f"{what} is missing in row {codes.argmin()}")
    return codes, names.tolist()
