"""Click rates that learn from each other."""

from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist

from bayesbandit.models.pooled import check_settings
from bayesbandit.models.reward_model import RewardModel


@dataclass(frozen=True)
class HierarchicalClicks(RewardModel):
    """The arms' log odds scatter around a common `base`, by a `spread` that is learnt too.

    Rewards are 0 or 1, or successes out of the column `trials`. The value is the rate.
    """

    base_mean: float = 0.0
    base_sd: float = 3.0
    spread_scale: float = 1.0

    def __post_init__(self) -> None:
        check_settings(self, positive=("base_sd", "spread_scale"), finite=("base_mean",))

    def __call__(self, arm: Any, n_arms: int, reward: Any, trials: Any = 1.0) -> None:
        base = pyro.sample("base", dist.Normal(float(self.base_mean), float(self.base_sd)))
        spread = pyro.sample("spread", dist.HalfNormal(float(self.spread_scale)))
        with pyro.plate("arms", n_arms):
            lift = pyro.sample("lift", dist.Normal(0.0, 1.0))
        logits = base + spread * lift[arm]
        pyro.deterministic("value", logits.sigmoid())
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Binomial(trials, logits=logits), obs=reward)
