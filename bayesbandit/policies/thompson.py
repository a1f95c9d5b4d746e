"""Thompson sampling (1933): play each arm with its posterior chance of being the best."""

from dataclasses import dataclass

from bayesbandit.models.arrays import Floats
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation


@dataclass(frozen=True)
class Thompson(Policy):
    """Plays the best arm of one posterior draw."""

    def scores(self, situation: Situation) -> Floats:
        return situation.draw()
