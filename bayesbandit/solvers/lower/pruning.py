"""Pruning that keeps the guarantee.

The winners are the vectors that are best at some node. Acting greedily on them alone can earn less
than they promise, since each was built on children that may have lost. So all that a winner leads
to is kept too, though no longer searched, unless a winner is as good in every state.
"""

import numpy as np

from bayesbandit.inference.native.kernels import entry, inner
from bayesbandit.models.arrays import Ints
from bayesbandit.solvers.lower.backup import ROUNDING, activate
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import branches_of, members
from bayesbandit.solvers.storage.state import Worker


def prune(search: Search) -> Ints:
    """Search only the winners, drop what they do not lead to, and return their new numbers."""
    search.score_nodes()
    nodes, vectors, used = search.nodes, search.vectors, search.pools.used
    count, best = used[pools.VECTORS], nodes["vector"]
    # A winner's witness is the node that it was made for if it still wins there, else its oldest.
    oldest, witness = np.full(count, -1), vectors.records["witness"][:count]
    oldest[best[::-1]] = np.arange(len(nodes))[::-1]
    moves = (oldest >= 0) & ((witness < 0) | (best[witness] != np.arange(count)))
    witness[moves] = oldest[moves]
    # The blind vectors stay, so that no block is empty.
    winners = np.flatnonzero((oldest >= 0) | (np.arange(count) < len(search.blocks)))
    numbers = np.full(count, -1, np.int64)
    _drop_unreachable(search.crew.lead, winners, numbers, np.empty_like(numbers))
    records, winners = vectors.records[: used[pools.VECTORS]], numbers[winners]
    by_values, by_children = (
        np.argsort(records["values"], kind="stable"),
        np.argsort(records["children"]),
    )
    _close_holes(search.crew.lead, by_values, by_children, numbers)
    search_only(search, winners)
    nodes["vector"], nodes["scored"] = numbers[best], vectors.pages.counts[nodes["block"]]
    return winners


def search_only(search: Search, chosen: Ints) -> None:
    """Lay the pages out anew with these vectors. Edges forget their picks."""
    vectors, edges = search.vectors, search.graph.edges[: search.pools.used[pools.EDGES]]
    edges["scored"], edges["lower"] = 0, -np.inf
    vectors.pages.clear()
    vectors.centre = search.run.lower
    search_also(search, chosen)


def search_also(search: Search, chosen: Ints) -> None:
    blocks = search.vectors.records["block"][chosen]
    search.reserve_pages(pools.VECTOR_PAGES, blocks, 0)
    chosen = chosen[np.argsort(blocks, kind="stable")]
    search.crew.divide(_activate_all, range(len(chosen)), 6 * search.blocks.largest, chosen)


@entry
def _activate_all(worker: Worker, first: int, last: int, chosen: Ints) -> None:
    for vector in chosen[first:last]:
        activate(worker, vector)


@entry
def _drop_unreachable(worker: Worker, winners: Ints, numbers: Ints, stack: Ints) -> None:
    """`numbers`, all -1 at first, receives the new number of each vector that is kept."""
    vectors, size = worker.vectors, len(winners)
    for k in range(size):
        numbers[winners[k]], stack[k] = 0, winners[k]
    while size > 0:
        size -= 1
        record = vectors.records[stack[size]]
        block, action = record.block, record.action
        for j in range(len(branches_of(worker.dynamics, worker.blocks, block, action))):
            child = vectors.children[record.children + j]
            if numbers[child] < 0:
                child = vectors.children[record.children + j] = _replacement(worker, child)
            if numbers[child] < 0:
                numbers[child], stack[size] = 0, child
                size += 1
    kept = 0
    for vector in range(len(numbers)):
        if numbers[vector] == 0:
            numbers[vector] = kept
            vectors.records[kept] = vectors.records[vector]
            kept += 1
    worker.pools.used[pools.VECTORS] = kept


@inner
def _replacement(worker: Worker, vector: int) -> int:
    """The winner at a vector's witness, if it is at least as good in every state."""
    vectors, record = worker.vectors, worker.vectors.records[vector]
    winner = worker.graph.nodes[record.witness].vector
    old, new = vectors.values[record.values :], vectors.values[vectors.records[winner].values :]
    for i in range(len(members(worker.blocks, record.block))):
        if new[i] < old[i] - ROUNDING * abs(old[i]):
            return vector
    return winner


@entry
def _close_holes(worker: Worker, by_values: Ints, by_children: Ints, numbers: Ints) -> None:
    """Threads claim room in any order, so the vectors come sorted by where they are stored."""
    vectors, end = worker.vectors, 0
    for vector in by_values:
        record = vectors.records[vector]
        source, target = vectors.values[record.values :], vectors.values[end:]
        size = len(members(worker.blocks, record.block))
        for i in range(size if end < record.values else 0):
            target[i] = source[i]
        record.values, end = end, end + size
    worker.pools.used[pools.VALUES], end = end, 0
    for vector in by_children:
        record = vectors.records[vector]
        block, action = record.block, record.action
        size = len(branches_of(worker.dynamics, worker.blocks, block, action))
        for j in range(size):
            vectors.children[end + j] = numbers[vectors.children[record.children + j]]
        record.children, end = end, end + size
    worker.pools.used[pools.CHILDREN] = end
