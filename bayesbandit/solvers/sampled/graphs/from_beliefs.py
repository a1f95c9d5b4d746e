"""The policy graph of a large, sparse stand-in: follow the policy's beliefs, and merge them.

A likely belief has a node of its own, so the graph does there what the alpha vectors do. Unlikely
ones share a node with the others that the same vector wins. Cost: a belief update per edge.
"""

import numpy as np
from scipy import sparse

from bayesbandit.inference.pomdp.states import RowIndex, sums_by
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tables import entry_rows
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.sampled.graphs.policy_graph import PolicyGraph
from bayesbandit.solvers.sampled.partition import Partition
from bayesbandit.solvers.solution import Solution


def belief_graph(
    programs: POMDP,
    solution: Solution,
    bins: tuple[Partition, ...],
    size: int,
    rng: np.random.Generator,
) -> PolicyGraph:
    """The beliefs with a node of their own have at most `size` edges between them."""
    table, vectors = solution.model, solution.vectors()
    least = table.n_observations / (size * (1 - table.discount))
    nodes, marks = RowIndex(2), rng.random(table.n_states)
    joint = sparse.csr_array(table.initial[None] * ~table.terminal)
    weights: Floats = np.ones(1)
    slots, links = np.zeros(1, np.int64), []
    while joint.shape[0]:
        chances = joint.sum(axis=1)
        joint.data /= chances[entry_rows(joint)]
        weights, known = weights * chances, nodes.count
        own = np.where(weights > least, (joint @ marks).round(9), -1.0)
        found = nodes.add(np.column_stack([vectors.best_rows(joint)[0], own]))
        links.append((slots, found))
        by_weight = np.argsort(-weights, kind="stable")
        numbers, heaviest = np.unique(found[by_weight], return_index=True)
        fresh = numbers[numbers >= known]
        actions = vectors.actions[nodes.rows[fresh, 0].astype(np.int64)]
        joint, parents, seen = _successors(
            table, joint[by_weight[heaviest[numbers >= known]]], actions
        )
        weights = table.discount * sums_by(found, weights)[fresh[parents]]
        slots = fresh[parents] * table.n_observations + seen
    # After an observation that the table rules out, the node tries again.
    edges = np.arange(nodes.count).repeat(table.n_observations)
    for slots, found in links[1:]:
        edges[slots] = found
    actions = vectors.actions[nodes.rows[:, 0].astype(np.int64)]
    return PolicyGraph(programs, actions, edges.reshape(nodes.count, -1), bins)


def _successors(
    table: TabularPOMDP, beliefs: sparse.csr_array, actions: Ints
) -> tuple[sparse.csr_array, Ints, Ints]:
    """P(next state, going on, observation) as rows, with each row's belief and observation."""
    parts: list[tuple[Ints, Ints, Floats]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for action in np.unique(actions):
        which = np.flatnonzero(actions == action)
        ahead = beliefs[which] @ table.transitions[action]
        seen = table.emissions[action][ahead.indices]
        entries = entry_rows(seen)
        states, chances = ahead.indices[entries], ahead.data[entries] * seen.data
        codes = which[entry_rows(ahead)[entries]] * table.n_observations + seen.indices
        kept = ~table.terminal[states] & (chances > 1e-100)
        parts.append((codes[kept], states[kept], chances[kept]))
    codes, states, chances = map(np.concatenate, zip(*parts, strict=True))
    present = np.bincount(codes) > 0
    rows = (np.cumsum(present) - 1)[codes]
    joint = sparse.csr_array((chances, (rows, states)), (present.sum(), table.n_states))
    return joint, *np.divmod(np.flatnonzero(present), table.n_observations)
