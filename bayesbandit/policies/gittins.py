"""The Gittins policy (1979), which is optimal for independent arms and discounted rewards."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.gittins.accuracy import DECISION_TOLERANCE, check_discount
from bayesbandit.gittins.conjugate.bernoulli import bernoulli_indices
from bayesbandit.gittins.conjugate.interpolation import normal_scores, poisson_scores
from bayesbandit.gittins.index import check_separable
from bayesbandit.inference.closed_forms.beta import BetaPosterior
from bayesbandit.inference.closed_forms.gamma import GammaPosterior
from bayesbandit.inference.closed_forms.normal import NormalPosterior
from bayesbandit.inference.posterior import Posterior
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation

_MOST_REMEMBERED = 2**19


@dataclass(frozen=True)
class Gittins(Policy):
    """Plays the highest index. A reward t steps ahead counts `discount` to the power t."""

    discount: float = 0.99
    deterministic = True

    def __post_init__(self) -> None:
        check_discount(self.discount)
        object.__setattr__(self, "discount", float(self.discount))

    def check(self, posterior: Posterior) -> None:
        check_separable(posterior)

    def scores(self, situation: Situation) -> Floats:
        posterior = situation.posterior
        if isinstance(posterior, BetaPosterior):
            indices = self._bernoulli_scores(*posterior.parameters(), situation.cache)
        elif isinstance(posterior, GammaPosterior):
            indices = poisson_scores(posterior.parameters(), self.discount)
        elif isinstance(posterior, NormalPosterior):
            indices = normal_scores(posterior.parameters(), self.discount)
        else:
            from bayesbandit.gittins.particles.programs import program_scores

            indices = program_scores(posterior, situation.counts[0], self.discount, situation.cache)
        return indices.reshape(-1, situation.n_arms)

    def _bernoulli_scores(self, alpha: Floats, beta: Floats, cache: dict[str, Any]) -> Floats:
        key = f"gittins {self.discount}"
        if key not in cache:
            cache[key] = np.full((3, len(alpha)), np.nan)
        table = cache[key]
        changed = np.flatnonzero((table[0] != alpha) | (table[1] != beta))
        alpha, beta = alpha[changed], beta[changed]
        table[:, changed] = alpha, beta, _look_up((alpha + 1j * beta).tolist(), self.discount)
        return table[2].copy()


def _look_up(states: list[complex], discount: float) -> list[float]:
    """Indices of Beta(real, imaginary). One is the same whichever others it is computed with."""
    known = _remembered(discount)
    if new := list({state for state in states if state not in known}):
        both = np.array(new)
        found = bernoulli_indices(
            both.real, both.imag, discount, None, share=DECISION_TOLERANCE
        ).value
        known.update(zip(new, found.tolist(), strict=True))
        if len(known) > _MOST_REMEMBERED:
            _remembered.cache_clear()  # not `known.clear()`: another thread may be reading it
    return [known[state] for state in states]


@functools.lru_cache(maxsize=8)
def _remembered(discount: float) -> dict[complex, float]:
    return {}
