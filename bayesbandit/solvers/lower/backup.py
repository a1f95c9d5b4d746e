"""The point-based backup that every solver shares (Pineau, Gordon and Thrun 2003).

At a belief, pick for each action and signal the vector that is best at the successor; the best
action's picks make a new vector. Edges remember their picks, so a repeated backup scores only the
vectors added since. The first costs actions x signals x vectors x the belief's non-zero entries.
"""

import numpy as np

from bayesbandit.inference.native.kernels import inner
from bayesbandit.models.arrays import Floats
from bayesbandit.solvers.dynamics import Indices
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import branches_of, members, position
from bayesbandit.solvers.storage.graph import belief_of, expand, successor
from bayesbandit.solvers.storage.pages import NEGLIGIBLE, Singles, add_column, dot_rows, exceeds
from bayesbandit.solvers.storage.pools import claim
from bayesbandit.solvers.storage.state import Worker

_SINGLE_PRECISION = 1e-5
ROUNDING = 1e-14  # relative


@inner
def best_vector(
    worker: Worker, block: int, scored: int, belief: tuple[Indices, Floats, Singles]
) -> tuple[int, float, int]:
    """The best of a block's vectors after its first `scored`, its value, and their new count."""
    pages, scores = worker.vectors.pages, worker.lanes[0]
    positions, probs, singles = belief
    page, count = pages.newest[block], scored
    winner = second = -1
    top = next_top = np.float32(-np.inf)
    while page >= 0:
        record = pages.pages[page]
        size = record.size
        count = max(count, record.before + size)
        dot_rows(pages.lines[record.line :], positions, singles, scores)
        lowest = max(scored - record.before, 0) if exceeds(scores, next_top) else size
        for lane in range(size - 1, lowest - 1, -1):
            if scores[lane] > next_top:
                second, next_top = pages.owners[page, lane], scores[lane]
                if next_top > top:
                    winner, second, top, next_top = second, winner, next_top, top
        worker.work[0] += 2 * len(probs) + 30
        page = record.older if record.before > scored else -1
    value = _value(worker, winner, positions, probs)
    if top - next_top <= _SINGLE_PRECISION * abs(top):
        other = _value(worker, second, positions, probs)
        if other > value:
            return second, other, count
    return winner, value, count


@inner
def _value(worker: Worker, vector: int, positions: Indices, probs: Floats) -> float:
    if vector < 0:
        return -np.inf
    values, total = worker.vectors.values[worker.vectors.records[vector].values :], 0.0
    for i in range(len(probs)):
        total += probs[i] * values[positions[i]]
    worker.work[0] += 2 * len(probs)
    return total


@inner
def node_lower(worker: Worker, node: int) -> float:
    """The lower bound at a node, brought up to date."""
    record = worker.graph.nodes[node]
    if record.scored < worker.vectors.pages.counts[record.block]:
        positions, probs = belief_of(worker.graph, node)
        singles = worker.column[: len(probs)]
        for i in range(len(probs)):
            singles[i] = probs[i] if probs[i] > NEGLIGIBLE else 0.0
        belief = positions, probs, singles
        found = best_vector(worker, record.block, record.scored, belief)
        if found[1] >= record.lower:
            record.vector, record.lower = found[0], found[1]
        record.scored = found[2]
    return record.lower


@inner
def choice_lower(worker: Worker, node: int, action: int) -> float:
    """The lower bound on an action's value, with its edges brought up to date."""
    edges, total = expand(worker, node, action), 0.0
    for edge in edges:
        if edge.scored < worker.vectors.pages.counts[edge.block]:
            belief = successor(worker, node, action, edge.branch)
            found = best_vector(worker, edge.block, edge.scored, belief)
            if found[1] >= edge.lower:
                edge.vector, edge.lower = found[0], found[1]
            edge.scored = found[2]
        total += edge.lower
    worker.work[0] += 4 * len(edges)
    return worker.graph.choices[node, action].reward + worker.dynamics.discount * total


@inner
def back_up(worker: Worker, node: int, favourite: int, every: bool) -> float:
    """Add a vector if one is better at the node, and return the gain. The caller holds the lock.

    Tries `favourite` and the action of the node's present vector, or `every` action.
    """
    graph, old = worker.graph, node_lower(worker, node)
    present = worker.vectors.records[graph.nodes[node].vector].action
    q, best, value = graph.q[worker.dynamics.n_states + node], -1, old + ROUNDING * abs(old)
    for k in range(len(q)):
        action = (favourite + k) % len(q)
        if (every or k == 0 or action == present) and q[action] > value:
            candidate = choice_lower(worker, node, action)
            if candidate > value:
                best, value = action, candidate
    if best < 0:
        return 0.0
    vector = plan(worker, node, best)
    evaluate(worker, vector)
    activate(worker, vector)
    graph.nodes[node].vector, graph.nodes[node].lower = vector, value
    return value - old


@inner
def add_vector(worker: Worker, block: int, action: int, witness: int) -> int:
    """Room for a vector's values and children."""
    n_branches = len(branches_of(worker.dynamics, worker.blocks, block, action))
    size = len(members(worker.blocks, block))
    vector = claim(worker.pools, pools.VECTORS, 1)
    record = worker.vectors.records[vector]
    record.block, record.action, record.witness = block, action, witness
    record.values = claim(worker.pools, pools.VALUES, size)
    record.children = claim(worker.pools, pools.CHILDREN, n_branches)
    return vector


@inner
def plan(worker: Worker, node: int, action: int) -> int:
    """A new vector, not yet evaluated, whose children are the picks of an up-to-date choice."""
    vectors, block = worker.vectors, worker.graph.nodes[node].block
    vector = add_vector(worker, block, action, node)
    children = vectors.children[vectors.records[vector].children :]
    branches = branches_of(worker.dynamics, worker.blocks, block, action)
    for j in range(len(branches)):
        # Any vector will do after a signal that this belief rules out: take a recent one.
        page = vectors.pages.newest[branches[j].target]
        if vectors.pages.pages[page].size == 0:
            page = vectors.pages.pages[page].older
        children[j] = vectors.pages.owners[page, vectors.pages.pages[page].size - 1]
    for edge in expand(worker, node, action):
        children[edge.branch] = edge.vector
    return vector


@inner
def evaluate(worker: Worker, vector: int) -> tuple[float, float]:
    """Set a vector to its reward plus its children's values. Returns the largest fall and rise."""
    dynamics, blocks, vectors = worker.dynamics, worker.blocks, worker.vectors
    record = vectors.records[vector]
    block, action, links = record.block, record.action, worker.by_signal
    moves, sensors = dynamics.moves[action], dynamics.sensors[action]
    starts, sensed = moves.starts, sensors.starts
    branches = branches_of(dynamics, blocks, block, action)
    for j in range(len(branches)):
        links[branches[j].signal, 0] = vectors.records[vectors.children[record.children + j]].values
        links[branches[j].signal, 1] = branches[j].target
    states, values = members(blocks, block), vectors.values[record.values :]
    onward, listed = worker.successors.by_state, worker.successors.reached
    count, work, fall, rise = 0, 0, 0.0, 0.0
    for i in range(len(states)):
        state, total = states[i], 0.0
        for k in range(starts[state], starts[state + 1]):
            reached = moves.columns[k]
            if onward[reached] == 0:
                home, place, mean = blocks.home[reached, 0], blocks.home[reached, 1], 0.0
                for m in range(sensed[reached], sensed[reached + 1]):
                    start, target = links[sensors.columns[m], 0], links[sensors.columns[m], 1]
                    offset = place if target == home else position(blocks, target, reached)
                    mean += sensors.probs[m] * vectors.values[np.uint64(start + offset)]
                onward[reached], listed[count] = mean if mean != 0 else -1e-200, reached
                count += 1
                work += sensed[reached + 1] - sensed[reached]
            total += moves.probs[k] * onward[reached]
        value = dynamics.rewards[action, state] + dynamics.discount * total
        fall, rise = max(fall, values[i] - value), max(rise, value - values[i])
        values[i] = value
        work += 2 + starts[state + 1] - starts[state]
    for reached in listed[:count]:
        onward[reached] = 0.0
    worker.work[0] += 3 * work + 50
    return fall, rise


@inner
def activate(worker: Worker, vector: int) -> None:
    """Let searches find a vector."""
    vectors, block = worker.vectors, worker.vectors.records[vector].block
    column = worker.column[: len(members(worker.blocks, block))]
    values = vectors.values[vectors.records[vector].values :]
    for i in range(len(column)):
        column[i] = values[i] - vectors.centre
    add_column(vectors.pages, block, vector, column)
    worker.work[0] += 6 * len(column)
