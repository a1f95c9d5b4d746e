"""A convex value function, and its policy, as the upper envelope of alpha vectors.

Vectors are grouped in blocks. A block's vectors are stored only over the block's states, and equal
one constant, `floor`, everywhere else. A belief costs its non-zero entries times the vectors of the
blocks that hold them.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

_DENSE = 0.15  # past this share of non-zero entries, a matrix product beats the sparse loop
_SCORES = 2**20  # that one product makes


class _Lookup(NamedTuple):
    """State s is in `blocks[starts[s]:starts[s + 1]]`, with its values from `row_starts` on.

    The first `planned` blocks are all but the fallback: a last block of one vector over all states.
    """

    starts: Ints
    blocks: Ints
    row_starts: Ints
    vector_starts: Ints
    values: Floats
    floor: float
    planned: int


@dataclass(frozen=True, eq=False, repr=False)
class AlphaVectors:
    """Vectors over `n_states` states. The fields are all that needs saving.

    Block k has the states `states[state_starts[k]:state_starts[k + 1]]` and the vectors numbered
    `vector_starts[k]:vector_starts[k + 1]`. `values` has each block's [states, vectors] matrix in
    turn, and `actions` the position of each vector's action.
    """

    n_states: int
    floor: float
    state_starts: Ints
    states: Ints
    vector_starts: Ints
    values: Floats
    actions: Ints

    def __post_init__(self) -> None:
        # Kernels do not check indices, and these arrays may come from a file.
        heights, widths = np.diff(self.state_starts), np.diff(self.vector_starts)
        if not (
            len(heights) == len(widths) > 0
            and self.state_starts[0] == self.vector_starts[0] == 0
            and min(heights.min(), widths.min()) > 0
            and (heights.sum(), widths.sum()) == (len(self.states), len(self.actions))
            and heights @ widths == len(self.values)
            and 0 <= self.states.min() <= self.states.max() < self.n_states
        ):
            raise ValueError("the arrays of these alpha vectors do not fit each other")

    @classmethod
    def from_blocks(
        cls, n_states: int, floor: float, blocks: Sequence[tuple[ArrayLike, ArrayLike, ArrayLike]]
    ) -> "AlphaVectors":
        """From each block's states [n], vectors [k, n] and action positions [k]."""
        states, vectors, actions = ([np.asarray(block[i]) for block in blocks] for i in range(3))
        return cls(
            n_states,
            float(floor),
            np.cumsum([0, *map(len, states)]),
            np.concatenate(states, dtype=np.int64),
            np.cumsum([0, *map(len, actions)]),
            np.concatenate([part.T.ravel() for part in vectors], dtype=np.float64),
            np.concatenate(actions, dtype=np.int64),
        )

    @classmethod
    def from_dense(cls, vectors: Floats, actions: ArrayLike) -> "AlphaVectors":
        """From vectors [k, states] and the position of each one's action."""
        n_states = vectors.shape[1]
        return cls.from_blocks(n_states, 0.0, [(np.arange(n_states), vectors, actions)])

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"AlphaVectors({len(self)} vectors over {self.n_states} states)"

    def blocks(self) -> Iterator[tuple[Ints, Floats, Ints]]:
        """Each block's states [n], vectors [k, n] and action positions [k], as views."""
        for k, start in enumerate(self._value_starts[:-1]):
            states = self.states[self.state_starts[k] : self.state_starts[k + 1]]
            actions = self.actions[self.vector_starts[k] : self.vector_starts[k + 1]]
            values = self.values[start : self._value_starts[k + 1]]
            yield states, values.reshape(len(states), -1).T, actions

    def dense(self) -> Floats:
        """The vectors as one matrix [vectors, states]."""
        matrix = np.full((len(self), self.n_states), self.floor)
        for first, (states, vectors, _) in zip(self.vector_starts, self.blocks(), strict=False):
            matrix[first : first + len(vectors), states] = vectors
        return matrix

    def best(self, states: NDArray[Any], probs: Floats) -> tuple[int, float, bool]:
        """The best vector's number and value, at the belief with `probs` on `states`.

        Last comes whether the belief is spread: whether no block that was planned for holds it all.
        """
        return _best(states.astype(np.int32, copy=False), probs, self._lookup)

    def best_rows(self, beliefs: Any) -> tuple[Ints, Floats]:
        """The best vector's number and value for each row of a CSR matrix [beliefs, states]."""
        if beliefs.shape[1] != self.n_states:
            raise ValueError(f"beliefs have {beliefs.shape[1]} states, not {self.n_states}")
        is_one_matrix = self.state_starts[1] == len(self.states) == self.n_states
        count = beliefs.shape[0]
        if is_one_matrix and count > 1 and beliefs.nnz > _DENSE * count * self.n_states:
            return self._best_by_products(beliefs)
        starts, states = beliefs.indptr.astype(np.int64), beliefs.indices.astype(np.int32)
        return _best_rows(starts, states, beliefs.data, self._lookup)

    def _best_by_products(self, beliefs: Any) -> tuple[Ints, Floats]:
        matrix, count = self.values.reshape(self.n_states, -1), beliefs.shape[0]
        winners, values = np.empty(count, np.int64), np.empty(count)
        step = max(_SCORES // max(matrix.shape), 1)
        for first in range(0, count, step):
            rows = slice(first, first + step)
            scores = beliefs[rows].toarray()[:, self.states] @ matrix
            winners[rows] = scores.argmax(axis=1)
            values[rows] = scores[np.arange(len(scores)), winners[rows]]
        return winners, values

    @functools.cached_property
    def _value_starts(self) -> Ints:
        return np.cumsum([0, *(np.diff(self.state_starts) * np.diff(self.vector_starts))])

    @functools.cached_property
    def _lookup(self) -> _Lookup:
        heights, widths = np.diff(self.state_starts), np.diff(self.vector_starts)
        block = np.repeat(np.arange(len(heights)), heights)
        row = np.arange(len(block)) - self.state_starts[block]
        row_start = self._value_starts[block] + row * widths[block]
        order = np.argsort(self.states, kind="stable")
        starts = np.searchsorted(self.states[order], np.arange(self.n_states + 1))
        has_fallback = len(heights) > 1 and (heights[-1], widths[-1]) == (self.n_states, 1)
        by_state = starts, block[order], row_start[order]
        planned = len(heights) - has_fallback
        return _Lookup(*by_state, self.vector_starts, self.values, self.floor, planned)


@kernel(fastmath={"contract"})
def _best(states: NDArray[np.int32], probs: Floats, lookup: _Lookup) -> tuple[int, float, bool]:
    starts, blocks, row_starts, vector_starts, values, floor, planned = lookup
    scores = np.empty(vector_starts[-1])
    inside = np.zeros(len(vector_starts) - 1)
    total = 0.0
    for i in range(len(states)):
        prob = probs[i]
        total += prob
        for k in range(starts[states[i]], starts[states[i] + 1] if prob > 0 else 0):
            block = blocks[k]
            part = scores[vector_starts[block] : vector_starts[block + 1]]
            row = values[row_starts[k] :]
            if inside[block] == 0:
                part[:] = 0.0
            inside[block] += prob
            for j in range(len(part)):
                part[j] += prob * row[j]
    winner, value, is_spread = 0, -np.inf, True
    for block in range(len(inside)):
        if inside[block] > 0:
            is_spread &= block >= planned or inside[block] < total
            outside = floor * (total - inside[block])
            for j in range(vector_starts[block], vector_starts[block + 1]):
                if scores[j] + outside > value:
                    winner, value = j, scores[j] + outside
    return winner, floor * total if value == -np.inf else value, is_spread


@kernel
def _best_rows(
    starts: Ints, states: NDArray[np.int32], probs: Floats, lookup: _Lookup
) -> tuple[Ints, Floats]:
    winners, values = np.empty(len(starts) - 1, np.int64), np.empty(len(starts) - 1)
    for i in range(len(winners)):
        first, last = starts[i], starts[i + 1]
        winners[i], values[i], _ = _best(states[first:last], probs[first:last], lookup)
    return winners, values
