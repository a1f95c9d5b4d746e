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
from bayesbandit.models.units import CLOSE, are_close, typical_size

_FINEST = 1e-6
"""In units: the least scale, whatever the resolution."""
_UNEVEN = 7.3
"""Differences this far apart are not steps of one grid. No whole number, which could tie."""
_BLUR = 0.25
"""About the sd of a rounding error, as a share of the step."""


@dataclass(frozen=True)
class StudentT(RewardModel):
    """Student's t with `df` degrees of freedom. The value is its location.

    The priors are relative to a typical reward, `centre`, and a typical distance from it, `unit`.

    Where most rewards are equal, a t would shrink to a spike on them, and all arms look alike.
    So rewards count as rounded to `resolution`, which under an open unit is at least the step of
    any grid that they lie on; and a reward of exactly 0, for "nothing", as rounded to a whole unit.
    """

    df: float = 3.0
    centre: float | None = None
    unit: float | None = None
    resolution: float = 0.0

    def __post_init__(self) -> None:
        given = ("resolution",) if self.resolution != 0 else ()
        check_settings(self, positive=("df", "unit", *given), finite=("centre",))

    def scaled_to(self, rewards: Floats) -> Self:
        if not len(rewards):
            return self
        centre = float(np.median(rewards)) if self.centre is None else self.centre
        if self.unit:
            return replace(self, centre=centre)
        unit = typical_size(rewards - centre) or typical_size(rewards)
        resolution = max(self.resolution, _grid_step(rewards))
        return replace(self, centre=centre, unit=unit, resolution=resolution)

    def is_close_to(self, other: Self) -> bool:
        shift, unit = abs((self.centre or 0.0) - (other.centre or 0.0)), self.unit or 0.0
        finer, coarser = sorted([self.resolution, other.resolution])
        return (
            are_close(self.unit, other.unit)
            and shift <= CLOSE * unit
            and coarser <= _UNEVEN * finer
        )

    def __call__(self, reward: Any) -> None:
        unit = self.unit or 1.0
        # Heavy tails, so that an arm far from the others is not pulled in.
        loc = pyro.sample("loc", dist.StudentT(5.0, self.centre or 0.0, 5.0 * unit))
        least = max(_BLUR * self.resolution, _FINEST * unit)
        scale = pyro.deterministic(
            "scale", pyro.sample("log_scale", around(unit, 1.5)).exp() + least
        )
        pyro.deterministic("value", loc)
        with pyro.plate("rows", len(reward)):
            blurred = scale + _BLUR * unit * (reward == 0)
            pyro.sample("reward", dist.StudentT(float(self.df), loc, blurred), obs=reward)


def _grid_step(rewards: Floats) -> float:
    gaps = np.diff(np.unique(rewards))
    return float(gaps.min()) if len(gaps) and _UNEVEN * gaps.min() > np.median(gaps) else 0.0
