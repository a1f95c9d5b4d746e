"""The upper bound between stored beliefs.

Each action's value Q(., a) is convex and homogeneous. So if a belief equals a non-negative mixture
of points, plus a residual, less an overshoot, then for every action

    Q(belief, a) <= sum of w[j] Q(point j, a) + residual . Q(states, a) - floor * sum of overshoot.

Mixing action by action is the informed bound over the points (Poupart, Kim and Kim 2011). The
weights come from a few rounds of column generation: a scan of the block's points, in float32,
shortlists some for `simplex.py`. Any weights give a true bound, since the residual is worked out
afterwards in float64. An edge keeps its weights, and so gains whenever one of its points does.
"""

from typing import Any

import numpy as np

from bayesbandit.inference.native.kernels import inner
from bayesbandit.models.arrays import Floats
from bayesbandit.solvers.dynamics import Indices
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import members
from bayesbandit.solvers.storage.graph import belief_of, cost
from bayesbandit.solvers.storage.pages import (
    LANES,
    NEGLIGIBLE,
    Singles,
    dot_rows,
    exceeds,
    overlap_rows,
    sum_rows,
)
from bayesbandit.solvers.storage.pools import claim
from bayesbandit.solvers.storage.state import EXACT, MAX_TERMS, Graph, Records, Worker
from bayesbandit.solvers.upper import simplex

Edge = Any

_ROUNDS = 2
_SHORTLIST = 10  # points in a round
_TOLERANCE = 0.02  # the share of the gap that may be given away, over all steps together
_SAME_BELIEF = 1e-6  # in total variation, as far as float32 can tell
_EXACT_FIT = 1e-12
_MAX_WEIGHT = 100.0  # more means that the simplex method lost its accuracy


@inner
def mix(graph: Graph, rest: Floats, terms: Records, q: Floats) -> int:
    """Set `q` to `rest` plus the terms' rows of Q-values, and return the best action."""
    last, best = len(q) - 1, 0
    for a in range(0, len(q), 4):  # four sums at a time stay in registers
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        w, x, y, z = rest[a], rest[b], rest[c], rest[d]
        for term in terms:
            row, weight = graph.q[term.row], term.weight
            w, x = w + weight * row[a], x + weight * row[b]
            y, z = y + weight * row[c], z + weight * row[d]
        q[a], q[b], q[c], q[d] = w, x, y, z
    top = q[0]
    for a in range(1, len(q)):
        best, top = a if q[a] > top else best, max(top, q[a])
    return best


@inner
def edge_upper(graph: Graph, edge: Edge, q: Floats) -> int:
    """Set `q` to the bounds on a fitted edge's actions, and return the best action."""
    return mix(graph, graph.rests[edge.rest], graph.terms[edge.first : edge.first + edge.size], q)


@inner
def fit(worker: Worker, edge: Edge, positions: Indices, probs: Floats) -> None:
    """Look for better weights for an edge, whose belief is given."""
    graph, lp, block = worker.graph, worker.simplex, edge.block
    states, n_states = members(worker.blocks, block), worker.dynamics.n_states
    is_first = edge.rest < 0
    edge.fitted, edge.traffic = graph.pages.counts[block], 0.0
    if is_first:
        adopt(worker, edge, positions, probs, 0)
    action = edge_upper(graph, edge, worker.by_action[0])
    simplex.begin(lp, len(probs))
    for i in range(len(probs)):
        lp.values[i], lp.row_of[positions[i]] = probs[i] / edge.mass, i
        corner = cost(worker, states[positions[i]], action)
        lp.penalties[i] = corner - worker.dynamics.floor
    for term in graph.terms[edge.first : edge.first + edge.size]:
        if term.row >= n_states:
            _offer(worker, term.row - n_states, action)
    tolerance = _TOLERANCE * (1 - worker.dynamics.discount) * worker.trial[0].gap
    for k in range(_ROUNDS):
        count = _shortlist(worker, block, positions, action, tolerance, k == 0)
        is_known = k == 0 and count == 1 and lp.offer_scores[0] > 1 - _SAME_BELIEF
        for node in lp.offers[:count]:
            _offer(worker, node, action)
        columns = lp.shape[1]
        pivots = simplex.optimise(lp, tolerance, 2 * columns)
        worker.work[0] += (pivots * (columns + 12) + count * lp.shape[2]) * (len(probs) + 24) // 4
        if is_known or pivots == 0:
            break
    size = 0
    for i in range(len(probs)):
        lp.row_of[positions[i]] = -1
        if lp.basic[i] >= 0 and 1e-12 < lp.values[i] < _MAX_WEIGHT:
            worker.terms[size].row = n_states + lp.basic[i]
            worker.terms[size].weight = lp.values[i] * edge.mass
            size += 1
    if size > 0 or not is_first:
        adopt(worker, edge, positions, probs, size)


@inner
def _offer(worker: Worker, node: int, action: int) -> None:
    lp = worker.simplex
    for i in range(lp.shape[0]):
        lp.point[i] = 0.0
    positions, probs = belief_of(worker.graph, node)
    gain = worker.dynamics.floor - cost(worker, worker.dynamics.n_states + node, action)
    for k in range(len(probs)):
        i = lp.row_of[positions[k]]
        if i >= 0:
            lp.point[np.uint64(i)] = probs[k]
            gain += probs[k] * lp.penalties[np.uint64(i)]
    simplex.offer(lp, node, gain)
    worker.work[0] += 4 * (len(probs) + lp.shape[0])


@inner
def _shortlist(
    worker: Worker, block: int, positions: Indices, action: int, tolerance: float, by_near: bool
) -> int:
    """List points that would gain at the present duals: the nearest, or those that gain most."""
    lp, pages, n = worker.simplex, worker.graph.pages, len(positions)
    gains, overlaps, belief = worker.lanes[0], worker.lanes[2], worker.singles[:n]
    for i in range(n):
        worker.column[i] = lp.penalties[i] - lp.duals[i] - lp.penalties[0]
        belief[i] = lp.values[i] if lp.values[i] > NEGLIGIBLE else 0.0
    wanted, count, bar = min(_SHORTLIST, 2 * n), 0, 0.0
    page, scores = pages.newest[block], overlaps if by_near else gains
    while page >= 0:
        record, owners = pages.pages[page], pages.owners[page]
        lines, size, page = pages.lines[record.line :], record.size, record.older
        worker.work[0] += 2 * n + 30
        if by_near:
            overlap_rows(lines, positions, belief, overlaps)
            if not exceeds(overlaps, bar):
                continue
        _price(worker, block, lines, positions, action)
        for lane in range(size if exceeds(scores, bar) else 0):
            if by_near and overlaps[lane] > 1 - _SAME_BELIEF:
                lp.offers[0], lp.offer_scores[0] = owners[lane], overlaps[lane]
                return 1
            if scores[lane] > bar and gains[lane] > tolerance:
                count = _rank(lp, count, wanted, owners[lane], scores[lane])
                bar = lp.offer_scores[count - 1] if count == wanted else 0.0
    return count


@inner
def _price(worker: Worker, block: int, lines: Singles, positions: Indices, action: int) -> None:
    """Set `lanes[0]` to what each point of a page would gain, under the plane in `column`."""
    gains, insides, plane = worker.lanes[0], worker.lanes[1], worker.column
    size, penalty = len(members(worker.blocks, block)), np.float32(worker.simplex.penalties[0])
    level = np.float32(worker.simplex.penalties[0] + worker.dynamics.floor - worker.graph.centre)
    costs = lines[size + action]
    dot_rows(lines, positions, plane, gains)
    for lane in range(LANES):
        gains[lane] += level - costs[lane]
    if len(positions) < size:
        sum_rows(lines, positions, plane, insides)
        for lane in range(LANES):
            outside = np.float32(1) - insides[lane]
            gains[lane] -= penalty * outside if outside > _SAME_BELIEF else np.float32(0)
    worker.work[0] += 2 * len(positions) + 40


@inner
def _rank(lp: simplex.Simplex, count: int, wanted: int, node: int, score: float) -> int:
    """Insert a node into the offers, which are sorted best first. Returns their number."""
    k = min(count, wanted - 1)
    while k > 0 and lp.offer_scores[k - 1] < score:
        lp.offers[k], lp.offer_scores[k] = lp.offers[k - 1], lp.offer_scores[k - 1]
        k -= 1
    lp.offers[k], lp.offer_scores[k] = node, score
    return min(count + 1, wanted)


@inner
def adopt(worker: Worker, edge: Edge, positions: Indices, probs: Floats, size: int) -> None:
    """Give an edge the first `size` of `worker.terms`, unless its present bound is better."""
    graph, terms, rest, q = worker.graph, worker.terms, worker.by_action[1], worker.by_action[2]
    total, misfit = _complete(worker, edge, positions, probs, size)
    value = q[mix(graph, rest, terms[:total], q)]
    is_exact = size == 1 and misfit < _EXACT_FIT * edge.mass
    if edge.rest < 0:
        edge.rest = claim(worker.pools, pools.RESTS, 1)
    elif q[edge_upper(graph, edge, q)] < value and not (is_exact or edge.fitted == EXACT):
        return
    if total > edge.capacity:
        edge.capacity = total + total // 2
        edge.first = claim(worker.pools, pools.TERMS, edge.capacity)
    for k in range(total):
        graph.terms[edge.first + k] = terms[k]
    for action in range(len(q)):
        graph.rests[edge.rest, action] = rest[action]
    edge.size = total
    if is_exact:
        edge.fitted = EXACT


@inner
def _complete(
    worker: Worker, edge: Edge, positions: Indices, probs: Floats, size: int
) -> tuple[int, float]:
    """Cover what `size` terms leave of a belief: by states as further terms, or in `by_action[1]`.

    Returns the number of terms, and the mass of residual and overshoot.
    """
    dynamics, graph, terms, rest = worker.dynamics, worker.graph, worker.terms, worker.by_action[1]
    states, residual = members(worker.blocks, edge.block), worker.dense
    for i in range(len(states)):
        residual[i] = 0.0
    for i in range(len(probs)):
        residual[positions[i]] = probs[i]
    for term in terms[:size]:
        places, chances = belief_of(graph, term.row - dynamics.n_states)
        for k in range(len(chances)):
            residual[places[k]] -= term.weight * chances[k]
        worker.work[0] += 2 * len(chances)
    for action in range(len(rest)):
        rest[action] = 0.0
    # States become terms, and so nodes, only where that does not multiply the nodes.
    follows_states = graph.pages.counts[edge.block] >= len(states)
    least = _TOLERANCE * (1 - dynamics.discount) * edge.mass if follows_states else np.inf
    overshoot = misfit = 0.0
    for i in range(len(states)):
        mass = residual[i]
        misfit += abs(mass)
        if mass <= 0:
            overshoot -= mass
        elif mass > least and size < MAX_TERMS:
            terms[size].row, terms[size].weight = states[i], mass
            size += 1
        else:
            corner = graph.q[states[i]]
            for action in range(len(rest)):
                rest[action] += mass * corner[action]
    for action in range(len(rest)):
        rest[action] -= overshoot * dynamics.floor
    worker.work[0] += (len(probs) + size) * len(rest) // 2 + 3 * len(states)
    return size, misfit
