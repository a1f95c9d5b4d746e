"""Backups of the upper bound, through the weights that edges have cached."""

import numpy as np

from bayesbandit.solvers.graph import best_of, expand, successor
from bayesbandit.solvers.interpolation import edge_upper, fit
from bayesbandit.solvers.native.structs import entry, inner
from bayesbandit.solvers.state import EXACT, Worker


@inner
def tighten(worker: Worker, node: int, action: int) -> float:
    """Back up a choice whose edges are fitted. Returns how far its bound fell."""
    dynamics, graph, q = worker.dynamics, worker.graph, worker.by_action[0]
    choice, total, work = graph.choices[node, action], 0.0, 0
    for edge in graph.edges[choice.first : choice.first + choice.size]:
        total += q[edge_upper(graph, edge, q)]
        work += edge.size + 2
    worker.work[0] += work * (8 + len(q) // 4)
    row, value = dynamics.n_states + node, choice.reward + dynamics.discount * total
    fall = graph.q[row, action] - value
    if fall <= 0:
        return 0.0
    graph.q[row, action] = value
    graph.upper[row] = graph.q[row, best_of(graph.q[row])]
    state = graph.nodes[node].corner
    if state >= 0:
        graph.q[state, action], graph.upper[state] = value, graph.upper[row]
    return fall


@inner
def refresh(worker: Worker, node: int, action: int, traffic: float) -> None:
    """Back up a choice, first fitting the edges that are new or much used since they were fitted."""
    graph = worker.graph
    for edge in expand(worker, node, action):
        if edge.fitted != EXACT:
            edge.traffic += traffic * edge.mass
            news = graph.pages.counts[edge.block] - edge.fitted + 1
            if edge.rest < 0 or edge.traffic * news > worker.tune[3] * (edge.fitted + 1):
                positions, probs, _ = successor(worker, node, action, np.int64(edge.branch))
                fit(worker, edge, positions, probs)
    graph.choices[node, action].bounded = 1
    tighten(worker, node, action)


@inner
def settle(worker: Worker, node: int, traffic: float) -> int:
    """Refresh the action with the highest bound until it stays the highest, and return it."""
    q, action = worker.graph.q[worker.dynamics.n_states + node], -1
    for _ in range(len(q) + 1):
        best = best_of(q)
        if best == action:
            break
        action = best
        refresh(worker, node, action, traffic)
    return action


@entry
def sweep_upper(worker: Worker, first: int, last: int) -> float:
    """One pass of value iteration over the nodes last - 1 down to first. Returns the largest fall."""
    graph, fall = worker.graph, 0.0
    for node in range(last - 1, first - 1, -1):
        for action in range(worker.dynamics.n_actions):
            if graph.choices[node, action].bounded:
                fall = max(fall, tighten(worker, node, action))
    return fall
