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

from bayesbandit.models.arrays import Floats
from bayesbandit.solvers import pools, simplex
from bayesbandit.solvers.blocks import members
from bayesbandit.solvers.dynamics import Indices
from bayesbandit.solvers.graph import belief_of, best_of
from bayesbandit.solvers.native.lanes import dot_rows, overlap_rows, sum_rows
from bayesbandit.solvers.native.structs import inner
from bayesbandit.solvers.pools import claim
from bayesbandit.solvers.state import EXACT, MAX_TERMS, Graph, Worker

Edge = Any

_SAME_BELIEF = 1e-6  # in total variation, as far as float32 can tell


@inner
def edge_upper(graph: Graph, edge: Edge, q: Floats) -> int:
    """Set `q` to the bounds on a fitted edge's actions, and return the best action."""
    rest = graph.rests[edge.rest]
    for action in range(len(q)):
        q[action] = rest[action]
    for term in graph.terms[edge.first : edge.first + edge.size]:
        row, weight = graph.q[term.row], term.weight
        for action in range(len(q)):
            q[action] += weight * row[action]
    return best_of(q)


@inner
def fit(worker: Worker, edge: Edge, positions: Indices, probs: Floats) -> None:
    """Look for better weights for an edge, whose belief is given."""
    graph, lp, block = worker.graph, worker.simplex, np.int64(edge.block)
    states, q, n_states = members(worker.blocks, block), worker.by_action[0], len(graph.corners)
    is_first = edge.rest < 0
    edge.fitted, edge.traffic = graph.pages.counts[block], 0.0
    if is_first:
        adopt(worker, edge, positions, probs, np.int64(0))
    action = edge_upper(graph, edge, q)
    simplex.begin(lp, len(probs))
    corners, mix = worker.dense, worker.tune[0]
    for i in range(len(probs)):
        state = states[positions[i]]
        corners[i] = mix * graph.q[state, action] + (1 - mix) * graph.upper[state]
        lp.values[i], lp.row_of[positions[i]] = probs[i] / edge.mass, i
        lp.penalties[i] = corners[i] - worker.dynamics.floor
    tolerance = worker.tune[6] * worker.tune[31]
    for term in graph.terms[edge.first : edge.first + edge.size]:
        if term.row >= n_states:
            _offer(worker, term.row - n_states, action)
    rounds = int(worker.tune[2] if is_first else worker.tune[2] + worker.tune[13])
    for k in range(rounds):
        count = _shortlist(worker, block, positions, action, k == 0)
        is_known = k == 0 and count == 1 and lp.offer_scores[0] > 1 - _SAME_BELIEF
        for node in lp.offers[:count]:
            _offer(worker, node, action)
        columns = lp.shape[1]
        pivots = simplex.optimise(lp, tolerance, 2 * columns)
        worker.work[0] += (pivots * (columns + 12) + count * lp.shape[2]) * (len(probs) + 24) // 4
        if is_known or (pivots == 0 and k > 0):
            break
    size = 0
    for i in range(len(probs)):
        lp.row_of[positions[i]] = -1
        if lp.basic[i] >= 0 and 1e-12 < lp.values[i] < 1e3 and size < simplex.MAX_POINTS:
            worker.terms[size].row = n_states + lp.basic[i]
            worker.terms[size].weight = lp.values[i] * edge.mass
            size += 1
    if size > 0:
        adopt(worker, edge, positions, probs, size)


@inner
def _cost(worker: Worker, node: int, action: int) -> float:
    row, mix = worker.dynamics.n_states + node, worker.tune[0]
    return mix * worker.graph.q[row, action] + (1 - mix) * worker.graph.upper[row]


@inner
def _offer(worker: Worker, node: int, action: int) -> None:
    lp, floor = worker.simplex, worker.dynamics.floor
    for i in range(lp.shape[0]):
        lp.point[i] = 0.0
    positions, probs = belief_of(worker.graph, node)
    gain = floor - _cost(worker, node, action)
    for k in range(len(probs)):
        i = lp.row_of[positions[k]]
        if i >= 0:
            lp.point[i] = probs[k]
            gain += probs[k] * lp.penalties[i]
    simplex.offer(lp, node, gain)
    worker.work[0] += 4 * (len(probs) + lp.shape[0])


@inner
def _shortlist(worker: Worker, block: int, positions: Indices, action: int, by_near: bool) -> int:
    """List the points that would gain at the present duals: the nearest, or those that gain most."""
    lp, pages, n = worker.simplex, worker.graph.pages, len(positions)
    values, insides, overlaps = worker.lanes[0], worker.lanes[1], worker.lanes[2]
    plane, belief = worker.column[:n], worker.singles[:n]
    centre = worker.dense[0]
    for i in range(n):
        plane[i] = worker.dense[i] - lp.duals[i] - centre
        belief[i] = lp.values[i] if lp.values[i] > 1e-18 else 0.0
    is_whole = n == len(members(worker.blocks, block))
    penalty, tolerance = centre - worker.dynamics.floor, worker.tune[6] * worker.tune[31]
    wanted, count, worst, page = min(int(worker.tune[1]), 2 * n), 0, 0, pages.newest[block]
    while page >= 0:
        record = pages.pages[page]
        lines, size = pages.lines[record.line :], record.size
        dot_rows(lines, positions, plane, values)
        if not is_whole:
            sum_rows(lines, positions, plane, insides)
        if by_near:
            overlap_rows(lines, positions, belief, overlaps)
        for lane in range(size):
            if by_near and count == wanted and overlaps[lane] <= lp.offer_scores[worst]:
                continue
            node = np.int64(pages.owners[page, lane])
            if by_near and overlaps[lane] > 1 - _SAME_BELIEF and worker.tune[14] == 0:
                lp.offers[0], lp.offer_scores[0] = node, overlaps[lane]
                return 1
            gain = centre + values[lane] - _cost(worker, node, action)
            if not is_whole and insides[lane] < 1 - _SAME_BELIEF:
                gain -= penalty * (1 - insides[lane])
            score = overlaps[lane] if by_near else gain
            if gain > tolerance and (count < wanted or score > lp.offer_scores[worst]):
                slot = count if count < wanted else worst
                lp.offers[slot], lp.offer_scores[slot] = node, score
                count = min(count + 1, wanted)
                for j in range(count):
                    if lp.offer_scores[j] < lp.offer_scores[worst]:
                        worst = j
        worker.work[0] += 4 * n + 100
        page = record.older
    return count


@inner
def adopt(worker: Worker, edge: Edge, positions: Indices, probs: Floats, size: int) -> None:
    """Give an edge the first `size` of `worker.terms`, unless its present bound is better."""
    graph, terms, rest, q = worker.graph, worker.terms, worker.by_action[1], worker.by_action[2]
    states, residual = members(worker.blocks, np.int64(edge.block)), worker.dense
    for i in range(len(states)):
        residual[i] = 0.0
    for i in range(len(probs)):
        residual[positions[i]] = probs[i]
    for term in terms[:size]:
        places, chances = belief_of(graph, term.row - worker.dynamics.n_states)
        for k in range(len(chances)):
            residual[places[k]] -= term.weight * chances[k]
        worker.work[0] += 2 * len(chances)
    for action in range(len(q)):
        rest[action] = 0.0
    # States become terms, and so nodes, only where that does not multiply the nodes.
    follows_states = graph.pages.counts[edge.block] >= worker.tune[4] * len(states)
    overshoot = misfit = 0.0
    for i in range(len(states)):
        mass = residual[i]
        misfit += abs(mass)
        if mass <= 0:
            overshoot -= mass
        elif follows_states and size < MAX_TERMS and mass > 1e-3 * edge.mass:
            terms[size].row, terms[size].weight = states[i], mass
            size += 1
        else:
            corner = graph.q[states[i]]
            for action in range(len(q)):
                rest[action] += mass * corner[action]
    for action in range(len(q)):
        rest[action] -= overshoot * worker.dynamics.floor
        q[action] = rest[action]
    for term in terms[:size]:
        for action in range(len(q)):
            q[action] += term.weight * graph.q[term.row, action]
    worker.work[0] += (len(probs) + size) * len(q) // 2 + 3 * len(states)
    value, is_exact = q[best_of(q)], size == 1 and misfit < 1e-10 * edge.mass
    if edge.rest < 0:
        edge.rest = claim(worker.pools, np.int64(pools.RESTS), np.int64(1))
    elif q[edge_upper(graph, edge, q)] < value and not (is_exact or edge.fitted == EXACT):
        return
    if size > edge.capacity:
        edge.capacity = size + size // 2
        edge.first = claim(worker.pools, np.int64(pools.TERMS), np.int64(edge.capacity))
    for k in range(size):
        graph.terms[edge.first + k] = terms[k]
    for action in range(len(q)):
        graph.rests[edge.rest, action] = rest[action]
    edge.size = size
    if is_exact:
        edge.fitted = EXACT
