"""The Gittins index of one arm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.learner import Learner
from bayesbandit.gittins.accuracy import Indices, check_discount, check_tolerance
from bayesbandit.gittins.conditions import as_future, check_has_indices
from bayesbandit.gittins.conjugate.bernoulli import bernoulli_indices
from bayesbandit.gittins.conjugate.normal import normal_bonuses
from bayesbandit.gittins.conjugate.poisson import poisson_indices
from bayesbandit.gittins.markov import MarkovArm
from bayesbandit.inference.closed_forms.base import ClosedForm
from bayesbandit.inference.closed_forms.beta import BetaPosterior
from bayesbandit.inference.closed_forms.gamma import GammaPosterior
from bayesbandit.inference.values import numbers, whole


@dataclass(frozen=True)
class GittinsIndex:
    """The sure reward per step that is worth as much as the arm; the truth is within `error`.

    From particles, `error` is a 99.9% interval plus an allowance for the method's biases.
    """

    value: float
    error: float
    mean: float
    """The expected reward of the next pull. The rest of the index is the worth of learning."""
    method: str

    def __float__(self) -> float:
        return self.value


def gittins_index(
    model: Callable[..., Any] | MarkovArm,
    rewards: Any = (),
    *,
    discount: float,
    tolerance: float | None = None,
    seed: int = 0,
    state: int | None = None,
    future: Mapping[str, float] | None = None,
    **columns: Any,
) -> GittinsIndex:
    """The index of an arm under `model` that has paid `rewards`, or of a `MarkovArm` in `state`.

    `tolerance` is the error to aim for, in the rewards' units. By default that is 0.01% of what
    learning can still change under a closed form, and 0.04 posterior sd for any other program.
    The model's columns and `weight` go by keyword, as in `Bandit.observe`. `future` gives the
    columns of the pulls to come, such as {"exposure": 2}, for a model without a closed form.
    """
    check_tolerance(tolerance)
    rewards = numbers(rewards, "the reward")
    if isinstance(model, MarkovArm):
        if len(rewards) or columns or future:
            raise ValueError("a MarkovArm takes its state, as state=, and no rewards")
        return _markov_index(model, state, discount)
    if state is not None:
        raise ValueError("state is only for a MarkovArm: other models take their rewards")
    check_discount(discount)
    learner = Learner(model, 1, None, Clock.of(None), whole(seed, "seed", 0))
    posterior: Any = learner.posterior
    check_has_indices(posterior, future := as_future(future))
    if len(rewards):
        learner.add(np.zeros(len(rewards), np.int64), {"reward": rewards}, columns)
    if isinstance(posterior, ClosedForm):
        value, error = _closed_form_indices(posterior, float(discount), tolerance)
        mean = float(posterior.mean_values(None)[0])
        return GittinsIndex(float(value[0]), float(error[0]), mean, "dynamic programming")
    from bayesbandit.gittins.particles.programs import program_index

    return GittinsIndex(
        *program_index(posterior, len(rewards), float(discount), tolerance, seed, future)
    )


def _markov_index(arm: MarkovArm, state: int | None, discount: float) -> GittinsIndex:
    states = len(arm.rewards)
    if (state := whole(0 if state is None else state, "state", 0)) >= states:
        raise ValueError(f"the arm's states are 0 to {states - 1}, not {state}")
    rounding = float(8 * states * np.spacing(np.abs(arm.rewards).max()))
    value = float(arm.indices(discount)[state])
    return GittinsIndex(value, rounding, float(arm.rewards[state]), "state elimination")


def _closed_form_indices(posterior: Any, discount: float, tolerance: float | None) -> Indices:
    if isinstance(posterior, BetaPosterior):
        return bernoulli_indices(*posterior.parameters(), discount, tolerance)
    if isinstance(posterior, GammaPosterior):
        shape, rate = posterior.parameters()
        return poisson_indices(shape, rate, discount, tolerance)
    loc, strength, freedom, noise = posterior.parameters()[:, 0]
    bonus, error = normal_bonuses(strength, freedom, 1, discount, tolerance, noise)
    return Indices(loc + bonus, error + np.spacing(abs(loc)))
