"""Revenue per visitor."""

from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist

from bayesbandit.models.distributions import Hurdle, around
from bayesbandit.models.units import ModelWithUnit


@dataclass(frozen=True)
class Revenue(ModelWithUnit):
    """Mostly zeros, otherwise log-normal; `unit` is a typical purchase. The value is the mean.

    The log-sd is bounded, since under a half-normal prior the mean revenue would be infinite.
    """

    def __call__(self, reward: Any) -> None:
        conversion = pyro.sample("conversion", dist.Beta(1.0, 1.0))
        log_median = pyro.sample("log_median", around(self.unit, 1.5))
        log_sd = pyro.sample("log_sd", dist.Uniform(0.01, 2.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample(
                "reward", Hurdle(conversion, dist.LogNormal(log_median, log_sd)), obs=reward
            )
