"""PBVI (Pineau, Gordon and Thrun 2003) and Perseus (Spaan and Vlassis 2005).

Both back up a set of beliefs in rounds. PBVI backs up every belief; Perseus goes in random order
and skips those that the round has already improved. A step of policy iteration follows each round.
Unless the caller fixes the set, it grows whenever the rounds slow down: PBVI adds the successors
farthest from it, and Perseus simulates. The same beliefs tighten the upper bound.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.backup import back_up, node_lower
from bayesbandit.solvers.belief_sets import add_farthest, add_simulated
from bayesbandit.solvers.native.structs import entry
from bayesbandit.solvers.search import SLICE, Search
from bayesbandit.solvers.state import Worker
from bayesbandit.solvers.upper import settle

_ROUNDS_PER_SET = 3
_PATIENCE = 6  # failed attempts to grow the set, after which it counts as complete
_LEAST_WORK = 2_000_000
_UPPER_SHARE = 0.1  # of the work, while the lower bound still moves
_FEWEST_STEPS = 200


def point_based(search: Search, rounds: int | None, may_grow: bool, seed: int | None) -> None:
    run, rng = search.run, np.random.default_rng(seed)
    failures = 0 if may_grow else _PATIENCE
    tolerance = max(0.1 * run.precision * (1 - search.dynamics.discount), 1e-12 * abs(run.upper))
    last_growth = 0
    for count in itertools.count(1):
        began = search.work
        gain = _round(search, rng, tolerance)
        if search.should_stop():
            return
        work = max(search.work - began, _LEAST_WORK)
        search.improve_policy(work)
        is_settled = gain <= tolerance
        fall = _bound(search, work if is_settled else int(_UPPER_SHARE * work))
        if search.should_stop():
            return
        if count == rounds:
            run.stopped = "trial limit"
        elif failures >= _PATIENCE:
            run.stopped = run.stopped or "converged" * (is_settled and fall <= tolerance)
        elif is_settled or count - last_growth >= search.workers[0].tune[20]:
            failures, last_growth = 0 if _grow(search) else failures + 1, count
        if run.stopped:
            return


def _round(search: Search, rng: np.random.Generator, tolerance: float) -> float:
    """Returns the largest gain at any belief."""
    search.score_nodes()
    before = search.nodes["lower"].copy()
    if search.run.method == "perseus":
        order, enough = rng.permutation(len(before)), before + tolerance
    else:
        # Later beliefs follow earlier ones, so this order carries values towards the start.
        order, enough = np.arange(len(before))[::-1].copy(), np.full(len(before), np.inf)
    _share_out(search, order, lambda worker, nodes: _back_up_all(worker, nodes, enough, SLICE))
    return float((search.nodes["lower"] - before).max())


def _bound(search: Search, work: int) -> float:
    """Back up the upper bound, for about so much work. Returns the largest fall if it finished."""
    rows = slice(search.model.n_states, search.model.n_states + len(search.nodes))
    before, end = search.graph.upper[rows].copy(), search.work + work
    # The beliefs that have waited longest go first.
    order = np.argsort(search.nodes["visits"], kind="stable")
    task = functools.partial(_settle_all, work=min(work, SLICE), gap=search.run.gap)
    finished = _share_out(search, order, task, end)
    search.sweep_upper(work)
    return float((before - search.graph.upper[rows]).max()) if finished else np.inf


def _share_out(
    search: Search, nodes: Ints, task: Callable[[Worker, Ints], int], end: float = np.inf
) -> bool:
    """Run a kernel that returns how many of its nodes it did, until all are done or time is up."""
    threads = len(search.workers)
    parts = [nodes[k::threads].astype(np.int64) for k in range(threads)]
    while any(map(len, parts)):
        if search.should_stop() or search.work >= end:
            return False
        done = search.in_parallel(lambda worker, k: task(worker, parts[k]))
        parts[:] = [part[count:] for part, count in zip(parts, done, strict=True)]
    return True


def _grow(search: Search) -> bool:
    before, worker = len(search.nodes), search.workers[0]
    if search.run.method == "perseus":
        grow, last = functools.partial(add_simulated, worker, len(search.chances)), _FEWEST_STEPS
    else:
        grow, last = functools.partial(add_farthest, worker), 0
    done, last = 0, max(last, before)
    while done < last and not search.should_stop():
        done = grow(done, last, SLICE)
    return len(search.nodes) > before


@entry
def _back_up_all(worker: Worker, nodes: Ints, enough: Floats, work: int) -> int:
    end = worker.work[0] + work
    for k in range(len(nodes)):
        if worker.pools.full[0] or worker.work[0] >= end:
            return k
        if node_lower(worker, nodes[k]) <= enough[nodes[k]]:
            back_up(worker, nodes[k], np.int64(0), np.bool_(True))
    return len(nodes)


@entry
def _settle_all(worker: Worker, nodes: Ints, work: int, gap: float) -> int:
    end, worker.tune[31] = worker.work[0] + work, gap
    for k in range(len(nodes)):
        if worker.pools.full[0] or worker.work[0] >= end:
            return k
        settle(worker, nodes[k], 1.0)
        worker.graph.nodes[nodes[k]].visits += 1
    return len(nodes)
