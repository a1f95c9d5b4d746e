"""The tiger problem (Kaelbling, Littman and Cassandra 1998)."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesbandit.models.pomdp import POMDP

DOORS = ("left", "right")


class Tiger(POMDP):
    """A tiger is behind the left door (state 0) or the right one (state 1).

    "listen" costs 1 and reports the side with chance `accuracy`. Opening a door, "left" or
    "right", costs 100 if the tiger is there and pays 10 if not; then the tiger is placed anew.
    With `noise_sd`, listening gives a real number instead: Normal around -1 (left) or 1 (right).
    """

    def __init__(
        self, accuracy: Any = 0.85, discount: float = 0.95, *, noise_sd: Any = None
    ) -> None:
        def initial() -> Tensor:
            return pyro.sample("tiger", dist.Categorical(torch.ones(2)))

        def transition(state: Tensor, action: str) -> Tensor:
            return state if action == "listen" else initial()

        def observation(state: Tensor, action: str) -> Tensor:
            side = (2.0 * state - 1.0) * (action == "listen")
            if noise_sd is not None:
                return pyro.sample("reading", dist.Normal(side, noise_sd))
            return pyro.sample("heard", dist.Bernoulli(0.5 + side * (accuracy - 0.5)))

        def reward(state: Tensor, action: str) -> Tensor | float:
            if action == "listen":
                return -1.0
            return torch.where(state == DOORS.index(action), -100.0, 10.0)

        actions = ["listen", *DOORS]
        super().__init__(
            initial, transition, observation, reward, actions=actions, discount=discount
        )
