"""Growing the graph of beliefs: nodes, their successors, and edges."""

import numpy as np

from bayesbandit.inference.native.atomics import exchange
from bayesbandit.inference.native.kernels import inner, view
from bayesbandit.models.arrays import Floats
from bayesbandit.solvers.dynamics import Indices
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import branches_of, members, position
from bayesbandit.solvers.storage.pages import LANES, NEGLIGIBLE, Singles, add_column
from bayesbandit.solvers.storage.pools import claim
from bayesbandit.solvers.storage.state import Graph, Records, Worker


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
    node = claim(worker.pools, pools.NODES, 1)
    record = graph.nodes[node]
    record.start, record.size = claim(worker.pools, pools.ENTRIES, size), size
    record.block, record.corner, record.vector, record.scored = block, -1, -1, 0
    record.lower, record.visits, record.costs = -np.inf, 0, -1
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
    """Offer a node as a point to interpolate between: its belief, then its cost for each action."""
    graph, block = worker.graph, worker.graph.nodes[node].block
    size, n_actions = len(members(worker.blocks, block)), worker.dynamics.n_actions
    column = worker.column[: size + n_actions]
    for i in range(size):
        column[i] = 0.0
    positions, probs = belief_of(graph, node)
    for i in range(len(probs)):
        column[positions[i]] = probs[i] if probs[i] > NEGLIGIBLE else 0.0
    for action in range(n_actions):
        column[size + action] = cost(worker, worker.dynamics.n_states + node, action) - graph.centre
    graph.nodes[node].costs = add_column(graph.pages, block, node, column) + size * LANES


@inner
def cost(worker: Worker, row: int, action: int) -> float:
    """What a mixture pays for a row, when `action` is its best so far.

    That action's bound alone would only let another action become the best.
    """
    return (worker.graph.q[row, action] + worker.graph.upper[row]) / 2


@inner
def corner_node(worker: Worker, block: int, state: int) -> int:
    """The node that is certain of a state, made if need be. It updates that state's row."""
    graph = worker.graph
    if graph.corners[state] < 0:
        positions, probs = worker.successors.reached[:1], worker.dense[:1]
        positions[0], probs[0] = position(worker.blocks, block, state), 1.0
        node = add_node(worker, block, positions, probs, 0.0)
        graph.nodes[node].corner = state
        exchange(graph.corners, state, node)
    return graph.corners[state]


@inner
def predict(worker: Worker, node: int, action: int) -> None:
    """Fill `worker.successors` by Bayes' rule, unless they are this choice's already."""
    dynamics, blocks, out = worker.dynamics, worker.blocks, worker.successors
    if out.choice[0] == node * dynamics.n_actions + action:
        return
    out.choice[0] = node * dynamics.n_actions + action
    block = worker.graph.nodes[node].block
    states = members(blocks, block)
    moves, sensors = dynamics.moves[action], dynamics.sensors[action]
    starts, sensed = moves.starts, sensors.starts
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
            end, target = np.uint64(out.ends[j]), branches[j].target
            out.positions[end] = place if target == home else position(blocks, target, reached)
            out.probs[end], out.singles[end] = prob, prob if prob > NEGLIGIBLE else 0.0
            out.ends[j] += 1
        work += 2 * (sensed[reached + 1] - sensed[reached])
    worker.work[0] += 3 * work + 50


@inner
def successor(worker: Worker, node: int, action: int, j: int) -> tuple[Indices, Floats, Singles]:
    """The unnormalised belief after branch j, valid until another choice is predicted."""
    predict(worker, node, action)
    out, block = worker.successors, worker.graph.nodes[node].block
    start, end = branches_of(worker.dynamics, worker.blocks, block, action)[j].start, out.ends[j]
    return out.positions[start:end], out.probs[start:end], out.singles[start:end]


@view
def expand(worker: Worker, node: int, action: int) -> Records:
    """A choice's edges, made if need be. The caller holds the node's lock."""
    graph, choice = worker.graph, worker.graph.choices[node, action]
    if choice.first < 0:
        predict(worker, node, action)
        out, block = worker.successors, graph.nodes[node].block
        branches = branches_of(worker.dynamics, worker.blocks, block, action)
        size = 0
        for j in range(len(branches)):
            size += out.ends[j] > branches[j].start
        k = first = claim(worker.pools, pools.EDGES, size)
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
