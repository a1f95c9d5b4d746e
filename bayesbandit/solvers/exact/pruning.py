"""Keeping, of a set of vectors, those that are best at some belief (White and Lark, 1991).

Each candidate is tested against the vectors kept so far. Where it beats them all, the candidate
that is best at that belief is kept, and the test is repeated. That is one linear program per
candidate and per kept vector. The candidates are the sums u + w of two sets, and are never stored:
the best sum at a belief is the sum of the best. Sets are matrices [states, vectors].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.solvers.exact.simplex import Basis, advantage, closest, score, work_space

# Relative to the scale of the values: a vector that adds less than this is dropped.
TOLERANCE = 1e-11
_TIE = 1e-14
# Candidates times kept numbers in one slice of work: a few hundredths of a second.
_SLICE = 20_000_000
# A kept sum is sure to be needed if, at some belief, it beat all other candidates outright.
_LEFT, _RIGHT, _IS_SURE = range(3)


class _Side(NamedTuple):
    """One of the two sets. `rank` breaks ties: it is the value at a belief with no zeros."""

    vectors: Floats
    rank: Floats


class Pruner:
    """`loss` bounds how much the prunings so far have lowered the envelope, all added up.

    `check` is called between slices of work with the bytes that are needed, and may raise.
    """

    def __init__(self, scale: float, check: Callable[[float], None]) -> None:
        self.scale, self.check, self.loss = scale, check, 0.0

    def useful_sums(self, left: Floats, right: Floats) -> tuple[Ints, Ints]:
        """The pairs of columns whose sums make up the envelope of all sums."""
        varies = _varies(left), _varies(right)
        if not (varies[0] & varies[1]).any():
            # Two pruned sets that differ on separate states: every sum is best somewhere.
            self.check(24.0 * left.size * right.shape[1])
            return np.divmod(np.arange(left.shape[1] * right.shape[1]), right.shape[1])
        states = varies[0] | varies[1]
        pairs = self._filter(left[states], right[states])
        return pairs[:, _LEFT], pairs[:, _RIGHT]

    def useful(self, vectors: Floats) -> Ints:
        """The columns that make up the envelope."""
        return self._filter_one(vectors)[:, _LEFT]

    def minimal(self, vectors: Floats) -> Ints:
        """`useful`, less any that those kept after it have made redundant."""
        pairs = self._filter_one(vectors)
        chosen = pairs[np.argsort(-pairs[:, _IS_SURE], kind="stable"), _LEFT]
        kept = self._scaled(vectors[np.ix_(_varies(vectors), chosen)])
        basis, done, count = work_space(*kept.shape), int(pairs[:, _IS_SURE].sum()), len(chosen)
        while done < count > 1:
            self.check(kept.nbytes)
            done, count, loss = _thin(kept, chosen, done, count, basis)
            self.loss += loss * self.scale
        return np.sort(chosen[:count])

    def rise(self, new: Floats, old: Floats) -> float:
        """An upper bound, 0 or more, on how far the envelope of `new` exceeds that of `old`."""
        others, basis, most = self._scaled(old), work_space(*old.shape), 0.0
        for vector in self._scaled(new.T):
            self.check(others.nbytes)
            most = max(most, advantage(vector, others, old.shape[1], most, np.inf, basis)[1])
        return most * self.scale

    def _scaled(self, vectors: Floats) -> Floats:
        return np.ascontiguousarray(vectors / self.scale)

    def _filter_one(self, vectors: Floats) -> Ints:
        varying = vectors[_varies(vectors)]
        if not len(varying):
            return np.zeros((1, 3), np.int64)
        return self._filter(varying, np.zeros((len(varying), 1)))

    def _filter(self, left: Floats, right: Floats) -> Ints:
        n_states, sizes = len(left), (left.shape[1], right.shape[1])
        inside = 1 + np.sin(np.arange(1, n_states + 1)) / 2
        sides = [_Side(part, inside @ part) for part in map(self._scaled, (left, right))]
        pairs = np.array([[sides[0].rank.argmax(), sides[1].rank.argmax(), 0]])
        kept = sides[0].vectors[:, pairs[:, _LEFT]] + sides[1].vectors[:, pairs[:, _RIGHT]]
        done, count, loss = 0, 1, 0.0
        while done < math.prod(sizes):
            room = 2 * max(count, sum(sizes)) if count == len(pairs) else len(pairs)
            self.check(8.0 * n_states * (3 * room + 2 * sum(sizes)))
            if room > len(pairs):
                pairs, kept, old = np.resize(pairs, (room, 3)), np.empty((n_states, room)), kept
                kept[:, :count] = old
                basis = work_space(n_states, room)
            done, count, lost = _test_sums(sides[0], sides[1], kept, pairs, done, count, basis)
            loss = max(loss, lost)
        self.loss += loss * self.scale
        return pairs[:count]


def _varies(vectors: Floats) -> Bools:
    """The states that tell vectors apart. The others have no bearing on which is best."""
    return (vectors != vectors[:, :1]).any(axis=1)


@kernel
def nearest(vectors: Floats, others: Floats) -> Ints:
    """For each row of `vectors`, the column of `others` that can replace it with least loss."""
    found, scores = np.empty(len(vectors), np.int64), np.empty(others.shape[1])
    for i in range(len(vectors)):
        found[i] = closest(vectors[i], others, others.shape[1], 1, scores)[0]
    return found


@kernel
def _test_sums(
    left: _Side, right: _Side, kept: Floats, pairs: Ints, done: int, count: int, basis: Basis
) -> tuple[int, int, float]:
    """Test candidates from number `done` on, until the slice ends or `kept` is full."""
    n_states, width = len(kept), len(right.rank)
    candidate, work, loss = np.empty(n_states), 0, 0.0
    while done < len(left.rank) * width and count < len(pairs) and work < _SLICE:
        work += n_states * (count + 50)
        i, j = done // width, done % width
        for s in range(n_states):
            candidate[s] = left.vectors[s, i] + right.vectors[s, j]
        lower, upper, rows = advantage(candidate, kept, count, TOLERANCE, TOLERANCE, basis)
        if upper <= 2 * TOLERANCE and not lower > TOLERANCE:
            done, loss = done + 1, max(loss, upper)
            continue
        if lower > TOLERANCE:
            (i, left_rivals), (j, right_rivals) = (
                _best(left, basis, rows),
                _best(right, basis, rows),
            )
            pairs[count, _IS_SURE] = left_rivals + right_rivals == 0
        else:
            pairs[count, _IS_SURE] = False
            done += 1  # the program stalled, and keeping the candidate is safe
        for s in range(n_states):
            kept[s, count] = left.vectors[s, i] + right.vectors[s, j]
        pairs[count, _LEFT], pairs[count, _RIGHT] = i, j
        count += 1
    return done, count, loss


@kernel
def _best(side: _Side, basis: Basis, rows: int) -> tuple[int, int]:
    """The best vector at the basis' belief, and how many others come within the tolerance."""
    best, most = score(side.vectors, len(side.rank), basis, rows)
    rivals = -1
    for i in range(len(side.rank)):
        rivals += basis.scores[i] >= most - 2 * TOLERANCE
        if basis.scores[i] >= most - _TIE and side.rank[i] > side.rank[best]:
            best = i
    return best, rivals


@kernel
def _thin(kept: Floats, names: Ints, done: int, count: int, basis: Basis) -> tuple[int, int, float]:
    """Test each of the columns from `done` on against all the others, for one slice of work."""
    candidate, work, loss = np.empty(len(kept)), 0, 0.0
    while done < count and count > 1 and work < _SLICE:
        work += len(kept) * (count + 50)
        _swap(kept, names, done, count - 1)
        for s in range(len(kept)):
            candidate[s] = kept[s, count - 1]
        upper = advantage(candidate, kept, count - 1, TOLERANCE, TOLERANCE, basis)[1]
        if upper <= TOLERANCE:
            count, loss = count - 1, loss + max(upper, 0.0)
        else:
            _swap(kept, names, done, count - 1)
            done += 1
    return done, count, loss


@kernel
def _swap(kept: Floats, names: Ints, i: int, j: int) -> None:
    names[i], names[j] = names[j], names[i]
    for s in range(len(kept)):
        kept[s, i], kept[s, j] = kept[s, j], kept[s, i]
