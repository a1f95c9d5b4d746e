"""The rounds in which PBVI and Perseus back up a set of beliefs.

A step of policy iteration follows each round, and the same beliefs tighten the upper bound. Unless
the caller fixes the set, it grows whenever the rounds slow down: by the method's own rule, and by
trials of SARSOP. Without those, a reward that is fifty well-chosen steps away is never found.
"""

import itertools
from collections.abc import Callable

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.lower.backup import back_up, node_lower
from bayesbandit.solvers.lower.policy_iteration import improve_policy
from bayesbandit.solvers.point_based.trials import run_trials
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import members
from bayesbandit.solvers.storage.crew import SLICE, must_pause
from bayesbandit.solvers.storage.graph import corner_node
from bayesbandit.solvers.storage.state import Worker
from bayesbandit.solvers.upper.backup import settle
from bayesbandit.solvers.upper.value_iteration import solve_upper, sweep_upper

Round = Callable[[Search, Ints, float], None]
"""Backs up these nodes, and may ignore gains up to this tolerance."""
Growth = Callable[[Worker, int, int], int]
"""A kernel that makes attempts first:last to add a belief, and returns how far it got."""

_ROUNDS_PER_SET = 3
_LEAST_WORK = 2_000_000
_UPPER_SHARE = 0.15  # of a round's work
_SLOW = 1e-3  # a round that gains less of the gap leaves more work to the upper bound
_SLOW_UPPER_SHARE = 4.0
_TRIALS_SHARE = 0.25  # of the work so far


def run_rounds(search: Search, rounds: int | None, one_round: Round, grow: Growth | None) -> None:
    run, last_growth = search.run, 0
    step_precision = 0.1 * run.precision * (1 - search.model.discount)
    tolerance = max(step_precision, 1e-12 * max(abs(run.lower), abs(run.upper)))
    for count in itertools.count(1):
        began = search.work
        gain = _largest_gain(search, one_round, tolerance)
        if search.should_stop():
            return
        work = max(search.work - began, _LEAST_WORK)
        improve_policy(search, work)
        share = _SLOW_UPPER_SHARE if gain < _SLOW * run.gap else _UPPER_SHARE
        fall = _bound(search, int(share * work))
        if search.should_stop():
            return
        if count == rounds:
            run.stop("trial limit")
        elif grow is None:
            if max(gain, fall) <= tolerance:
                run.stop("converged")
        elif gain <= tolerance or count - last_growth >= _ROUNDS_PER_SET:
            _grow(search, grow)
            last_growth = count


def _largest_gain(search: Search, one_round: Round, tolerance: float) -> float:
    search.score_nodes()
    before, nodes = search.nodes["lower"].copy(), np.flatnonzero(search.nodes["corner"] < 0)
    one_round(search, nodes, tolerance)
    return float((search.nodes["lower"] - before)[nodes].max())


def back_up_short(search: Search, order: Ints, enough: Floats) -> None:
    """Back up, in order, the nodes whose value is still short of `enough`."""
    search.share_out(order, lambda worker, nodes: _back_up_all(worker, nodes, enough))


def _bound(search: Search, work: int) -> float:
    """Back up the upper bound, for about so much work. Returns the largest fall if it finished."""
    # Where there are as many points as states, edges lean on the states: back those up too.
    sizes = np.diff(search.blocks.starts)
    crowded = np.flatnonzero(search.graph.pages.counts >= sizes)
    search.pools.reserve(pools.NODES, sizes[crowded].sum())
    search.pools.reserve(pools.ENTRIES, sizes[crowded].sum())
    _add_corners(search.crew.lead, crowded)
    rows = slice(search.model.n_states, search.model.n_states + len(search.nodes))
    before, end, gap = search.graph.upper[rows].copy(), search.work + work, search.run.gap
    # The beliefs that have waited longest go first, and before them the states.
    order = np.lexsort([search.nodes["visits"], search.nodes["corner"] < 0])
    finished = search.share_out(order, lambda w, nodes: _settle_all(w, nodes, work, gap), end)
    if not sweep_upper(search, work) and finished:
        solve_upper(search, work)
    return float((before - search.graph.upper[rows]).max()) if finished else np.inf


def _grow(search: Search, grow: Growth) -> None:
    run_trials(search, int(_TRIALS_SHARE * max(search.work, _LEAST_WORK)))
    done, attempts = 0, len(search.nodes)
    while done < attempts and not search.should_stop():
        done = grow(search.crew.lead, done, attempts)


@entry
def _back_up_all(worker: Worker, nodes: Ints, enough: Floats) -> int:
    end = worker.work[0] + SLICE
    for k in range(len(nodes)):
        if must_pause(worker, end):
            return k
        if node_lower(worker, nodes[k]) <= enough[nodes[k]]:
            back_up(worker, nodes[k], 0, True)
    return len(nodes)


@entry
def _settle_all(worker: Worker, nodes: Ints, work: int, gap: float) -> int:
    end, worker.trial[0].gap = worker.work[0] + min(work, SLICE), gap
    for k in range(len(nodes)):
        if must_pause(worker, end):
            return k
        settle(worker, nodes[k], 1.0)
        worker.graph.nodes[nodes[k]].visits += 1
    return len(nodes)


@entry
def _add_corners(worker: Worker, blocks: Ints) -> None:
    for block in blocks:
        for state in members(worker.blocks, block):
            corner_node(worker, block, state)
