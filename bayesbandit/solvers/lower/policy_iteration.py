"""Policy iteration on the alpha vectors (Hansen 1998; point-based as in Ji et al. 2007).

Copy each winner, with its children picked anew among the copies, and evaluate that closed
controller. One step does the work of about 1 / (1 - discount) rounds of backups, and each of its
sweeps costs a backup without the search for children.
"""

import itertools

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Ints
from bayesbandit.solvers.fixed_point import GiveUp, iterate
from bayesbandit.solvers.lower.backup import choice_lower, evaluate, plan
from bayesbandit.solvers.lower.pruning import prune, search_also
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import members
from bayesbandit.solvers.storage.state import Worker

_LEAST_SWEEPS = 64  # an evaluation that is cut short is mostly wasted
_PLAIN_SWEEPS = 8  # a linear system gains from mixing early
_TOLERANCE = 0.02  # of the gap


def improve_policy(search: Search, work: int) -> None:
    """One step, whose evaluation may take about so much work. No node's value falls."""
    end, sweeps = search.work + work, itertools.count(1)

    def give_up() -> bool:
        return (next(sweeps) >= _LEAST_SWEEPS and search.work >= end) or search.run.should_stop()

    copies = copy_winners(search, prune(search))
    evaluate_copies(search, copies, _TOLERANCE * search.run.gap, give_up)
    search_also(search, copies)
    prune(search)


def copy_winners(search: Search, winners: Ints) -> Ints:
    """Straight after pruning, add the copies. They lead only to copies and blind vectors."""
    records, used = search.vectors.records, search.pools.used
    is_needed = search.nodes["vector"][records["witness"][winners]] == winners
    winners = winners[is_needed]
    search.pools.reserve(pools.EDGES, len(winners) * search.blocks.most_branches)
    search.reserve_vectors(records["block"][winners])
    search.crew.divide(_pick_children, range(len(winners)), 5000, winners)
    first = used[pools.VECTORS]
    _copy(search.crew.lead, winners, np.arange(first, dtype=np.int64))
    return np.arange(first, used[pools.VECTORS], dtype=np.int64)


def evaluate_copies(search: Search, copies: Ints, tolerance: float, give_up: GiveUp) -> None:
    """Give the copies values that they certainly earn, however early this gives up."""
    start = search.vectors.records["values"][copies[0]]
    values = search.vectors.values[start : search.pools.used[pools.VALUES]]
    items, cost = range(int(copies[0]), int(copies[-1]) + 1), 20 * len(values) // len(copies)
    margin, _ = iterate(
        lambda: np.max(search.crew.divide(_sweep, items, cost), axis=0),
        values,
        search.model.discount,
        tolerance,
        give_up,
        _PLAIN_SWEEPS,
    )
    np.fmax(values - margin, search.dynamics.floor, out=values)


@entry
def _pick_children(worker: Worker, first: int, last: int, winners: Ints) -> None:
    for vector in winners[first:last]:
        record = worker.vectors.records[vector]
        choice_lower(worker, record.witness, record.action)


@entry
def _copy(worker: Worker, winners: Ints, copies: Ints) -> None:
    """`copies[v]` is v at first."""
    vectors, first = worker.vectors, worker.pools.used[pools.CHILDREN]
    for vector in winners:
        old = vectors.records[vector]
        copies[vector] = plan(worker, old.witness, old.action)
        source = vectors.values[old.values :]
        target = vectors.values[vectors.records[copies[vector]].values :]
        for i in range(len(members(worker.blocks, old.block))):
            target[i] = source[i]
    for k in range(first, worker.pools.used[pools.CHILDREN]):
        vectors.children[k] = copies[vectors.children[k]]


@entry
def _sweep(worker: Worker, first: int, last: int) -> tuple[float, float]:
    fall = rise = 0.0
    for vector in range(first, last):
        down, up = evaluate(worker, vector)
        fall, rise = max(fall, down), max(rise, up)
    return fall, rise
