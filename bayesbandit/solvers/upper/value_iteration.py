"""Value iteration on the upper bound, over the whole graph.

With their weights fixed, the nodes form a finite MDP whose value bounds the POMDP's (Lovejoy 1991;
Hauskrecht 2000). A sweep costs actions x the terms of all fitted edges, far less than fitting them.
"""

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.fixed_point import iterate
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage.crew import SLICE, must_pause
from bayesbandit.solvers.storage.state import Worker
from bayesbandit.solvers.upper.backup import choice_upper, refresh, store, tighten

_TOLERANCE = 0.02  # of the gap
_NODE_WORK = 1000


def sweep_upper(search: Search, work: int) -> bool:
    """Plain sweeps, for about so much work. Returns whether more would have little effect."""
    end, horizon = search.work + work, 1 / (1 - search.model.discount)
    while not search.should_stop():
        fall = max(search.crew.divide(_sweep, range(len(search.nodes)), _NODE_WORK))
        if fall * horizon <= _TOLERANCE * search.run.gap:
            break
        if search.work >= end:
            return False
    return True


def solve_upper(search: Search, work: int) -> None:
    """For discounts near 1: extrapolate the sweeps, and certify the result."""
    # An action that was never backed up would hold its node, and all before it, at its old bound.
    everything, gap = np.arange(len(search.nodes)), search.run.gap
    if not search.share_out(
        everything, lambda worker, nodes: _bound_actions(worker, nodes, gap), search.work + work
    ):
        return
    nodes, graph, first = search.nodes, search.graph, search.model.n_states
    q = graph.q[first : first + len(nodes)]
    known, modulus, end = q.copy(), (1 + search.model.discount) / 2, search.work + work
    corners = np.flatnonzero(nodes["corner"] >= 0)
    states = nodes["corner"][corners]

    def sweep() -> tuple[float, float]:
        graph.q[states] = q[corners]
        changes = search.crew.divide(_sweep_guesses, range(len(q)), _NODE_WORK, known, modulus)
        return np.max(changes, axis=0)

    _, margin = iterate(
        sweep, q, modulus, _TOLERANCE * gap, lambda: search.work >= end or search.run.should_stop()
    )
    _store_all(search.crew.lead, np.fmin(known, q + margin))


@entry
def _bound_actions(worker: Worker, nodes: Ints, gap: float) -> int:
    """Back up each action that may be the best and never was. Returns how many nodes it did."""
    graph, end, worker.trial[0].gap = worker.graph, worker.work[0] + SLICE, gap
    for k in range(len(nodes)):
        if must_pause(worker, end):
            return k
        node = nodes[k]
        for action in range(worker.dynamics.n_actions):
            may_be_best = graph.q[worker.dynamics.n_states + node, action] > graph.nodes[node].lower
            if may_be_best and not graph.choices[node, action].bounded:
                refresh(worker, node, action, 0.0)
    return len(nodes)


@entry
def _sweep(worker: Worker, first: int, last: int) -> float:
    """One pass of value iteration, from node last - 1 down to first. Returns the largest fall."""
    graph, fall = worker.graph, 0.0
    for node in range(last - 1, first - 1, -1):
        for action in range(worker.dynamics.n_actions):
            if graph.choices[node, action].bounded:
                fall = max(fall, tighten(worker, node, action))
    return fall


@entry
def _sweep_guesses(
    worker: Worker, first: int, last: int, known: Floats, modulus: float
) -> tuple[float, float]:
    """Like `_sweep`, but the nodes' Q-values are guesses and `known` has their true bounds.

    A choice keeps its known bound unless its discounted weights sum to `modulus` or less, so that
    the sweep is a contraction. Returns the largest fall and rise.
    """
    graph, fall, rise = worker.graph, 0.0, 0.0
    for node in range(last - 1, first - 1, -1):
        for action in range(worker.dynamics.n_actions):
            choice, value, weight = graph.choices[node, action], known[node, action], 0.0
            if choice.bounded:
                for edge in graph.edges[choice.first : choice.first + choice.size]:
                    for term in graph.terms[edge.first : edge.first + edge.size]:
                        weight += term.weight
                if worker.dynamics.discount * weight <= modulus:
                    value = min(value, choice_upper(worker, node, action))
            change = value - graph.q[worker.dynamics.n_states + node, action]
            fall, rise = max(fall, -change), max(rise, change)
            graph.q[worker.dynamics.n_states + node, action] = value
    return fall, rise


@entry
def _store_all(worker: Worker, q: Floats) -> None:
    for node in range(len(q)):
        for action in range(q.shape[1]):
            store(worker, node, action, q[node, action])
