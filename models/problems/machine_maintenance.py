"""Maintenance of a machine whose wear is hidden, after Smallwood and Sondik (1973)."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesbandit.models.pomdp import POMDP


class MachineMaintenance(POMDP):
    """The state is the number of broken parts, 0 at first.

    In each step of production a sound part breaks with chance `failure_rate`. A product is good,
    and pays 1, with a chance that each broken part halves.

    "run"       Make a product. The observation is 0.
    "examine"   Make a product and check it, at a cost of 0.25. The observation is 1 if it is bad.
    "repair"    Stop to open the machine, at a cost of 0.5, and 1 for each broken part.
    "replace"   Stop to fit new parts throughout, at a cost of 1 each.
    """

    def __init__(self, parts: int = 2, failure_rate: Any = 0.1, discount: float = 0.95) -> None:
        if not isinstance(parts, int) or parts < 1:
            raise ValueError(f"parts must be a whole number, 1 or more, not {parts!r}")

        def initial() -> Tensor:
            return torch.tensor(0.0)

        def transition(state: Tensor, action: str) -> Tensor:
            if action in ("repair", "replace"):
                return initial()
            return state + pyro.sample("failures", dist.Binomial(parts - state, failure_rate))

        def observation(state: Tensor, action: str) -> Tensor | int:
            return pyro.sample("bad", dist.Bernoulli(1 - 0.5**state)) if action == "examine" else 0

        def reward(state: Tensor, action: str, next_state: Tensor) -> Tensor | float:
            if action == "repair":
                return -0.5 - state
            if action == "replace":
                return -float(parts)
            return 0.5**next_state - 0.25 * (action == "examine")

        actions = ["run", "examine", "repair", "replace"]
        super().__init__(
            initial, transition, observation, reward, actions=actions, discount=discount
        )
