"""Several POMDPs of one program as a single POMDP, in which the model is hidden too."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from bayesbandit.inference.pomdp.beliefs.base import Belief
from bayesbandit.inference.pomdp.learning.parameters import Parameters
from bayesbandit.inference.pomdp.programs.batching import Stacking
from bayesbandit.inference.pomdp.programs.simulator import bind
from bayesbandit.inference.pomdp.states import sums_by
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP

_INNER = "state."
_COMPARED = 16
"""Models that are built to see that their discounts agree."""


class Ensemble(POMDP):
    """An episode starts by drawing one of the models, which then never changes.

    A state is {"model": its number, "state": its own state}. A state that is a dict has the fields
    "state.name" instead.

    draws     The program's sites in each model, [models, ...].
    weights   The chance of each model at the start.
    """

    draws: dict[str, Floats]
    weights: Floats

    def __init__(self, parameters: Parameters, position: Floats, weights: Floats) -> None:
        draws, some = parameters.sites(position), parameters.models(position[:, :_COMPARED])
        if len({model.discount for model in some}) > 1:
            raise ValueError("the discount must be the same under all parameters")
        values = {name: torch.tensor(draws[name]) for name in parameters.names}
        chances, first = torch.tensor(weights), some[0]

        def member(number: Any) -> POMDP:
            return parameters.of({name: each[number] for name, each in values.items()})

        def call(role: str, action: Any, *states: Any) -> Any:
            given = [_inner(state) for state in states if state is not None]
            with Stacking():
                return bind(member(states[0]["model"]), role, action)(*given)

        def initial() -> Any:
            number = pyro.sample("model", dist.Categorical(chances))
            with Stacking():
                return _outer(number, member(number).initial())

        def transition(state: Any, action: Any) -> Any:
            return _outer(state["model"], call("transition", action, state))

        def observation(state: Any, action: Any) -> Any:
            return call("observation", action, state)

        def observation_of_both(state: Any, action: Any, previous_state: Any) -> Any:
            return call("observation", action, state, previous_state)

        def reward(state: Any, action: Any) -> Any:
            return call("reward", action, state)

        def reward_of_both(state: Any, action: Any, next_state: Any) -> Any:
            return call("reward", action, state, next_state)

        ends = first.terminal
        super().__init__(
            initial,
            transition,
            observation_of_both if first.further_argument("observation") else observation,
            reward_of_both if first.further_argument("reward") else reward,
            actions=first.actions,
            discount=first.discount,
            terminal=None if ends is None else lambda state: ends(_inner(state)),
        )
        vars(self).update(draws=draws, weights=weights)

    def __repr__(self) -> str:
        return f"Ensemble({len(self.weights)} models, {self.n_actions} actions)"

    def model_probs(self, belief: Belief) -> Floats:
        """The chance of each model under a belief of this POMDP."""
        states, probs = belief.weighted()
        return sums_by(model_numbers(states), probs, len(self.weights))


def model_numbers(states: Floats) -> Any:
    """From an ensemble's states, as rows."""
    return states[:, 0].astype(np.int64)


def _outer(number: Any, state: Any) -> dict[str, Any]:
    if isinstance(state, Mapping):
        return {"model": number, **{f"{_INNER}{name}": value for name, value in state.items()}}
    return {"model": number, "state": state}


def _inner(state: dict[str, Any]) -> Any:
    if "state" in state:
        return state["state"]
    return {name.removeprefix(_INNER): value for name, value in state.items() if name != "model"}
