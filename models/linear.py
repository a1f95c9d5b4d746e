"""Linear regression with unknown noise, which learns how much the features matter.

Under a normal-inverse-gamma prior the weights' sd is a fixed multiple of the noise, the *spread*,
and no one multiple suits both a hundred weak indicators and three precise measurements. So the
spread is itself unknown, among a few values, and the posterior is still exact.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.conjugate import sample_noise
from bayesbandit.models.design import Regression
from bayesbandit.models.pooled import check_settings, even_share, moments, nan_if_open, normal_prior

INTERCEPT_SD = 2.0
"""In units."""


@dataclass(frozen=True)
class Linear(Regression):
    """reward = intercept + weights . features + normal noise, with weights for each arm.

    A bandit that has `arm_features` shares the weights among its arms, as `SharedLinear`.
    Left open, the prior's `mean` and `unit` are the mean and sd of all arms' rewards; the
    unit is larger if the arms that have few rows vary more.
    """

    mean: float | None = None
    unit: float | None = None
    spreads: tuple[float, ...] = (1 / 16, 1 / 4, 1.0, 4.0, 16.0, 2.0**7, 2.0**11, 2.0**15, 2.0**19)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, positive=("unit",), finite=("mean",))
        spreads = np.asarray(self.spreads, np.float64)
        if spreads.ndim != 1 or not len(spreads) or not np.all((spreads > 0) & (spreads < np.inf)):
            raise ValueError(f"Linear: spreads must be positive numbers, not {self.spreads!r}")

    @property
    def settings(self) -> tuple[float, float, float]:
        """The arguments of `normal_prior` that give the mean first and the unit last."""
        return nan_if_open(self.mean), math.nan, nan_if_open(self.unit)

    def scaled_to(
        self,
        rewards: Floats,
        features: Floats | None = None,
        arms: Ints | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Without `arms`, the rewards are taken to be those of one regression."""
        model = super().scaled_to(rewards, features)
        if self.mean is not None and self.unit is not None:
            return model
        count, average, squares = moments(rewards, weights)
        share = 1.0
        if arms is not None and count and not isinstance(self, SharedLinear):
            deviations = np.asarray(rewards) - average
            weights = np.ones(len(deviations)) if weights is None else weights
            counts, sums, own = np.array(
                [np.bincount(arms, weights * deviations**power) for power in range(3)], np.float64
            )
            share = even_share(counts, sums, own, 0.0, squares / count)
        mean, _, unit = normal_prior(*self.settings, count, average, squares, share)
        return replace(model, mean=mean, unit=unit)

    def __call__(self, reward: Any, features: Any) -> None:
        self._regress(reward, self.design(features))

    def _regress(self, reward: Any, design: Any) -> None:
        import pyro
        import pyro.distributions as dist
        import torch

        mean, _, unit = normal_prior(*self.settings, 0.0, 0.0, 0.0)
        spreads = torch.tensor(self.spreads, dtype=design.dtype)
        which = pyro.sample("spread_index", dist.Categorical(torch.ones_like(spreads)))
        spread = (spreads * (which[..., None] == torch.arange(len(spreads)))).sum(-1)
        # The signal and the noise together vary by about one unit, whatever their ratio.
        total = torch.sqrt(1.0 + spread**2)
        noise = sample_noise(unit / total)
        intercept = pyro.sample("intercept", dist.Normal(mean, INTERCEPT_SD * total * noise))
        weight_sd = (spread * noise)[..., None] * torch.ones(design.shape[-1])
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
        self._regress(reward, self.shared_design(features, arm, arm_features))
