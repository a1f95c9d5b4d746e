"""Success rates that depend on features."""

from dataclasses import dataclass
from typing import Any

from bayesbandit.models.design import Regression
from bayesbandit.models.pooled import check_settings


@dataclass(frozen=True)
class Logistic(Regression):
    """log odds = intercept + weights . features, with weights for each arm.

    Rewards are 0 or 1, or successes out of the column `trials`. The value is the rate. A bandit
    that has `arm_features` shares the weights among its arms, as `SharedLogistic`.
    """

    intercept_sd: float = 3.0
    weight_sd: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, positive=("intercept_sd", "weight_sd"))

    def __call__(self, reward: Any, features: Any, trials: Any = 1.0) -> None:
        self._regress(reward, self.design(features), trials)

    def _regress(self, reward: Any, design: Any, trials: Any) -> None:
        import pyro
        import pyro.distributions as dist

        intercept = pyro.sample("intercept", dist.Normal(0.0, float(self.intercept_sd)))
        prior = dist.Normal(0.0, float(self.weight_sd)).expand(design.shape[-1:]).to_event(1)
        logits = intercept + (design * pyro.sample("weights", prior)).sum(-1)
        pyro.deterministic("value", logits.sigmoid())
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Binomial(trials, logits=logits), obs=reward)


@dataclass(frozen=True)
class SharedLogistic(Logistic):
    """One regression for all arms, on the features, the arm's features and their products."""

    def __call__(  # type: ignore[override]
        self, reward: Any, features: Any, arm: Any, arm_features: Any, trials: Any = 1.0
    ) -> None:
        self._regress(reward, self.shared_design(features, arm, arm_features), trials)
