"""Thompson sampling (1933): play each arm with its posterior chance of being the best."""

from dataclasses import dataclass

from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation


@dataclass(frozen=True)
class Thompson(Policy):
    """Plays the best arm of one posterior draw."""

    def scores(self, situation: Situation) -> Floats:
        return situation.draw()

    def exact_chances(self, situation: Situation) -> Floats | None:
        posterior = situation.posterior
        is_plain = type(self).scores is Thompson.scores  # a subclass may play otherwise
        if not (is_plain and isinstance(posterior, ExactPosterior) and posterior.independent):
            return None
        marginals = posterior.marginals(situation.features, may_lag=not situation.reading)
        contest = marginals.contest(situation.available)
        return None if contest is None else contest.chances
