"""How PBVI and Perseus collect beliefs. Neither keeps a duplicate."""

from bayesbandit.inference.native.kernels import entry, inner
from bayesbandit.solvers.lower.backup import node_lower
from bayesbandit.solvers.storage.graph import add_node, best_of, expand, publish, successor, uniform
from bayesbandit.solvers.storage.pages import overlap_rows
from bayesbandit.solvers.storage.state import Worker

_DISTINCT = 2e-6  # in total variation
_EXPLORING = 0.4  # the share of episodes
_STRAYING = 0.2  # the chance of leaving the policy at a step of the others
_REPEATING = 0.7


@entry
def add_farthest(worker: Worker, every: bool, first: int, last: int, work: int) -> int:
    """From each node, keep the successor farthest from the set. Returns the node that it got to.

    Tries one drawn signal after each action, or `every` signal.
    """
    end = worker.work[0] + work
    for node in range(first, last):
        if worker.pools.pause[0] or worker.work[0] >= end:
            return node
        if worker.graph.nodes[node].corner >= 0:
            continue
        best_action, best_edge, farthest = -1, -1, _DISTINCT
        for action in range(worker.dynamics.n_actions):
            drawn, choice = _draw_edge(worker, node, action), worker.graph.choices[node, action]
            start = choice.first if every else drawn
            for edge in range(start, start + (choice.size if every else 1)):
                distance = _nearest(worker, node, action, edge)[1]
                if distance > farthest:
                    best_action, best_edge, farthest = action, edge, distance
        if best_action >= 0:
            _add_successor(worker, node, best_action, best_edge)
    return last


@entry
def add_simulated(worker: Worker, n_starts: int, first: int, last: int, work: int) -> int:
    """Keep the beliefs of simulated steps first:last. Returns the step that it got to.

    Some episodes mostly follow the present policy. The others explore, and tend to repeat an
    action, since it can take a long spell of looking or walking to find any reward.
    """
    graph, end, node, action, explores = worker.graph, worker.work[0] + work, -1, 0, False
    for step in range(first, last):
        if worker.pools.pause[0] or worker.work[0] >= end:
            return step
        is_new = node < 0 or uniform(worker) > worker.dynamics.discount
        if is_new:
            node, explores = int(uniform(worker) * n_starts), uniform(worker) < _EXPLORING
        node_lower(worker, node)
        if not explores and uniform(worker) > _STRAYING:
            action = worker.vectors.records[graph.nodes[node].vector].action
        elif is_new or not explores or uniform(worker) > _REPEATING:
            action = int(uniform(worker) * worker.dynamics.n_actions)
            if uniform(worker) < 0.5:
                action = best_of(graph.q[worker.dynamics.n_states + node])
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
    positions, probs, _ = successor(worker, node, action, edge.branch)
    belief, total = worker.singles[: len(probs)], 0.0
    for i in range(len(probs)):
        belief[i] = probs[i] / edge.mass
        total += belief[i]
    page, nearest, most = pages.newest[edge.block], -1, 0.0
    while page >= 0:
        overlap_rows(pages.lines[pages.pages[page].line :], positions, belief, overlaps)
        for lane in range(pages.pages[page].size):
            if overlaps[lane] > most:
                nearest, most = pages.owners[page, lane], overlaps[lane]
        worker.work[0] += 2 * len(probs) + 30
        page = pages.pages[page].older
    return nearest, total - most


@inner
def _add_successor(worker: Worker, node: int, action: int, k: int) -> int:
    edge = worker.graph.edges[k]
    positions, probs, _ = successor(worker, node, action, edge.branch)
    child = add_node(worker, edge.block, positions, probs, 0.0)
    publish(worker, child)
    return child
