"""A policy as a graph that needs no belief: act as the node says, and follow the observation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.partition import Partition
from bayesbandit.solvers.sampled.wandering import wander


@dataclass(frozen=True, eq=False, repr=False)
class PolicyGraph:
    """An episode starts at node 0. Node n takes the action numbered `actions[n]`, and after an
    observation in that action's bin z goes on to `edges[n, z]`."""

    programs: POMDP
    actions: Ints
    edges: Ints
    bins: tuple[Partition, ...]

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"PolicyGraph({len(self)} nodes)"

    def action(self, node: int) -> Any:
        return self.programs.actions[self.actions[node]]

    def next(self, node: int, observation: Any) -> int:
        """The node after this one's action was taken and `observation` seen."""
        action, programs = self.actions[node], simulator(self.programs)
        layout = programs.observations[action].output
        if not layout.fields:  # a loaded graph's programs have not run yet
            rng = np.random.default_rng(0)
            programs.step_live(wander(programs, 10_000, rng), action, rng)
        return int(self.follow(np.array([node]), action, layout.row(observation)[None])[0])

    def follow(self, nodes: Ints, action: int, observations: Floats) -> Ints:
        """Where nodes that all take `action` lead."""
        return self.edges[nodes, self.bins[action](observations)]
