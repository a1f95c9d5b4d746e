"""Linear regression with unknown noise, which learns how much the features matter.

Under a normal-inverse-gamma prior the weights' sd is a fixed multiple of the noise, the *spread*,
and no one multiple suits both a hundred weak indicators and three precise measurements. So the
spread is itself unknown, among a few values, and the posterior is still exact.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesbandit.models.arrays import Floats
from bayesbandit.models.conjugate import sample_noise
from bayesbandit.models.pooled import check_settings, moments, nan_if_open, normal_prior
from bayesbandit.models.reward_model import RewardModel

INTERCEPT_SD = 2.0
"""In units."""


def centre_and_scale(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """What maps features of this range into [-1, 1], and leaves zero alone if it is inside."""
    centre = np.minimum(np.maximum(low, 0.0), high)
    reach = np.maximum(high - centre, centre - low)
    return centre, np.where(reach > 0, reach, np.where(centre != 0, np.abs(centre), 1.0))


@dataclass(frozen=True)
class Linear(RewardModel):
    """reward = intercept + weights . features + normal noise, with weights for each arm.

    A bandit that has `arm_features` shares the weights among its arms, as `SharedLinear`.
    Left open, the prior's `mean` and `unit` are the mean and sd of all arms' rewards, and
    `feature_range` (lows, highs) is that of the features seen.
    """

    mean: float | None = None
    unit: float | None = None
    spreads: tuple[float, ...] = (1 / 16, 1 / 4, 1.0, 4.0, 16.0, 128.0)
    feature_range: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def __post_init__(self) -> None:
        check_settings(self, positive=("unit",), finite=("mean",))
        spreads = np.asarray(self.spreads, np.float64)
        if spreads.ndim != 1 or not len(spreads) or not np.all((spreads > 0) & (spreads < np.inf)):
            raise ValueError(f"Linear: spreads must be positive numbers, not {self.spreads!r}")
        if self.feature_range is not None:
            ends = np.asarray(self.feature_range, np.float64)
            if ends.shape[:-1] != (2,) or not np.isfinite(ends).all() or (ends[0] > ends[1]).any():
                raise ValueError("Linear: feature_range must be the features' lows and highs")

    @property
    def settings(self) -> tuple[float, float, float]:
        """The arguments of `normal_prior` that give the mean first and the unit last."""
        return nan_if_open(self.mean), math.nan, nan_if_open(self.unit)

    def scaled_to(self, rewards: Floats, features: Floats | None = None) -> Self:
        model = self
        if self.mean is None or self.unit is None:
            mean, _, unit = normal_prior(*self.settings, *moments(rewards))
            model = replace(model, mean=mean, unit=unit)
        if self.feature_range is None and features is not None and len(features):
            low, high = np.min(features, axis=0), np.max(features, axis=0)
            model = replace(model, feature_range=(tuple(low.tolist()), tuple(high.tolist())))
        return model

    def __call__(self, reward: Any, features: Any) -> None:
        self._regress(reward, _standardise(features, self.feature_range))

    def _regress(self, reward: Any, design: Any) -> None:
        import pyro
        import pyro.distributions as dist
        import torch

        mean, _, unit = normal_prior(*self.settings, 0.0, 0.0, 0.0)
        spreads = design.new_tensor(self.spreads)
        which = pyro.sample("spread_index", dist.Categorical(torch.ones_like(spreads)))
        spread = torch.take(spreads, which)
        # The signal and the noise together vary by about one unit, whatever their ratio.
        total = torch.sqrt(1.0 + spread**2)
        noise = sample_noise(unit / total)
        intercept = pyro.sample("intercept", dist.Normal(mean, INTERCEPT_SD * total * noise))
        weight_sd = (spread * noise)[..., None] * design.new_ones(design.shape[-1])
        weights = pyro.sample("weights", dist.Normal(0.0, weight_sd).to_event(1))
        with pyro.plate("rows", len(reward)):
            loc = intercept + (design * weights).sum(-1)
            pyro.sample("reward", dist.Normal(loc, noise), obs=reward)


@dataclass(frozen=True)
class SharedLinear(Linear):
    """One regression for all arms, on the features, the arm's features and their products."""

    def __call__(  # type: ignore[override]
        self, reward: Any, features: Any, arm: Any, arm_features: Any
    ) -> None:
        import torch
        from torch.nn.functional import pad

        table = arm_features.numpy()
        of_arm = _standardise(arm_features, (table.min(axis=0), table.max(axis=0)))[arm]
        of_row = _standardise(features, self.feature_range)
        with_ones = (pad(part, (1, 0), value=1.0) for part in (of_arm, of_row))
        self._regress(reward, torch.einsum("ra,rf->raf", *with_ones).flatten(1)[:, 1:])


def _standardise(features: Any, feature_range: Any) -> Any:
    if feature_range is None:
        return features
    centre, scale = centre_and_scale(*np.asarray(feature_range, np.float64))
    return (features - features.new_tensor(centre)) / features.new_tensor(scale)
