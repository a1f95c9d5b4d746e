"""Backups of the upper bound, through the weights that edges have cached."""

from bayesbandit.inference.native.kernels import inner
from bayesbandit.solvers.storage.graph import best_of, cost, expand, successor
from bayesbandit.solvers.storage.pages import LANES
from bayesbandit.solvers.storage.state import EXACT, Worker
from bayesbandit.solvers.upper.interpolation import edge_upper, fit

# An edge is fitted again when its traffic times the relative growth of its block passes this.
_STALENESS = 0.25


@inner
def choice_upper(worker: Worker, node: int, action: int) -> float:
    """The bound on a choice whose edges are fitted."""
    graph, q = worker.graph, worker.by_action[0]
    choice, total, work = graph.choices[node, action], 0.0, 0
    for edge in graph.edges[choice.first : choice.first + choice.size]:
        total += q[edge_upper(graph, edge, q)]
        work += edge.size + 4
    worker.work[0] += work * (4 + len(q))
    return choice.reward + worker.dynamics.discount * total


@inner
def store(worker: Worker, node: int, action: int, value: float) -> None:
    """Set a bound, and every copy of it."""
    graph, row, record = worker.graph, worker.dynamics.n_states + node, worker.graph.nodes[node]
    graph.q[row, action] = value
    graph.upper[row] = graph.q[row, best_of(graph.q[row])]
    if record.corner >= 0:
        graph.q[record.corner, action], graph.upper[record.corner] = value, graph.upper[row]
    if record.costs >= 0:
        line, lane = record.costs // LANES, record.costs % LANES
        for a in range(worker.dynamics.n_actions):
            graph.pages.lines[line + a, lane] = cost(worker, row, a) - graph.centre


@inner
def tighten(worker: Worker, node: int, action: int) -> float:
    """Back up a choice whose edges are fitted. Returns how far its bound fell."""
    value = choice_upper(worker, node, action)
    fall = worker.graph.q[worker.dynamics.n_states + node, action] - value
    if fall > 0:
        store(worker, node, action, value)
    return fall


@inner
def refresh(worker: Worker, node: int, action: int, traffic: float) -> None:
    """Back up a choice, first fitting the edges that are new or stale."""
    graph = worker.graph
    for edge in expand(worker, node, action):
        if edge.fitted != EXACT:
            edge.traffic += traffic * edge.mass
            news = graph.pages.counts[edge.block] - edge.fitted + 1
            if edge.rest < 0 or edge.traffic * news > _STALENESS * (edge.fitted + 1):
                positions, probs, _ = successor(worker, node, action, edge.branch)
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
