"""Trials of heuristic search, after SARSOP (Kurniawati, Hsu and Lee 2008) and HSVI.

A trial takes the action with the highest upper bound, draws a signal by its share of the gap between
the bounds, and backs up both bounds on its way home. Beyond those methods, it asks where an edge's
gap comes from: part is the gap at the points that the edge is interpolated between, and the rest is
the error of interpolating. It goes on to one of those points, or makes the edge's belief a new
node, in that proportion. So nodes appear only where they are needed, and the graph has cycles.
"""

import numpy as np

from bayesbandit.models.arrays import Floats
from bayesbandit.solvers.backup import back_up, choice_lower, node_lower
from bayesbandit.solvers.blocks import position
from bayesbandit.solvers.graph import add_node, best_of, expand, publish, successor, uniform
from bayesbandit.solvers.interpolation import Edge, adopt, edge_upper, fit
from bayesbandit.solvers.native.atomics import exchange, lock
from bayesbandit.solvers.native.structs import entry, inner
from bayesbandit.solvers.state import EXACT, LOCKS, MAX_DEPTH, Worker
from bayesbandit.solvers.upper import refresh, settle


@entry
def run_trials(worker: Worker, chances: Floats, precision: float, work: int, trials: int) -> int:
    """Run up to `trials` trials, or about so much `work`, from the first nodes. Returns how many."""
    graph, n_states, end = worker.graph, worker.dynamics.n_states, worker.work[0] + work
    for done in range(trials):
        start, gap = 0, 0.0
        for node in range(len(chances)):
            lock(graph.locks, node % LOCKS)
            share = chances[node] * max(graph.upper[n_states + node] - node_lower(worker, node), 0)
            exchange(graph.locks, node % LOCKS, 0)
            gap += share
            if uniform(worker) * gap < share:
                start = node
        if gap <= precision or worker.work[0] >= end or worker.pools.full[0]:
            return done
        worker.tune[31] = gap
        _trial(worker, start, max(worker.tune[7] * gap, 0.9 * precision), end + 64 * work)
    return trials


@inner
def _trial(worker: Worker, node: int, target: float, end: int) -> None:
    graph, depth, hint = worker.graph, 0, np.int64(-1)
    while node >= 0 and depth < MAX_DEPTH and worker.work[0] < end and not worker.pools.full[0]:
        here = node
        lock(graph.locks, here % LOCKS)
        action = _act(worker, here, hint)
        target /= worker.dynamics.discount
        node, hint = _advance(worker, here, action, target)
        exchange(graph.locks, here % LOCKS, 0)
        worker.path[depth, 0], worker.path[depth, 1] = here, action
        depth += 1
    worker.work[1] += depth
    while depth > 0 and not worker.pools.full[0]:
        depth -= 1
        node, action = worker.path[depth, 0], worker.path[depth, 1]
        lock(graph.locks, node % LOCKS)
        refresh(worker, node, action, 0.0)
        settle(worker, node, 0.0)
        back_up(worker, node, action, uniform(worker) < worker.tune[8])
        exchange(graph.locks, node % LOCKS, 0)


@inner
def _act(worker: Worker, node: int, hint: int) -> int:
    """The most promising action, or `hint`, the one that the mixture that led here relies on."""
    q = worker.graph.q[worker.dynamics.n_states + node]
    if hint >= 0 and hint != best_of(q):
        refresh(worker, node, hint, 1.0)
        if q[hint] > node_lower(worker, node) and worker.tune[9] > 0:
            return hint
    return settle(worker, node, 1.0)


@inner
def _advance(worker: Worker, node: int, action: int, target: float) -> tuple[int, int]:
    """The next node and a hint for it, or -1 if no successor has a gap above `target`."""
    graph, q, edges = worker.graph, worker.by_action[0], expand(worker, node, action)
    choice_lower(worker, node, action)
    chosen, total = -1, 0.0
    for k in range(len(edges)):
        excess = q[edge_upper(graph, edges[k], q)] - edges[k].lower - target * edges[k].mass
        if excess > 0:
            excess = excess ** worker.tune[15] if worker.tune[15] > 0 else excess
            total += excess
            if uniform(worker) * total < excess:
                chosen = k
    if chosen < 0:
        return -1, -1
    edge = edges[chosen]
    row, hint = _blame(worker, edge)
    if row < 0:
        positions, probs, _ = successor(worker, node, action, np.int64(edge.branch))
        if edge.fitted != graph.pages.counts[edge.block]:
            fit(worker, edge, positions, probs)
        if edge.fitted != EXACT:
            return _branch_out(worker, node, action, edge), -1
        row = np.int64(graph.terms[edge.first].row)
    if row >= worker.dynamics.n_states:
        return row - worker.dynamics.n_states, hint
    return _corner(worker, np.int64(edge.block), row), hint


@inner
def _blame(worker: Worker, edge: Edge) -> tuple[int, int]:
    """Draw a term's row by its share of the edge's gap, or -1 for the error of interpolating."""
    graph, q, n_states = worker.graph, worker.by_action[0], worker.dynamics.n_states
    action = edge_upper(graph, edge, q)
    if edge.fitted == EXACT and edge.size > 0:
        return np.int64(graph.terms[edge.first].row), action
    chosen, total = -1, 0.0
    values = worker.vectors.values[worker.vectors.records[edge.vector].values :]
    for term in graph.terms[edge.first : edge.first + edge.size]:
        row = np.int64(term.row)
        node = row - n_states if row >= n_states else graph.corners[row]
        if node >= 0:
            lower = graph.nodes[node].lower
        else:
            lower = values[position(worker.blocks, np.int64(edge.block), term.row)]
        share = term.weight * (graph.q[row, action] - lower)
        if 0 < share < np.inf:
            total += share
            if uniform(worker) * total < share:
                chosen = row
    gap = q[action] - edge.lower
    error = worker.tune[5] * max(gap - total, worker.tune[16] * gap)
    return (-1 if uniform(worker) * (total + error) <= error else chosen), action


@inner
def _branch_out(worker: Worker, node: int, action: int, edge: Edge) -> int:
    """Make an edge's belief a node, with the bound that the edge had."""
    graph, q, dynamics = worker.graph, worker.by_action[0], worker.dynamics
    positions, probs, _ = successor(worker, node, action, np.int64(edge.branch))
    # Entries too small to matter at the present gap only slow every later step.
    least = worker.tune[17] * worker.tune[31] * (1 - dynamics.discount) * edge.mass / len(probs)
    least /= dynamics.ceiling - dynamics.floor
    child = add_node(worker, np.int64(edge.block), positions, probs, least)
    row, kept = dynamics.n_states + child, 0.0
    for prob in probs:
        kept += prob if prob > least else 0.0
    edge_upper(graph, edge, q)
    for a in range(len(q)):
        graph.q[row, a] = min(graph.q[row, a], (q[a] - (edge.mass - kept) * dynamics.floor) / kept)
    graph.upper[row] = graph.q[row, best_of(graph.q[row])]
    node_lower(worker, child)
    worker.terms[0].row, worker.terms[0].weight = row, kept
    edge.fitted = EXACT
    adopt(worker, edge, positions, probs, np.int64(1))
    if kept < edge.mass * (1 - 1e-10):
        edge.fitted = graph.pages.counts[edge.block] + 1
    publish(worker, child)
    return child


@inner
def _corner(worker: Worker, block: int, state: int) -> int:
    """The node that is certain of a state."""
    graph = worker.graph
    if graph.corners[state] < 0:
        positions, probs = worker.successors.reached[:1], worker.dense[:1]
        positions[0], probs[0] = position(worker.blocks, block, np.uint32(state)), 1.0
        node = add_node(worker, block, positions, probs, 0.0)
        graph.nodes[node].corner = state
        node_lower(worker, node)
        exchange(graph.corners, state, node)
    return graph.corners[state]
