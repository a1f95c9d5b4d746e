"""RockSample (Smith and Simmons 2004)."""

import math
from collections.abc import Sequence

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesbandit.models.pomdp import POMDP

State = dict[str, Tensor]
Cell = tuple[int, int]
MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}

# The maps of the published instances, by (n, k).
_ROCKS = {
    (4, 4): [(3, 1), (2, 1), (1, 3), (1, 0)],
    (5, 7): [(1, 0), (2, 1), (1, 2), (2, 2), (4, 2), (0, 3), (3, 4)],
    (7, 8): [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)],
    (11, 11): [
        *[(0, 3), (0, 7), (1, 8), (2, 4), (3, 3), (3, 8)],
        *[(4, 3), (5, 8), (6, 1), (9, 3), (9, 9)],
    ],
}


class RockSample(POMDP):
    """A rover on an n x n grid with k rocks, each good or bad with equal chance.

    The state is {"x", "y", "rocks"}, and the rover starts at (0, n // 2). The actions are "north",
    "east", "south", "west", "check0" to "check<k-1>", and "sample". Sampling pays 10 for a good
    rock, which turns bad, and -10 for a bad one. Leaving to the east pays 10 and ends the episode;
    leaving elsewhere, or sampling bare ground, costs 100 and ends it too.

    A check reads 1 for good or 0 for bad, and its edge over a guess halves with every
    `half_distance`; other actions read 0. The sizes (4, 4), (5, 7), (7, 8) and (11, 11) have their
    published maps and sensors. Others have a fixed random map, unless `rocks` lists the cells.
    """

    def __init__(
        self,
        n: int = 7,
        k: int = 8,
        discount: float = 0.95,
        *,
        rocks: Sequence[Cell] | None = None,
        half_distance: float | None = None,
    ) -> None:
        if half_distance is None:
            half_distance = math.log(2) if (n, k) == (4, 4) else 20.0
        rover = _Rover(n, _rock_cells(n, k, rocks), half_distance)
        super().__init__(
            rover.initial,
            rover.transition,
            rover.observation,
            rover.reward,
            actions=[*MOVES, *rover.checks, "sample"],
            discount=discount,
            terminal=rover.is_gone,
        )


class _Rover:
    """The programs. Every episode ends in one state: x = n, y = 0 and no good rocks."""

    def __init__(self, n: int, cells: Sequence[Cell], half_distance: float) -> None:
        self.n, self.half_distance = n, half_distance
        self.rock_x, self.rock_y = torch.tensor(cells, dtype=torch.float64).T
        self.checks = {f"check{rock}": rock for rock in range(len(cells))}
        self.cells = cells

    def initial(self) -> State:
        good = pyro.sample("rocks", dist.Bernoulli(torch.full([len(self.cells)], 0.5)).to_event(1))
        return {"x": torch.tensor(0), "y": torch.tensor(self.n // 2), "rocks": good.bool()}

    def transition(self, state: State, action: str) -> State:
        x, y, rocks = state["x"], state["y"], state["rocks"]
        if action in MOVES:
            x, y = x + MOVES[action][0], y + MOVES[action][1]
            moved = x if MOVES[action][0] else y
            stays = (moved >= 0) & (moved < self.n)
        elif action == "sample":
            here = self._here(state)
            rocks, stays = rocks & ~here, here.any()
        else:
            return state
        return {"x": x.where(stays, self.n), "y": y * stays, "rocks": rocks & stays}

    def observation(self, state: State, action: str) -> Tensor | int:
        if action not in self.checks:
            return 0
        rock = self.checks[action]
        x, y = map(float, self.cells[rock])
        edge = 0.5 * torch.exp2(torch.hypot(state["x"] - x, state["y"] - y) / -self.half_distance)
        return pyro.sample("good", dist.Bernoulli(0.5 + edge.where(state["rocks"][rock], -edge)))

    def reward(self, state: State, action: str, next_state: State) -> Tensor:
        gone = self.is_gone(next_state)
        if action != "sample":
            return gone * (10.0 if action == "east" else -100.0)
        good = (state["rocks"] & self._here(state)).any()
        return torch.where(gone, -100.0, torch.where(good, 10.0, -10.0))

    def is_gone(self, state: State) -> Tensor:
        return state["x"] == self.n

    def _here(self, state: State) -> Tensor:
        return (self.rock_x == state["x"]) & (self.rock_y == state["y"])


def _rock_cells(n: int, k: int, rocks: Sequence[Cell] | None) -> Sequence[Cell]:
    if not (isinstance(n, int) and isinstance(k, int) and n >= 1 and 1 <= k <= n * n):
        raise ValueError(f"RockSample needs whole numbers with 1 <= k <= n * n, not n={n}, k={k}")
    if rocks is None:
        scattered = np.random.default_rng([n, k]).choice(n * n, k, replace=False)
        return _ROCKS.get((n, k)) or [divmod(cell, n) for cell in scattered.tolist()]
    cells = [(x, y) for x, y in rocks]
    on_grid = {(x, y) for x, y in cells if x in range(n) and y in range(n)}
    if not len(cells) == len(on_grid) == k:
        raise ValueError(f"rocks must list {k} different cells (x, y) of the {n} x {n} grid")
    return cells
