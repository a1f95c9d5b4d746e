"""The Gittins policy (1979), which is optimal for independent arms and discounted rewards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bayesbandit.gittins.accuracy import check_discount
from bayesbandit.gittins.conditions import as_future, check_has_indices
from bayesbandit.gittins.conjugate import interpolation
from bayesbandit.inference.closed_forms.beta import BetaPosterior
from bayesbandit.inference.closed_forms.gamma import GammaPosterior
from bayesbandit.inference.closed_forms.normal import NormalPosterior
from bayesbandit.inference.posterior import Posterior
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation


@dataclass(frozen=True)
class Gittins(Policy):
    """Plays the highest index. A reward t steps ahead counts `discount` to the power t.

    `future` gives the model's columns in the pulls to come, as for `gittins_index`.
    """

    discount: float = 0.99
    future: Mapping[str, float] | None = field(default=None, hash=False)
    deterministic = True

    def __post_init__(self) -> None:
        check_discount(self.discount)
        object.__setattr__(self, "discount", float(self.discount))
        object.__setattr__(self, "future", as_future(self.future) or None)

    def check(self, posterior: Posterior) -> None:
        check_has_indices(posterior, self.future or {})

    def scores(self, situation: Situation) -> Floats:
        posterior: Any = situation.posterior
        if isinstance(posterior, BetaPosterior):
            indices = interpolation.bernoulli_scores(*posterior.parameters(), self.discount)
        elif isinstance(posterior, GammaPosterior):
            shape, rate = posterior.parameters()
            indices = interpolation.poisson_scores(shape, rate, self.discount)
        elif isinstance(posterior, NormalPosterior):
            indices = interpolation.normal_scores(posterior.parameters(), self.discount)
        else:
            from bayesbandit.gittins.particles.programs import program_scores

            tries, future = situation.counts[0], self.future or {}
            indices = program_scores(posterior, tries, self.discount, future, situation.cache)
        return indices.reshape(-1, situation.n_arms)
