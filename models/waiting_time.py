"""Waiting times, some of which had not ended when they were recorded."""

from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist
import torch

from bayesbandit.models.distributions import Censored, around
from bayesbandit.models.units import ModelWithUnit


@dataclass(frozen=True)
class WaitingTime(ModelWithUnit):
    """Weibull times; the column `censored` is 1 where the wait went on past the reward.

    The value is the mean time, as for retention; with `shorter_is_better`, minus that.
    """

    shorter_is_better: bool = False

    def __call__(self, reward: Any, censored: Any = 0.0) -> None:
        log_mean = pyro.sample("log_mean", around(self.unit, 1.5))
        shape = pyro.sample("shape", dist.LogNormal(0.0, 0.75))
        pyro.deterministic("value", log_mean.exp() * (-1.0 if self.shorter_is_better else 1.0))
        scale = torch.exp(log_mean - torch.lgamma(1 + 1 / shape))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", Censored(dist.Weibull(scale, shape), censored), obs=reward)
