"""The exact filter's step and draws from sparse rows. Cost follows the belief's support, not S.

A matrix is the tuple (indptr, indices, data) of a CSR array with sorted indices.
"""

from typing import Any

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Bools, Floats, Ints

Matrix = tuple[Any, Any, Floats]


@kernel
def predict(moves: Matrix, states: Any, probs: Floats) -> tuple[Any, Floats]:
    """The sparse vector b T, with distinct sorted int32 indices."""
    starts, targets, chances = moves
    count, low, high = 0, len(starts), 0
    for state in states:
        count += starts[state + 1] - starts[state]
        low = min(low, targets[starts[state]])
        high = max(high, targets[starts[state + 1] - 1])
    if high - low > 16 * count:  # sorting a few entries beats scanning a wide range
        return _predict_scattered(moves, states, probs, count)
    sums = np.zeros(high - low + 1)
    for i, state in enumerate(states):
        for entry in range(starts[state], starts[state + 1]):
            sums[targets[entry] - low] += probs[i] * chances[entry]
    reached, kept = np.empty(len(sums), np.int32), 0
    for offset in range(len(sums)):
        if sums[offset] > 0:
            reached[kept], sums[kept] = low + offset, sums[offset]
            kept += 1
    return reached[:kept], sums[:kept]


@kernel
def _predict_scattered(moves: Matrix, states: Any, probs: Floats, count: int) -> tuple[Any, Floats]:
    starts, targets, chances = moves
    reached, terms, filled = np.empty(count, np.int32), np.empty(count), 0
    in_order = True
    for i, state in enumerate(states):
        for entry in range(starts[state], starts[state + 1]):
            in_order &= filled == 0 or targets[entry] > reached[filled - 1]
            reached[filled], terms[filled] = targets[entry], probs[i] * chances[entry]
            filled += 1
    if in_order:
        return reached, terms
    distinct, sums, kept = np.empty(count, np.int32), np.zeros(count), 0
    for i in np.argsort(reached):
        if kept == 0 or reached[i] != distinct[kept - 1]:
            distinct[kept] = reached[i]
            kept += 1
        sums[kept - 1] += terms[i]
    return distinct[:kept], sums[:kept]


@kernel
def update(
    moves: Matrix,
    sensor: Matrix,
    belief: tuple[Any, Floats],
    observation: int,
    terminal: Bools,
    done: bool,
) -> tuple[Any, Floats, float]:
    """The next belief's states and probabilities, and the chance of what was seen."""
    states, probs = predict(moves, belief[0], belief[1])
    kept, evidence = 0, 0.0
    for i, state in enumerate(states):
        joint = probs[i] * _entry(sensor, state, observation) if terminal[state] == done else 0.0
        if joint > 0:
            states[kept], probs[kept] = state, joint
            kept += 1
            evidence += joint
    return states[:kept].copy(), probs[:kept] / evidence, evidence


@kernel(inline="always")
def _entry(matrix: Matrix, row: int, column: int) -> float:
    """Column -1 stands for any column."""
    starts, columns, values = matrix
    if column < 0:
        return 1.0
    low, high = starts[row], starts[row + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return values[low] if columns[low] == column else 0.0


@kernel
def column(matrix: Matrix, rows: Ints, which: int) -> Floats:
    result = np.empty(len(rows))
    for i, row in enumerate(rows):
        result[i] = _entry(matrix, row, which)
    return result


@kernel
def draw(matrix: Matrix, rows: Ints, uniforms: Floats) -> tuple[Ints, bool]:
    """A column from each of `rows`, and whether any row had a choice."""
    starts, columns, chances = matrix
    result, is_random = np.empty(len(rows), np.int64), False
    for i, row in enumerate(rows):
        entry, last, left = starts[row], starts[row + 1] - 1, uniforms[i]
        is_random |= entry < last
        while entry < last and left >= chances[entry]:
            left -= chances[entry]
            entry += 1
        result[i] = columns[entry]
    return result, is_random
