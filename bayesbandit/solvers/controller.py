"""The alpha vectors as a finite controller: pruning that keeps it whole, and policy iteration.

Pruning keeps the vectors that are best at some node, and all that they lead to. The greedy policy
of such a closed set earns its value, which is not true of the winners alone.

Policy iteration (Hansen 1998; point-based as in Ji et al. 2007) copies each winner with its children
picked anew among the copies, and evaluates that controller. One step does the work of about
1 / (1 - discount) rounds of backups.
"""

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers import pools
from bayesbandit.solvers.backup import (
    activate,
    add_vector,
    choice_lower,
    evaluate,
    node_lower,
    plan,
)
from bayesbandit.solvers.blocks import branches_of, members
from bayesbandit.solvers.native.structs import entry
from bayesbandit.solvers.state import Worker


@entry
def add_blind(worker: Worker, action: int, values: Floats) -> None:
    """The first vectors: number k repeats `action` for ever in block k."""
    vectors = worker.vectors
    for block in range(len(worker.blocks.starts) - 1):
        vector = add_vector(worker, block, action, np.int64(-1))
        record, states = vectors.records[vector], members(worker.blocks, block)
        for i in range(len(states)):
            vectors.values[record.values + i] = values[states[i]]
        branches = branches_of(worker.dynamics, worker.blocks, block, action)
        for j in range(len(branches)):
            vectors.children[record.children + j] = branches[j].target
        activate(worker, vector)


@entry
def score_nodes(worker: Worker, first: int, last: int) -> None:
    for node in range(first, last):
        node_lower(worker, node)


@entry
def compact(worker: Worker, winners: Ints, numbers: Ints) -> None:
    """Drop the vectors that no winner leads to, and search only winners.

    `numbers`, all -1 at first, receives the new number of each old vector that is kept.
    """
    vectors, used = worker.vectors, worker.pools.used
    count = len(numbers) // 2
    stack, size = numbers[count:], len(winners)
    for k in range(size):
        numbers[winners[k]], stack[k] = 0, winners[k]
    while size > 0:
        size -= 1
        record = vectors.records[stack[size]]
        block, action = np.int64(record.block), np.int64(record.action)
        for j in range(len(branches_of(worker.dynamics, worker.blocks, block, action))):
            child = vectors.children[record.children + j]
            if numbers[child] < 0:
                numbers[child], stack[size] = 0, child
                size += 1
    kept = 0
    for vector in range(count):
        if numbers[vector] == 0:
            numbers[vector] = kept
            vectors.records[kept] = vectors.records[vector]
            kept += 1
    used[pools.VECTORS] = kept


@entry
def pack(worker: Worker, by_values: Ints, by_children: Ints, numbers: Ints, winners: Ints) -> None:
    """Close the holes that `compact` left. Threads claim room in any order, hence the sortings."""
    vectors, end = worker.vectors, 0
    for vector in by_values:
        record = vectors.records[vector]
        source, target = vectors.values[record.values :], vectors.values[end:]
        size = len(members(worker.blocks, np.int64(record.block)))
        for i in range(size if end < record.values else 0):
            target[i] = source[i]
        record.values, end = end, end + size
    worker.pools.used[pools.VALUES], end = end, 0
    for vector in by_children:
        record = vectors.records[vector]
        block, action = np.int64(record.block), np.int64(record.action)
        size = len(branches_of(worker.dynamics, worker.blocks, block, action))
        for j in range(size):
            vectors.children[end + j] = numbers[vectors.children[record.children + j]]
        record.children, end = end, end + size
    worker.pools.used[pools.CHILDREN] = end
    activate_all(worker, winners)


@entry
def activate_all(worker: Worker, chosen: Ints) -> None:
    for vector in chosen:
        activate(worker, vector)


@entry
def score_witnesses(worker: Worker, winners: Ints) -> None:
    for vector in winners:
        record = worker.vectors.records[vector]
        if record.witness >= 0:
            choice_lower(worker, np.int64(record.witness), np.int64(record.action))


@entry
def copy_winners(worker: Worker, winners: Ints, copies: Ints) -> None:
    """After `score_witnesses`, make a copy of each that leads to copies. `copies[v]` starts as v."""
    vectors, first = worker.vectors, worker.pools.used[pools.VECTORS]
    for vector in winners:
        old = vectors.records[vector]
        if old.witness >= 0:
            copies[vector] = plan(worker, np.int64(old.witness), np.int64(old.action))
            source = vectors.values[old.values :]
            target = vectors.values[vectors.records[copies[vector]].values :]
            for i in range(len(members(worker.blocks, np.int64(old.block)))):
                target[i] = source[i]
    for k in range(vectors.records[first].children, worker.pools.used[pools.CHILDREN]):
        vectors.children[k] = copies[vectors.children[k]]


@entry
def sweep_vectors(worker: Worker, first: int, last: int) -> tuple[float, float]:
    fall = rise = 0.0
    for vector in range(first, last):
        down, up = evaluate(worker, vector)
        fall, rise = max(fall, down), max(rise, up)
    return fall, rise
