"""Sum the hidden states out of episodes: the scaled forward-backward algorithm (Rabiner 1989).

The forward pass gives an episode's likelihood. The backward pass gives how often each cell of the
tables is expected to have been used, which is the gradient by that cell's log chance. A step costs
the action's transitions, for LANES particles at once. Where a step is so unlikely that the scaled
numbers cannot be trusted, that particle's episode is done again in logarithms.

All chances are cells of one table: the initial states', the transitions', and then a line of cells
for each observation and reward that was seen.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.native.kernels import inlined, inner
from bayesbandit.inference.native.lanes import FLOAT64_LANES as LANES
from bayesbandit.inference.native.lanes import load, spread, store
from bayesbandit.inference.tape.functions import exp, log
from bayesbandit.models.arrays import Floats, Ints

MOVE, BEFORE, AFTER, REWARD_EDGE, OBSERVATION_EDGE = range(5)
"""A step's columns. Its move is 2 * action + done. The others are where a line starts, or -1: one
by the state before the step, one by the state after it, and two by the transition."""

_UNSAFE = 1e-150
"""A step's scaled chance below which terms may have been lost to underflow."""


class Chain(NamedTuple):
    firsts: Ints
    """[moves, states + 1]: the cell at which the transitions from each state begin."""
    targets: Ints
    """By cell, the state that a transition leads to."""


class Block(NamedTuple):
    """Some episodes. `episodes` are bounds in `steps`, and `lines` bounds in the table."""

    steps: Ints
    episodes: Ints
    weights: Floats
    lines: Ints


class _Memory(NamedTuple):
    """Each is [any, LANES]."""

    chances: Floats
    """The table's cells, and after them a spare one for each transition. So has `counts`."""
    peaks: Floats
    """At the start of each line, the log of what its chances were divided by."""
    counts: Floats
    beliefs: Floats
    scales: Floats
    ahead: Floats
    """The backward messages of two steps."""
    sums: Floats


@kernel
def forward_backward(
    chain: Chain, block: Block, logs: Floats, backward: bool
) -> tuple[Floats, Floats]:
    """Log likelihoods [episodes, particles] from `logs` [cells, particles]; and with `backward`,
    the gradient of their weighted sum by `logs`."""
    (cells, particles), states = logs.shape, chain.firsts.shape[1] - 1
    longest, size = 0, cells + len(chain.targets)
    for i in range(len(block.weights)):
        longest = max(longest, block.episodes[i + 1] - block.episodes[i])
    memory = _Memory(
        *(_aligned(size), _aligned(cells), _aligned(size), _aligned((longest + 1) * states)),
        *(_aligned(longest), _aligned(2 * states), _aligned(2)),
    )
    results = np.empty((len(block.weights), particles))
    counts = np.empty((cells if backward else 0, particles))
    for first in range(0, particles, LANES):
        lanes = min(LANES, particles - first)
        _exponentiate(logs, first, lanes, block.lines, memory)
        for i in range(len(block.weights)):
            steps = block.steps[block.episodes[i] : block.episodes[i + 1]]
            _forward(chain, steps, memory)
            if backward:
                _backward(chain, steps, block.weights[i], memory)
            _add_logs(len(steps), memory)
            for lane in range(lanes):
                results[i, first + lane] = memory.sums[0, lane]
                if memory.sums[1, lane] > 0:
                    results[i, first + lane] = log_filter(chain, steps, logs, first + lane)[1][-1]
        for cell in range(len(counts)):
            for lane in range(lanes):
                counts[cell, first + lane] = memory.counts[cell, lane]
    return results, counts


@kernel
def _aligned(rows: int) -> Floats:
    raw = np.empty(rows * LANES + 8)
    start = (64 - np.int64(raw.ctypes.data) % 64) // 8
    return raw[start : start + rows * LANES].reshape(rows, LANES)


@inlined
def _add(matrix: Floats, row: int, value: Floats) -> None:
    store(matrix, row, load(matrix, row) + value)


@inner
def _exponentiate(logs: Floats, first: int, lanes: int, lines: Ints, memory: _Memory) -> None:
    chances, peaks, width = memory.chances, memory.peaks, memory.chances.shape[1]
    for cell in range(len(logs)):
        if lanes == LANES:
            store(chances, cell, load(logs[cell, first:], 0))
        else:
            for lane in range(LANES):
                chances[cell, lane] = logs[cell, first + min(lane, lanes - 1)]
        store(memory.counts, cell, spread(0.0))
    for line in range(len(lines) - 1):
        peak = load(chances, lines[line])
        for cell in range(lines[line] + 1, lines[line + 1]):
            peak = max(peak, load(chances, cell))
        peak = max(peak, spread(-1e300))
        store(peaks, lines[line], peak)
        for cell in range(lines[line], lines[line + 1]):
            _add(chances, cell, peak * spread(-1.0))
    flat = chances.flat
    for i in range(len(logs) * width):
        flat[i] = exp(flat[i])


@inlined
def _times(value: Floats, chances: Floats, line: int, index: int) -> Floats:
    return value * load(chances, line + index) if line >= 0 else value


@inlined
def _edges(chain: Chain, step: Ints, memory: _Memory) -> int:
    """How far from their cells the step's transitions have their chances.

    Evidence on transitions is multiplied into the spare cells, which keeps the inner loops plain.
    """
    move, paid, seen = step[MOVE], step[REWARD_EDGE], step[OBSERVATION_EDGE]
    if paid < 0 and seen < 0:
        return 0
    chances, base, spare = memory.chances, chain.firsts[move & ~1, 0], len(memory.peaks)
    for cell in range(chain.firsts[move, 0], chain.firsts[move, -1]):
        edge = _times(load(chances, cell), chances, paid, cell - base)
        store(chances, spare + cell, _times(edge, chances, seen, cell - base))
        store(memory.counts, spare + cell, spread(0.0))
    return spare


@inner
def _forward(chain: Chain, steps: Ints, memory: _Memory) -> None:
    chances, beliefs, states = memory.chances, memory.beliefs, chain.firsts.shape[1] - 1
    for state in range(states):
        store(beliefs, state, load(chances, state))
    shift, targets = spread(0.0), chain.targets
    for t in range(len(steps)):
        firsts, offset = chain.firsts[steps[t, MOVE]], _edges(chain, steps[t], memory)
        now, later = t * states, (t + 1) * states
        before, after = steps[t, BEFORE], steps[t, AFTER]
        for state in range(states):
            store(beliefs, later + state, spread(0.0))
        for state in range(states):
            here = _times(load(beliefs, now + state), chances, before, state)
            for cell in range(firsts[state], firsts[state + 1]):
                _add(beliefs, later + targets[np.uint64(cell)], here * load(chances, offset + cell))
        scale = spread(1e-300)
        for state in range(states):
            joint = _times(load(beliefs, later + state), chances, after, state)
            store(beliefs, later + state, joint)
            scale = scale + joint
        store(memory.scales, t, scale)
        inverse = spread(1.0) / scale
        for state in range(states):
            store(beliefs, later + state, load(beliefs, later + state) * inverse)
        for column in range(BEFORE, OBSERVATION_EDGE + 1):
            if steps[t, column] >= 0:
                shift = shift + load(memory.peaks, steps[t, column])
    store(memory.sums, 0, shift)


@inlined
def _count(counts: Floats, line: int, index: int, value: Floats) -> None:
    if line >= 0:
        _add(counts, line + index, value)


@inner
def _backward(chain: Chain, steps: Ints, weight: float, memory: _Memory) -> None:
    chances, beliefs, counts, ahead = memory.chances, memory.beliefs, memory.counts, memory.ahead
    states, targets = chain.firsts.shape[1] - 1, chain.targets
    for state in range(states):
        store(ahead, state, spread(weight))
    for t in range(len(steps) - 1, -1, -1):
        firsts, offset = chain.firsts[steps[t, MOVE]], _edges(chain, steps[t], memory)
        before, after = steps[t, BEFORE], steps[t, AFTER]
        inverse = spread(1.0) / load(memory.scales, t)
        for state in range(states):
            message = load(ahead, state)
            _count(counts, after, state, load(beliefs, (t + 1) * states + state) * message)
            store(ahead, states + state, _times(message * inverse, chances, after, state))
        for state in range(states):
            here = _times(load(beliefs, t * states + state), chances, before, state)
            message = spread(0.0)
            for cell in range(firsts[state], firsts[state + 1]):
                edge = load(chances, offset + cell) * load(ahead, states + targets[np.uint64(cell)])
                message = message + edge
                _add(counts, offset + cell, here * edge)
            _count(counts, before, state, here * message)
            store(ahead, state, _times(message, chances, before, state))
        base = chain.firsts[steps[t, MOVE] & ~1, 0]
        for cell in range(firsts[0], firsts[-1] if offset else 0):
            used = load(counts, offset + cell)
            _add(counts, cell, used)
            _count(counts, steps[t, REWARD_EDGE], cell - base, used)
            _count(counts, steps[t, OBSERVATION_EDGE], cell - base, used)
    for state in range(states):
        _add(counts, state, load(beliefs, state) * load(ahead, state))


@inner
def _add_logs(length: int, memory: _Memory) -> None:
    """Complete the log likelihood in the first row of `sums`; the second is positive if unsafe."""
    worst, flat = spread(-np.inf), memory.scales.flat
    for i in range(length * memory.scales.shape[1]):
        flat[i] = log(flat[i])
    for t in range(length):
        _add(memory.sums, 0, load(memory.scales, t))
        worst = max(worst, load(memory.scales, t) * spread(-1.0))
    store(memory.sums, 1, worst + spread(math.log(_UNSAFE)))


@kernel
def log_filter(chain: Chain, steps: Ints, logs: Floats, particle: int) -> tuple[Floats, Floats]:
    """Before each step and at the end: the log joint chance of each state and all that was seen,
    and the log of their sum."""
    states = chain.firsts.shape[1] - 1
    joint, totals = np.full((len(steps) + 1, states), -np.inf), np.full(len(steps) + 1, -np.inf)
    for state in range(states):
        joint[0, state] = logs[state, particle]
    totals[0] = 0.0
    for t in range(len(steps)):
        move = steps[t, MOVE]
        for state in range(states):
            if joint[t, state] == -np.inf:
                continue
            for cell in range(chain.firsts[move, state], chain.firsts[move, state + 1]):
                target, edge = chain.targets[cell], cell - chain.firsts[move & ~1, 0]
                term = joint[t, state] + logs[cell, particle]
                for column in range(BEFORE, OBSERVATION_EDGE + 1):
                    index = state if column == BEFORE else target if column == AFTER else edge
                    if steps[t, column] >= 0:
                        term += logs[steps[t, column] + index, particle]
                joint[t + 1, target] = np.logaddexp(joint[t + 1, target], term)
                totals[t + 1] = np.logaddexp(totals[t + 1], term)
    return joint, totals
