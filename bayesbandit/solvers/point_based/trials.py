"""Trials of heuristic search, after SARSOP (Kurniawati, Hsu and Lee 2008) and HSVI.

A trial takes the action with the highest upper bound, draws a signal by its share of the gap, and
backs up both bounds on its way home. Beyond those methods, it asks where an edge's gap comes from:
part is the gap at the points that the edge is interpolated between, and the rest is the error of
interpolating. It goes on to one of those points, or makes the edge's belief a new node, in that
proportion. So nodes appear only where they are needed, and the graph has cycles.
"""

import sys

import numpy as np

from bayesbandit.inference.native.atomics import exchange, lock
from bayesbandit.inference.native.kernels import entry, inner
from bayesbandit.models.arrays import Floats
from bayesbandit.solvers.lower.backup import back_up, choice_lower, node_lower
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage.blocks import position
from bayesbandit.solvers.storage.crew import SLICE, must_pause
from bayesbandit.solvers.storage.graph import (
    add_node,
    best_of,
    corner_node,
    expand,
    publish,
    successor,
    uniform,
)
from bayesbandit.solvers.storage.state import EXACT, LOCKS, MAX_DEPTH, Worker
from bayesbandit.solvers.upper.backup import refresh, settle
from bayesbandit.solvers.upper.interpolation import Edge, adopt, edge_upper, fit

_TARGET = 0.3  # a trial ends where the discounted gap is this share of its start's
_POLICY_TRIALS = 0.3  # the share of trials that mostly follow the present policy instead
_LOYALTY = 0.9  # their chance of doing so at each step
_FULL_BACKUPS = 0.05  # the share of backups that try every action
_LEAST_ERROR = 0.02  # of an edge's gap; the estimate is too low while the lower bound is poor
_TRIMMING = 10.0  # how boldly a new node drops its least likely states
_MAX_DRAWS = 32  # of a start whose gap is still open
_SLICES = 4  # at least, so that the bounds are looked at in between


def run_trials(search: Search, work: int, trials: int = sys.maxsize) -> int:
    """Go on for so much `work`, or until `trials` trials are complete. Returns how many were."""
    end, done = search.work + work, 0
    while search.work < end and done < trials and not search.should_stop():
        done += _run_slice(search, min(work // _SLICES, SLICE), trials - done)
    return done


def _run_slice(search: Search, work: int, trials: int) -> int:
    lower, upper = search.start_bounds()
    shares, threads = np.cumsum(np.maximum(upper - lower, 0)), len(search.crew)
    precision = 0.999 * search.run.precision  # so that rounding cannot keep the sum above it
    done = search.crew.each(
        lambda worker, k: _run_trials(
            worker, shares, precision, work, trials // threads + (k < trials % threads)
        )
    )
    return sum(done)


@entry
def _run_trials(worker: Worker, shares: Floats, precision: float, work: int, trials: int) -> int:
    """`shares` are the cumulative gaps of the starts, the first nodes. A trial may span calls."""
    trial, end, done = worker.trial[0], worker.work[0] + work, 0
    while done < trials and not must_pause(worker, end):
        if trial.node >= 0:
            _descend(worker)
        elif trial.depth > 0:
            _ascend(worker)
            done += trial.depth == 0
        elif not _begin(worker, shares, precision):
            break
    if done < trials:
        worker.pools.pause[0] = 1  # so that no thread waits for another
    return done


@inner
def _begin(worker: Worker, shares: Floats, precision: float) -> bool:
    """Draw a start whose gap is still open."""
    graph, trial = worker.graph, worker.trial[0]
    for _ in range(_MAX_DRAWS):
        drawn, node, last = uniform(worker) * shares[-1], 0, len(shares) - 1
        while node < last:
            middle = (node + last) >> 1
            node, last = (middle + 1, last) if shares[middle] <= drawn else (node, middle)
        gap = graph.upper[worker.dynamics.n_states + node] - graph.nodes[node].lower
        worker.work[0] += 100
        if gap > precision:
            trial.node, trial.hint, trial.gap = node, -1, gap
            trial.target = _TARGET * gap
            trial.loyalty = _LOYALTY if uniform(worker) < _POLICY_TRIALS else 0.0
            return True
    return False


@inner
def _descend(worker: Worker) -> None:
    trial = worker.trial[0]
    node = trial.node
    lock(worker.graph.locks, node % LOCKS)
    action = _act(worker, node, trial.hint)
    trial.target /= worker.dynamics.discount
    trial.node, trial.hint = _advance(worker, node, action, trial.target)
    exchange(worker.graph.locks, node % LOCKS, 0)
    worker.path[trial.depth, 0], worker.path[trial.depth, 1] = node, action
    trial.depth += 1
    if trial.depth == MAX_DEPTH:
        trial.node = -1


@inner
def _ascend(worker: Worker) -> None:
    trial = worker.trial[0]
    trial.depth -= 1
    node, action = worker.path[trial.depth, 0], worker.path[trial.depth, 1]
    lock(worker.graph.locks, node % LOCKS)
    refresh(worker, node, action, 0.0)
    settle(worker, node, 0.0)
    back_up(worker, node, action, uniform(worker) < _FULL_BACKUPS)
    exchange(worker.graph.locks, node % LOCKS, 0)


@inner
def _act(worker: Worker, node: int, hint: int) -> int:
    """The most promising action, or `hint`, the one that the mixture that led here relies on."""
    q, lower = worker.graph.q[worker.dynamics.n_states + node], node_lower(worker, node)
    if hint >= 0 and hint != best_of(q):
        refresh(worker, node, hint, 1.0)
        if q[hint] > lower:
            return hint
    action = settle(worker, node, 1.0)
    if uniform(worker) < worker.trial[0].loyalty:
        action = worker.vectors.records[worker.graph.nodes[node].vector].action
        refresh(worker, node, action, 1.0)
    return action


@inner
def _advance(worker: Worker, node: int, action: int, target: float) -> tuple[int, int]:
    """The next node and a hint for it, or -1 if no successor has a gap above `target`."""
    graph, q, edges = worker.graph, worker.by_action[0], expand(worker, node, action)
    choice_lower(worker, node, action)
    chosen, total = -1, 0.0
    for k in range(len(edges)):
        excess = q[edge_upper(graph, edges[k], q)] - edges[k].lower - target * edges[k].mass
        if excess > 0:
            total += excess
            if uniform(worker) * total < excess:
                chosen = k
    if chosen < 0:
        return -1, -1
    edge = edges[chosen]
    row, hint = _blame(worker, edge)
    if row < 0:
        positions, probs, _ = successor(worker, node, action, edge.branch)
        if edge.fitted != graph.pages.counts[edge.block]:
            fit(worker, edge, positions, probs)
        if edge.fitted != EXACT:
            return _branch_out(worker, node, action, edge), -1
        row = graph.terms[edge.first].row
    if row >= worker.dynamics.n_states:
        return row - worker.dynamics.n_states, hint
    return corner_node(worker, edge.block, row), hint


@inner
def _blame(worker: Worker, edge: Edge) -> tuple[int, int]:
    """Draw a term's row by its share of the edge's gap, or -1 for the error of interpolating."""
    graph, q, n_states = worker.graph, worker.by_action[0], worker.dynamics.n_states
    action = edge_upper(graph, edge, q)
    if edge.fitted == EXACT and edge.size > 0:
        return graph.terms[edge.first].row, action
    chosen, total = -1, 0.0
    values = worker.vectors.values[worker.vectors.records[edge.vector].values :]
    for term in graph.terms[edge.first : edge.first + edge.size]:
        row = term.row
        node = row - n_states if row >= n_states else graph.corners[row]
        lower = graph.nodes[node].lower if node >= 0 else -np.inf
        if row < n_states:
            lower = max(lower, values[position(worker.blocks, edge.block, row)])
        share = term.weight * (graph.q[row, action] - lower)
        if 0 < share < np.inf:
            total += share
            if uniform(worker) * total < share:
                chosen = row
    gap = q[action] - edge.lower
    error = max(gap - total, _LEAST_ERROR * gap)
    return (-1 if uniform(worker) * (total + error) <= error else chosen), action


@inner
def _branch_out(worker: Worker, node: int, action: int, edge: Edge) -> int:
    """Make an edge's belief a node, with the bound that the edge had."""
    graph, q, dynamics = worker.graph, worker.by_action[0], worker.dynamics
    positions, probs, _ = successor(worker, node, action, edge.branch)
    # Entries too small to matter at the present gap only slow every later step.
    least = _TRIMMING * worker.trial[0].gap * (1 - dynamics.discount) * edge.mass / len(probs)
    least = min(least / (dynamics.ceiling - dynamics.floor), 0.01 * edge.mass / len(probs))
    child = add_node(worker, edge.block, positions, probs, least)
    row, dropped = dynamics.n_states + child, 0.0
    for prob in probs:
        dropped += prob if prob <= least else 0.0
    kept = edge.mass - dropped
    edge_upper(graph, edge, q)
    for a in range(len(q)):
        graph.q[row, a] = min(graph.q[row, a], (q[a] - dropped * dynamics.floor) / kept)
    graph.upper[row] = graph.q[row, best_of(graph.q[row])]
    node_lower(worker, child)
    worker.terms[0].row, worker.terms[0].weight = row, kept
    edge.fitted = EXACT  # which makes `adopt` take the term whatever its bound
    adopt(worker, edge, positions, probs, 1)
    if dropped > 0:
        edge.fitted = graph.pages.counts[edge.block] + 1
    publish(worker, child)
    return child
