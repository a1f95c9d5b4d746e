"""Epsilon-greedy: the best posterior mean, except for a share of uniform choices.

A constant share has linear regret; one that falls as 1/t has logarithmic regret if it starts to
fall late enough (Auer, Cesa-Bianchi and Fischer 2002).
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import final

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.pooled import check_settings
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.selection import best_by_lot
from bayesbandit.policies.situation import Situation


@final
@dataclass(frozen=True)
class EpsilonGreedy(Policy):
    """`epsilon` is a number, or a function of the step t = 1, 2, ...

    With `decay_after`, it is multiplied by min(1, decay_after / t).
    """

    epsilon: float | Callable[[float], float] = 0.1
    decay_after: float | None = None

    def __post_init__(self) -> None:
        check_settings(self, positive=("decay_after",))
        if not callable(self.epsilon):
            object.__setattr__(self, "epsilon", _checked(self.epsilon))

    def scores(self, situation: Situation) -> Floats:
        explores = situation.rng.random((situation.runs, 1)) < self._epsilon_at(situation.step)
        # Equal scores leave the choice to chance.
        return np.where(explores, 0.0, situation.means())

    def choose(self, situation: Situation) -> int:
        epsilon = self.epsilon
        if self.decay_after is not None or type(epsilon) is not float:
            epsilon = self._epsilon_at(situation.step)
        means = situation.posterior.mean_values(situation.features)
        # A raw word costs half of `rng.random()`. Its low half is random in every generator.
        lot = (situation.rng.bit_generator.random_raw() & 0xFFFFFFFF) * 2.0**-32
        arm = _choose(means, situation.available, epsilon, lot)
        return arm if arm >= 0 else super().choose(situation)

    def scenarios(self, situation: Situation, count: int) -> tuple[Floats, Floats]:
        epsilon, means = self._epsilon_at(situation.step), situation.means()
        return np.vstack([means, np.zeros_like(means)]), np.array([1.0 - epsilon, epsilon])

    def _epsilon_at(self, step: float) -> float:
        epsilon = _checked(self.epsilon(step)) if callable(self.epsilon) else self.epsilon
        return epsilon * min(1.0, (self.decay_after or step) / step)


@kernel
def _choose(means: Floats, available: Bools | None, epsilon: float, lot: float) -> int:
    """One uniform `lot` says whether to explore, and what is left of it breaks ties."""
    if lot < epsilon:
        return best_by_lot(np.zeros(len(means)), available, lot / epsilon)
    return best_by_lot(means, available, (lot - epsilon) / (1.0 - epsilon))


def _checked(epsilon: object) -> float:
    if not isinstance(epsilon, Real) or not 0.0 <= float(epsilon) <= 1.0:
        raise ValueError(f"epsilon must be a number from 0 to 1, not {epsilon!r}")
    return float(epsilon)
