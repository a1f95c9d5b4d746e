"""Many episodes at once of a sampled solution's policy, on the programs themselves."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.acting.rollout import Turn
from bayesbandit.inference.pomdp.errors import ImpossibleObservation
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.graphs.policy_graph import PolicyGraph

if TYPE_CHECKING:
    from bayesbandit.solvers.sampled.solution import SampledSolution


class GraphAgent:
    """Its memory is a node for each episode."""

    def __init__(self, graph: PolicyGraph) -> None:
        self.graph, self.observe = graph, graph.follow

    def start(self, count: int) -> Ints:
        return np.zeros(count, np.int64)

    def choose(self, nodes: Ints, step: int) -> Ints:
        return self.graph.actions[nodes]


class FilteringAgent:
    """Its memory is an exact belief for each episode, up to a factor."""

    def __init__(self, solution: "SampledSolution") -> None:
        self.solution, self.programs = solution, simulator(solution.programs)
        self.table: Any = solution.model

    def start(self, count: int) -> Floats:
        return np.tile(self.table.initial * ~self.table.terminal, (count, 1))

    def choose(self, beliefs: Floats, step: int) -> Ints:
        vectors = self.solution.vectors(step)
        alphas = vectors.dense() if self.solution.horizon else self.solution.alphas
        return vectors.actions[(beliefs @ alphas.T).argmax(axis=1)]

    def observe(self, beliefs: Floats, action: int, observations: Floats) -> Floats:
        ahead = (beliefs @ self.table.transitions[action]) * ~self.table.terminal
        states = np.flatnonzero(ahead.any(axis=0))
        rows = self.table.states.rows[states]
        with np.errstate(divide="ignore"):
            scores = np.log(ahead[:, states])
        scores += self.programs.likelihood_matrix(observations, rows, action)
        peaks = scores.max(axis=1, keepdims=True)
        if np.isinf(peaks).any():
            raise ImpossibleObservation(
                f"after action {self.table.actions[action]!r}, the world gave an observation that "
                "the policy's own model rules out"
            )
        ahead[:, states] = np.exp(scores - peaks)
        return ahead


class SampledRollout:
    def __init__(self, agent: GraphAgent | FilteringAgent, solved: POMDP, world: Any) -> None:
        self.agent: Any = agent
        self.world = solved if world is None else world
        if not isinstance(self.world, POMDP) or self.world.actions != solved.actions:
            raise ValueError(f"this policy runs on programs with the actions {solved.actions}")
        self.simulator = simulator(self.world)
        self.numbers_per_episode = self.simulator.layout.width + agent.start(1).size
        self.visited: list[Floats] | None = None
        """Set it to a list to collect the states of each step."""

    def turns(
        self, count: int, steps: int, rng: np.random.Generator, idle: Any = None
    ) -> Iterator[Turn]:
        states = self.simulator.initial(count, rng)
        episodes = np.flatnonzero(~self.simulator.is_terminal(states))
        states, memory = states[episodes], self.agent.start(len(episodes))
        for step in range(steps):
            if not len(episodes):
                return
            if self.visited is not None:
                self.visited.append(states.copy())
            choices, going = self.agent.choose(memory, step), np.empty(len(states), np.bool_)
            for action in np.flatnonzero(np.bincount(choices)).tolist():
                which = np.flatnonzero(choices == action)
                moved = self.simulator.step_live(states[which], action, rng)
                yield Turn(
                    step, episodes[which], action, moved.observations, moved.rewards, moved.done
                )
                states[which], going[which] = moved.states, ~moved.done
                if len(on := which[~moved.done]):
                    memory[on] = self.agent.observe(
                        memory[on], action, moved.observations[~moved.done]
                    )
            if not going.all():
                states, memory, episodes = states[going], memory[going], episodes[going]
