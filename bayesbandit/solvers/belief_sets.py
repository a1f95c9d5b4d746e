"""How PBVI and Perseus collect beliefs. Neither keeps a duplicate."""

import numpy as np

from bayesbandit.solvers.backup import node_lower
from bayesbandit.solvers.graph import add_node, expand, publish, successor, uniform
from bayesbandit.solvers.native.lanes import overlap_rows
from bayesbandit.solvers.native.structs import entry, inner
from bayesbandit.solvers.state import Worker

_DISTINCT = 2e-6  # in total variation
_EXPLORATION = 0.2


@entry
def add_farthest(worker: Worker, first: int, last: int, work: int) -> int:
    """From each node, simulate every action and keep the belief farthest from the set.

    Returns the node that it got to.
    """
    end = worker.work[0] + work
    for node in range(first, last):
        if worker.pools.full[0] or worker.work[0] >= end:
            return node
        best_action, best_edge, farthest = -1, -1, _DISTINCT
        for action in range(worker.dynamics.n_actions):
            edge = _draw_edge(worker, node, action)
            distance = _nearest(worker, node, action, edge)[1]
            if distance > farthest:
                best_action, best_edge, farthest = action, edge, distance
        if best_action >= 0:
            _add_successor(worker, node, best_action, best_edge)
    return last


@entry
def add_simulated(worker: Worker, n_starts: int, first: int, last: int, work: int) -> int:
    """Keep the beliefs of simulated steps first:last, which mostly follow the present policy.

    Returns the step that it got to.
    """
    end, node = worker.work[0] + work, -1
    for step in range(first, last):
        if worker.pools.full[0] or worker.work[0] >= end:
            return step
        if node < 0 or uniform(worker) > worker.dynamics.discount:
            node = int(uniform(worker) * n_starts)
        node_lower(worker, node)
        action = np.int64(worker.vectors.records[worker.graph.nodes[node].vector].action)
        if uniform(worker) < worker.tune[19]:
            action = int(uniform(worker) * worker.dynamics.n_actions)
        edge = _draw_edge(worker, node, action)
        known, distance = _nearest(worker, node, action, edge)
        node = _add_successor(worker, node, action, edge) if distance > _DISTINCT else known
    return last


@inner
def _draw_edge(worker: Worker, node: int, action: int) -> int:
    edges, rest = expand(worker, node, action), uniform(worker)
    k = 0
    while k < len(edges) - 1 and rest >= edges[k].mass:
        rest -= edges[k].mass
        k += 1
    return worker.graph.choices[node, action].first + k


@inner
def _nearest(worker: Worker, node: int, action: int, k: int) -> tuple[int, float]:
    """The node nearest to edge k's belief, and how far it is."""
    edge, pages, overlaps = worker.graph.edges[k], worker.graph.pages, worker.lanes[0]
    positions, probs, _ = successor(worker, node, action, np.int64(edge.branch))
    belief, total = worker.singles[: len(probs)], 0.0
    for i in range(len(probs)):
        belief[i] = probs[i] / edge.mass
        total += belief[i]
    page, nearest, most = pages.newest[edge.block], -1, 0.0
    while page >= 0:
        overlap_rows(pages.lines[pages.pages[page].line :], positions, belief, overlaps)
        for lane in range(pages.pages[page].size):
            if overlaps[lane] > most:
                nearest, most = np.int64(pages.owners[page, lane]), overlaps[lane]
        worker.work[0] += 2 * len(probs) + 30
        page = pages.pages[page].older
    return nearest, total - most


@inner
def _add_successor(worker: Worker, node: int, action: int, k: int) -> int:
    edge = worker.graph.edges[k]
    positions, probs, _ = successor(worker, node, action, np.int64(edge.branch))
    child = add_node(worker, np.int64(edge.block), positions, probs, 0.0)
    publish(worker, child)
    return child
