"""Counts that vary more than a Poisson's."""

from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist

from bayesbandit.models.distributions import around
from bayesbandit.models.units import ModelWithUnit


@dataclass(frozen=True)
class NegativeBinomial(ModelWithUnit):
    """The variance is mean + mean^2 / concentration. The value is the mean."""

    def __call__(self, reward: Any) -> None:
        log_mean = pyro.sample("log_mean", around(self.unit, 2.0))
        concentration = pyro.sample("concentration", dist.LogNormal(1.0, 2.0))
        pyro.deterministic("value", log_mean.exp())
        with pyro.plate("rows", len(reward)):
            counts = dist.NegativeBinomial(concentration, logits=log_mean - concentration.log())
            pyro.sample("reward", counts, obs=reward)
