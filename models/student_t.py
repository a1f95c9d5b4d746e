"""Real rewards with outliers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist

from bayesbandit.models.arrays import Floats
from bayesbandit.models.distributions import around
from bayesbandit.models.pooled import check_settings
from bayesbandit.models.reward_model import RewardModel
from bayesbandit.models.units import are_close, typical_size


@dataclass(frozen=True)
class StudentT(RewardModel):
    """Student's t with `df` degrees of freedom. The value is its location.

    The priors are relative to a typical reward, `centre`, and a typical distance from it, `unit`.
    """

    df: float = 3.0
    centre: float | None = None
    unit: float | None = None

    def __post_init__(self) -> None:
        check_settings(self, positive=("df", "unit"), finite=("centre",))

    def scaled_to(self, rewards: Floats) -> Self:
        if not len(rewards):
            return self
        centre = float(np.median(rewards)) if self.centre is None else self.centre
        unit = self.unit or typical_size(rewards - centre) or typical_size(rewards)
        return replace(self, centre=centre, unit=unit)

    def is_close_to(self, other: Self) -> bool:
        shift = abs((self.centre or 0.0) - (other.centre or 0.0))
        return are_close(self.unit, other.unit) and shift <= (self.unit or 0.0)

    def __call__(self, reward: Any) -> None:
        unit = self.unit or 1.0
        # Heavy tails, so that an arm far from the others is not pulled in.
        loc = pyro.sample("loc", dist.StudentT(5.0, self.centre or 0.0, 5.0 * unit))
        # Equal rewards would otherwise drive the scale to zero.
        scale = pyro.deterministic(
            "scale", pyro.sample("log_scale", around(unit, 1.5)).exp() + 1e-6 * unit
        )
        pyro.deterministic("value", loc)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.StudentT(float(self.df), loc, scale), obs=reward)
