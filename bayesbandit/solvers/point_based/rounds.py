"""PBVI (Pineau, Gordon and Thrun 2003) and Perseus (Spaan and Vlassis 2005).

Both back up a set of beliefs in rounds. PBVI backs up every belief; Perseus goes in random order
and skips those that the round has already improved. A step of policy iteration follows each round.
Unless the caller fixes the set, it grows whenever the rounds slow down: PBVI adds the successors
farthest from it, and Perseus simulates. The same beliefs tighten the upper bound.
"""

import functools
import itertools

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.lower.backup import back_up, node_lower
from bayesbandit.solvers.lower.policy_iteration import improve_policy
from bayesbandit.solvers.point_based.belief_sets import add_farthest, add_simulated
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import members
from bayesbandit.solvers.storage.crew import SLICE
from bayesbandit.solvers.storage.graph import corner_node
from bayesbandit.solvers.storage.state import Worker
from bayesbandit.solvers.upper.backup import settle
from bayesbandit.solvers.upper.value_iteration import solve_upper, sweep_upper

_ROUNDS_PER_SET = 3
_MAX_STAGES = 16
_LEAST_WORK = 2_000_000
_UPPER_SHARE = 0.15  # of a round's work
_SLOW = 1e-3  # a round that gains less of the gap leaves more work to the upper bound
_FEWEST_STEPS = 200


def point_based(search: Search, rounds: int | None, may_grow: bool, seed: int | None) -> None:
    run, rng, last_growth = search.run, np.random.default_rng(seed), 0
    step_precision = 0.1 * run.precision * (1 - search.model.discount)
    tolerance = max(step_precision, 1e-12 * max(abs(run.lower), abs(run.upper)))
    for count in itertools.count(1):
        began = search.work
        gain = _round(search, rng, tolerance)
        if search.should_stop():
            return
        work = max(search.work - began, _LEAST_WORK)
        improve_policy(search, work)
        fall = _bound(search, 4 * work if gain < _SLOW * run.gap else int(_UPPER_SHARE * work))
        if search.should_stop():
            return
        if count == rounds:
            run.stop("trial limit")
        elif not may_grow and max(gain, fall) <= tolerance:
            run.stop("converged")
        elif may_grow and (gain <= tolerance or count - last_growth >= _ROUNDS_PER_SET):
            may_grow, last_growth = _grow(search), count


def _round(search: Search, rng: np.random.Generator, tolerance: float) -> float:
    """Returns the largest gain at any belief."""
    search.score_nodes()
    before, order = search.nodes["lower"].copy(), np.flatnonzero(search.nodes["corner"] < 0)
    if search.run.method == "pbvi":
        # Later beliefs follow earlier ones, so this order carries values towards the start.
        _back_up_short(search, order[::-1], np.full(len(before), np.inf))
    else:
        # A stage of Perseus makes few vectors, so several go into a round.
        wanted = search.pools.used[pools.VECTORS] + len(order) // 4
        for _ in range(_MAX_STAGES):
            enough = search.nodes["lower"] + tolerance
            _back_up_short(search, rng.permutation(order), enough)
            search.score_nodes()
            is_still = (search.nodes["lower"] <= enough).all()
            if is_still or search.run.stopped or search.pools.used[pools.VECTORS] > wanted:
                break
    return float((search.nodes["lower"] - before)[order].max())


def _back_up_short(search: Search, order: Ints, enough: Floats) -> None:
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


def _grow(search: Search) -> bool:
    """Add beliefs. Returns False only if no belief of the set has a successor outside it."""
    before, worker = len(search.nodes), search.crew.lead
    if search.run.method == "perseus":
        simulate = functools.partial(add_simulated, worker, len(search.chances))
        usual = simulate, max(before, _FEWEST_STEPS)
    else:
        usual = functools.partial(add_farthest, worker, False), before
    for grow, last in usual, (functools.partial(add_farthest, worker, True), before):
        done = 0
        while done < last and not search.should_stop():
            done = grow(done, last, SLICE)
        if len(search.nodes) > before:
            return True
    return False


@entry
def _back_up_all(worker: Worker, nodes: Ints, enough: Floats) -> int:
    end = worker.work[0] + SLICE
    for k in range(len(nodes)):
        if worker.pools.pause[0] or worker.work[0] >= end:
            return k
        if node_lower(worker, nodes[k]) <= enough[nodes[k]]:
            back_up(worker, nodes[k], 0, True)
    return len(nodes)


@entry
def _settle_all(worker: Worker, nodes: Ints, work: int, gap: float) -> int:
    end, worker.trial[0].gap = worker.work[0] + min(work, SLICE), gap
    for k in range(len(nodes)):
        if worker.pools.pause[0] or worker.work[0] >= end:
            return k
        settle(worker, nodes[k], 1.0)
        worker.graph.nodes[nodes[k]].visits += 1
    return len(nodes)


@entry
def _add_corners(worker: Worker, blocks: Ints) -> None:
    for block in blocks:
        for state in members(worker.blocks, block):
            corner_node(worker, block, state)
