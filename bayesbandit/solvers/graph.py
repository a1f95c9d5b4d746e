"""Growing the graph of beliefs: nodes, their successors, and edges."""

import numpy as np

from bayesbandit.models.arrays import Floats
from bayesbandit.solvers import pools
from bayesbandit.solvers.blocks import branches_of, members, position
from bayesbandit.solvers.dynamics import Indices
from bayesbandit.solvers.native.structs import inner, view
from bayesbandit.solvers.pages import Singles, add_column
from bayesbandit.solvers.pools import claim
from bayesbandit.solvers.state import Graph, Records, Worker


@inner
def belief_of(graph: Graph, node: int) -> tuple[Indices, Floats]:
    start = graph.nodes[node].start
    end = start + graph.nodes[node].size
    return graph.positions[start:end], graph.probs[start:end]


@inner
def add_node(worker: Worker, block: int, positions: Indices, probs: Floats, least: float) -> int:
    """A node for a belief, normalised without its entries up to `least`. Not yet `publish`ed."""
    dynamics, graph, states = worker.dynamics, worker.graph, members(worker.blocks, block)
    size, total = 0, 0.0
    for prob in probs:
        if prob > least:
            size += 1
            total += prob
    node = claim(worker.pools, np.int64(pools.NODES), np.int64(1))
    record = graph.nodes[node]
    record.start, record.size = claim(worker.pools, np.int64(pools.ENTRIES), size), size
    record.block, record.corner, record.vector, record.scored = block, -1, -1, 0
    record.lower, record.visits = -np.inf, 0
    q = graph.q[dynamics.n_states + node]
    for action in range(len(q)):
        graph.choices[node, action].first, graph.choices[node, action].bounded = -1, 0
        q[action] = 0.0
    k = record.start
    for i in range(len(probs)):
        if probs[i] > least:
            prob, corner = probs[i] / total, graph.q[states[positions[i]]]
            graph.positions[k], graph.probs[k] = positions[i], prob
            k += 1
            for action in range(len(q)):
                q[action] += prob * corner[action]
    graph.upper[dynamics.n_states + node] = q[best_of(q)]
    worker.work[0] += size * (8 + len(q))
    return node


@inner
def publish(worker: Worker, node: int) -> None:
    """Offer a node as a point to interpolate between."""
    block = np.int64(worker.graph.nodes[node].block)
    column = worker.column[: len(members(worker.blocks, block))]
    for i in range(len(column)):
        column[i] = 0.0
    positions, probs = belief_of(worker.graph, node)
    for i in range(len(probs)):
        column[positions[i]] = probs[i] if probs[i] > 1e-18 else 0.0  # subnormals are slow
    add_column(worker.graph.pages, block, node, column)


@inner
def predict(worker: Worker, node: int, action: int) -> None:
    """Fill `worker.successors` by Bayes' rule, unless they are this choice's already."""
    dynamics, blocks, out = worker.dynamics, worker.blocks, worker.successors
    if out.choice[0] == node * dynamics.n_actions + action:
        return
    out.choice[0] = node * dynamics.n_actions + action
    block = np.int64(worker.graph.nodes[node].block)
    moves, sensors, states = dynamics.moves, dynamics.sensors, members(blocks, block)
    starts, sensed = moves.starts[moves.matrix[action]], sensors.starts[sensors.matrix[action]]
    positions, probs = belief_of(worker.graph, node)
    count = work = 0
    for i in range(len(probs)):
        state = states[positions[i]]
        for k in range(starts[state], starts[state + 1]):
            reached = moves.columns[k]
            out.reached[count] = reached
            count += out.by_state[reached] == 0
            # The floor keeps an underflow from listing a state twice.
            out.by_state[reached] += max(probs[i] * moves.probs[k], 1e-200)
        work += starts[state + 1] - starts[state]
    branches = branches_of(dynamics, blocks, block, action)
    for j in range(len(branches)):
        out.branch_of[branches[j].signal], out.ends[j] = j, branches[j].start
    for reached in out.reached[:count]:
        mass, out.by_state[reached] = out.by_state[reached], 0.0
        home, place = blocks.home[reached, 0], blocks.home[reached, 1]
        for k in range(sensed[reached], sensed[reached + 1]):
            j, prob = out.branch_of[sensors.columns[k]], mass * sensors.probs[k]
            end, target = np.uint64(out.ends[j]), np.int64(branches[j].target)
            out.positions[end] = place if target == home else position(blocks, target, reached)
            out.probs[end], out.singles[end] = prob, prob if prob > 1e-18 else 0.0
            out.ends[j] += 1
        work += 2 * (sensed[reached + 1] - sensed[reached])
    worker.work[0] += 3 * work + 50


@inner
def successor(worker: Worker, node: int, action: int, j: int) -> tuple[Indices, Floats, Singles]:
    """The unnormalised belief after branch j, valid until another choice is predicted."""
    predict(worker, node, action)
    out, block = worker.successors, np.int64(worker.graph.nodes[node].block)
    start, end = branches_of(worker.dynamics, worker.blocks, block, action)[j].start, out.ends[j]
    return out.positions[start:end], out.probs[start:end], out.singles[start:end]


@view
def expand(worker: Worker, node: int, action: int) -> Records:
    """A choice's edges, made if need be. The caller holds the node's lock."""
    graph, choice = worker.graph, worker.graph.choices[node, action]
    if choice.first < 0:
        predict(worker, node, action)
        out, block = worker.successors, np.int64(graph.nodes[node].block)
        branches = branches_of(worker.dynamics, worker.blocks, block, action)
        size = 0
        for j in range(len(branches)):
            size += out.ends[j] > branches[j].start
        k = first = claim(worker.pools, np.int64(pools.EDGES), size)
        for j in range(len(branches)):
            if out.ends[j] > branches[j].start:
                edge, mass = graph.edges[k], 0.0
                k += 1
                for prob in out.probs[branches[j].start : out.ends[j]]:
                    mass += prob
                edge.mass, edge.branch, edge.block = mass, j, branches[j].target
                edge.lower, edge.vector, edge.scored = -np.inf, -1, 0
                edge.first, edge.size, edge.capacity = 0, 0, 0
                edge.rest, edge.fitted, edge.traffic = -1, -1, 0.0
        positions, probs = belief_of(graph, node)
        states, reward = members(worker.blocks, block), 0.0
        for i in range(len(probs)):
            reward += probs[i] * worker.dynamics.rewards[action, states[positions[i]]]
        choice.reward, choice.size, choice.first = reward, size, first
    return graph.edges[choice.first : choice.first + choice.size]


@inner
def best_of(values: Floats) -> int:
    best = 0
    for i in range(1, len(values)):
        if values[i] > values[best]:
            best = i
    return best


@inner
def uniform(worker: Worker) -> float:
    """A draw from [0, 1), by SplitMix64."""
    worker.random[0] += np.uint64(0x9E3779B97F4A7C15)
    z = worker.random[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
