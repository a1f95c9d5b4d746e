"""Bayes-UCB (Kaufmann, Cappé and Garivier 2012): the highest upper quantile of the posterior."""

from dataclasses import dataclass
from numbers import Real

from bayesbandit.models.arrays import Floats
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation


@dataclass(frozen=True)
class BayesUCB(Policy):
    """Without a fixed `level`, decision t compares the quantiles at 1 - 1 / (t + 1)."""

    level: float | None = None
    deterministic = True

    def __post_init__(self) -> None:
        if not (self.level is None or (isinstance(self.level, Real) and 0 < self.level < 1)):
            raise ValueError(f"BayesUCB: level must lie between 0 and 1, not {self.level!r}")

    def scores(self, situation: Situation) -> Floats:
        return situation.quantiles(self.level or 1 - 1 / (situation.step + 1))
