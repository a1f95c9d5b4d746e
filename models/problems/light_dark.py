"""Light-Dark on a line, after Platt, Tedrake, Kaelbling and Lozano-Perez (2010)."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesbandit.models.pomdp import POMDP

State = dict[str, Tensor]
STEPS = {"left": -1.0, "right": 1.0}


class LightDark(POMDP):
    """A robot must stop within 1 of the origin, but sees where it is only near the light.

    The state is {"position", "stopped"}, and the position starts Normal(2, 3). "left" and "right"
    move by 1, with noise of `motion_sd`. "stop" ends the episode, and pays 10 on target and -10
    off it. A reading is Normal around the position, with an sd of 0.1 at `light` that grows by 1
    for each unit of distance from it.
    """

    def __init__(self, light: float = 5.0, motion_sd: float = 0.1, discount: float = 0.95) -> None:
        def initial() -> State:
            position = pyro.sample("start", dist.Normal(2.0, 3.0))
            return {"position": position, "stopped": torch.tensor(False)}

        def transition(state: State, action: str) -> State:
            if action == "stop":
                return {**state, "stopped": torch.tensor(True)}
            aim = state["position"] + STEPS[action]
            position = pyro.sample("position", dist.Normal(aim, motion_sd)) if motion_sd else aim
            return {**state, "position": position}

        def observation(state: State, action: str) -> Tensor:
            darkness = 0.1 + (state["position"] - light).abs()
            return pyro.sample("reading", dist.Normal(state["position"], darkness))

        def reward(state: State, action: str) -> Tensor | float:
            if action != "stop":
                return 0.0
            return torch.where(state["position"].abs() < 1, 10.0, -10.0)

        super().__init__(
            initial,
            transition,
            observation,
            reward,
            actions=[*STEPS, "stop"],
            discount=discount,
            terminal=lambda state: state["stopped"],
        )
