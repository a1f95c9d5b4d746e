"""The policy graph of a small, dense stand-in: a node for each alpha vector that the policy uses.

A node stands for the mean belief at which its vector wins in simulated episodes, and an edge leads
to the vector that wins after that belief's update. Cost: walkers x steps x vectors x states.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.graphs.policy_graph import PolicyGraph
from bayesbandit.solvers.sampled.partition import Partition
from bayesbandit.solvers.solution import Solution

_WALKERS, _FEWEST_STEPS = 600, 16


def vector_graph(
    programs: POMDP,
    solution: Solution,
    bins: tuple[Partition, ...],
    is_late: Callable[[], bool],
    rng: np.random.Generator,
) -> PolicyGraph:
    """Once it `is_late`, the graph makes do with the vectors that have won so far."""
    table = solution.model
    used, beliefs = _mean_beliefs(solution, is_late, rng)
    alphas, actions = solution.alphas[used], solution.vectors().actions[used]
    edges = np.zeros((len(used), table.n_observations), np.int64)
    for action in np.unique(actions):
        nodes = np.flatnonzero(actions == action)
        # The dash of every state sends an observation that was not expected somewhere sensible.
        ahead = (beliefs[nodes] + 1e-9) @ table.transitions[action]
        for z, chances in enumerate(table.emissions[action].toarray().T):
            edges[nodes, z] = ((ahead * chances) @ alphas.T).argmax(axis=1)
    return PolicyGraph(programs, actions, edges, bins)


def _mean_beliefs(
    solution: Solution, is_late: Callable[[], bool], rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The vectors that win along simulated episodes, the start's first, and where they win."""
    table, vectors = solution.model, solution.vectors()
    going = ~table.terminal
    beliefs = np.tile(table.initial * going / (table.initial @ going), (_WALKERS, 1))
    weights, sums = np.ones(_WALKERS), np.zeros((len(vectors), table.n_states))
    alphas, first = solution.alphas.T.astype(np.float32), None
    sensors = [matrix.toarray() for matrix in table.emissions]
    for step in range(int(np.clip(4 / (1 - table.discount), 4, 200))):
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
        if not alive.any() or (step >= _FEWEST_STEPS and is_late()):
            break
        beliefs, weights = (
            beliefs[alive] / beliefs[alive].sum(axis=1, keepdims=True),
            weights[alive],
        )
        beliefs[beliefs < 1e-20] = 0.0  # denormal numbers would slow the product
    used = np.flatnonzero(sums.any(axis=1))
    used = used[np.argsort(used != first, kind="stable")]
    return used, sums[used] / sums[used].sum(axis=1, keepdims=True)
