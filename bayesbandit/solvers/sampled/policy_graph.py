"""A policy as a graph that needs no belief: act as the node says, and follow the observation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.partition import Partition
from bayesbandit.solvers.sampled.state_cells import wander
from bayesbandit.solvers.solution import Solution

_WALKERS = 600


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


def policy_graph(
    programs: POMDP, solution: Solution, bins: tuple[Partition, ...], rng: np.random.Generator
) -> PolicyGraph:
    """A node for each alpha vector that the policy uses, standing for its mean belief there."""
    table = solution.model
    used, beliefs = _mean_beliefs(solution, rng)
    alphas, actions = solution.alphas[used], solution.vectors().actions[used]
    edges = np.zeros((len(used), table.n_observations), np.int64)
    for action in np.unique(actions):
        nodes = np.flatnonzero(actions == action)
        # The dash of every state sends an observation that was not expected somewhere sensible.
        ahead = (beliefs[nodes] + 1e-9) @ table.transitions[action]
        for z, chances in enumerate(table.emissions[action].toarray().T):
            edges[nodes, z] = ((ahead * chances) @ alphas.T).argmax(axis=1)
    return PolicyGraph(programs, actions, edges, bins)


def _mean_beliefs(solution: Solution, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The vectors that win along simulated episodes, the start's first, and where they win."""
    table, vectors = solution.model, solution.vectors()
    going = ~table.terminal
    beliefs = np.tile(table.initial * going / (table.initial @ going), (_WALKERS, 1))
    weights, sums = np.ones(_WALKERS), np.zeros((len(vectors), table.n_states))
    alphas, first = solution.alphas.T.astype(np.float32), None
    sensors = [matrix.toarray() for matrix in table.emissions]
    for _ in range(int(np.clip(4 / (1 - table.discount), 4, 200))):
        winners = (beliefs.astype(np.float32) @ alphas).argmax(axis=1)
        first = winners[0] if first is None else first
        visits = weights, (winners, np.arange(len(winners)))
        sums += sparse.csr_array(visits, (len(vectors), len(winners))) @ beliefs
        for action in np.unique(vectors.actions[winners]):
            which = vectors.actions[winners] == action
            ahead = (beliefs[which] @ table.transitions[action]) * going
            cumulative = np.cumsum(ahead @ sensors[action], axis=1)
            seen = (cumulative < rng.random((len(ahead), 1)) * cumulative[:, -1:]).sum(axis=1)
            beliefs[which] = ahead * sensors[action].T[seen]
            weights[which] *= table.discount * cumulative[:, -1]
        alive = weights > 1e-4
        if not alive.any():
            break
        beliefs, weights = (
            beliefs[alive] / beliefs[alive].sum(axis=1, keepdims=True),
            weights[alive],
        )
        beliefs[beliefs < 1e-20] = 0.0  # denormal numbers would slow the product
    used = np.flatnonzero(sums.any(axis=1))
    used = used[np.argsort(used != first, kind="stable")]
    return used, sums[used] / sums[used].sum(axis=1, keepdims=True)
