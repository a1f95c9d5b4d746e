"""Units that a model's user left open, taken from the distinct rewards of all arms.

Medians keep an outlier from setting them, and they scale with the rewards: in cents, a model is
the same as in dollars.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesbandit.models.arrays import Floats
from bayesbandit.models.pooled import check_settings
from bayesbandit.models.reward_model import RewardModel

CLOSE = 1.3
"""Units within this factor of each other give all but the same posterior."""


def typical_size(values: Floats) -> float | None:
    """The median size of those that are not zero, on a log scale; None if there are none."""
    sizes = np.abs(values[values != 0])
    return float(np.exp(np.median(np.log(sizes)))) if len(sizes) else None


def are_close(a: float | None, b: float | None) -> bool:
    return a == b or (a is not None and b is not None and 1 / CLOSE < a / b < CLOSE)


@dataclass(frozen=True)
class ModelWithUnit(RewardModel):
    """Priors relative to `unit`, the size of a typical reward that is not zero."""

    unit: float | None = None

    def __post_init__(self) -> None:
        check_settings(self, positive=("unit",))

    def scaled_to(self, rewards: Floats) -> Self:
        return self if self.unit else replace(self, unit=typical_size(rewards))

    def is_close_to(self, other: Self) -> bool:
        return are_close(self.unit, other.unit)
