"""How far a vector v rises above the upper envelope of vectors w: the linear program of pruning.

    max over beliefs b, min over w, of b.(v - w) = min over mixtures m, max over s, of (v - m)(s)

The revised simplex method runs on the right-hand form, with the belief as its prices. A basis mixes
j vectors and is tight at j states, and j stays small even with many states. So only j columns of
the basis' inverse are stored, and a pivot costs O(j (states + vectors)). Pruning solves many
thousands of these programs, each in less time than a call to a general solver takes.

Rounding cannot make an answer unsound: the lower bound is read off a belief and the upper bound
off a mixture, both from the original numbers.
"""

from typing import NamedTuple

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

_MAX_TIGHT = 400
_SAMPLED_STATES = 16  # choose the first basis: looking at all would cost more than the pivots
_TINY = 1e-13
_PIVOT = 1e-10
_GAP = np.iinfo(np.int64).min


class Basis(NamedTuple):
    """Work space. Equations: slack(s) - gap + sum of m(w) (v - w)(s) = 0, and sum of m(w) = 1.

    variable   By position: the number of a vector, ~s for the slack of state s, or _GAP.
    position   By state: where its slack is, or -1 if the state is tight.
    tight      The tight states, from index 1.
    inverse    Row 0 holds the variables' values; row j is the inverse's column for `tight[j]`.
    belief     Probabilities of the tight states, from index 1.
    """

    variable: Ints
    position: Ints
    tight: Ints
    inverse: Floats
    belief: Floats
    column: Floats
    scores: Floats


def work_space(n_states: int, n_vectors: int) -> Basis:
    rows = min(n_states, n_vectors, _MAX_TIGHT) + 3
    return Basis(
        variable=np.empty(n_states + 1, np.int64),
        position=np.empty(n_states, np.int64),
        tight=np.empty(rows, np.int64),
        inverse=np.empty((rows, n_states + 1)),
        belief=np.empty(rows),
        column=np.empty(n_states + 1),
        scores=np.empty(n_vectors),
    )


@kernel
def advantage(
    v: Floats, others: Floats, count: int, low: float, high: float, basis: Basis
) -> tuple[float, float, int]:
    """Bounds on how far `v` rises above the first `count` columns of `others` [states, vectors].

    Stops once the upper bound is at most `low`, or the lower is over `high`. Also returns j: the
    lower bound is attained with `basis.belief[1:j]` on the states `basis.tight[1:j]`.
    """
    stride = 1 if len(v) <= 4 * _SAMPLED_STATES else len(v) // _SAMPLED_STATES
    nearest, upper = closest(v, others, count, stride, basis.scores)
    if upper <= low and stride == 1:
        return -np.inf, upper, 0
    at_gap = _start(v, others, nearest, basis)
    lower, upper, rows = -np.inf, basis.inverse[0, at_gap], 2
    for _ in range(100 + 20 * len(basis.tight)):
        gap = basis.inverse[0, at_gap]
        if gap <= low or rows == len(basis.tight):
            lower = -np.inf
            break
        loose = _read_belief(basis, rows, at_gap)
        if loose:
            lower, entering = -np.inf, ~basis.tight[loose]
            for i in range(len(basis.column)):
                basis.column[i] = basis.inverse[loose, i]
        else:
            entering, lower = _price(v, others, count, basis, rows)
            if lower > high:
                return lower, upper, rows
            if lower >= gap - _TINY:
                break
            _express(v, others, entering, basis, rows)
        leaving = _ratio_test(basis, at_gap)
        if leaving < 0:
            break
        rows, lower = _pivot(basis, rows, entering, leaving, loose), -np.inf
    return lower, min(upper, _mixture_gap(v, others, basis)), rows


@kernel(fastmath={"nnan", "nsz"})
def closest(
    v: Floats, others: Floats, count: int, stride: int, scores: Floats
) -> tuple[int, float]:
    """The column that `v` exceeds by least, over every `stride`-th state, and by how much."""
    for w in range(count):
        scores[w] = v[0] - others[0, w]
    for s in range(stride, len(v), stride):
        row, own = others[s], v[s]
        for w in range(count):
            scores[w] = max(scores[w], own - row[w])
    least = scores[0]
    for w in range(count):
        least = min(least, scores[w])
    return _find(scores, count, least), least


@kernel(fastmath={"contract", "nnan", "nsz"})
def score(vectors: Floats, count: int, basis: Basis, rows: int) -> tuple[int, float]:
    """The best of `count` columns at the basis' belief, and its value. All are left in `scores`."""
    scores = basis.scores
    for w in range(count):
        scores[w] = 0.0
    for j in range(1, rows):
        row, chance = vectors[basis.tight[j]], basis.belief[j]
        for w in range(count):
            scores[w] += chance * row[w]
    most = scores[0]
    for w in range(count):
        most = max(most, scores[w])
    return _find(scores, count, most), most


@kernel(inline="always")
def _find(scores: Floats, count: int, wanted: float) -> int:
    """The last place of a score. With no early exit, the loop is vectorised."""
    found = 0
    for w in range(count):
        found = max(found, w if scores[w] == wanted else 0)
    return found


@kernel(inline="always")
def _start(v: Floats, others: Floats, w: int, basis: Basis) -> int:
    """The basis that mixes `w` alone. Returns the position of the gap, which never leaves."""
    n, values, top = len(v), basis.inverse[0], 0
    for s in range(n):
        values[s] = v[s] - others[s, w]
        top = s if values[s] > values[top] else top
    gap = values[top]
    for s in range(n):
        values[s], basis.inverse[1, s] = gap - values[s], -1.0
        basis.variable[s], basis.position[s] = ~s, s
    values[top], basis.variable[top], basis.position[top], basis.tight[1] = gap, _GAP, -1, top
    values[n], basis.variable[n], basis.inverse[1, n] = 1.0, w, 0.0
    return top


@kernel(inline="always")
def _read_belief(basis: Basis, rows: int, at_gap: int) -> int:
    """Fill in the belief. Returns the row of the most negative price, or 0 if there is none."""
    loose, least, total = 0, -_TINY, 0.0
    for j in range(1, rows):
        price = -basis.inverse[j, at_gap]
        if price < least:
            loose, least = j, price
        basis.belief[j] = max(price, 0.0)
        total += basis.belief[j]
    for j in range(1, rows):
        basis.belief[j] /= total
    return loose


@kernel(inline="always")
def _price(v: Floats, others: Floats, count: int, basis: Basis, rows: int) -> tuple[int, float]:
    """The best of the others at the belief, and by how much `v` beats it."""
    best, most = score(others, count, basis, rows)
    own = 0.0
    for j in range(1, rows):
        own += basis.belief[j] * v[basis.tight[j]]
    return best, own - most


@kernel(inline="always")
def _express(v: Floats, others: Floats, w: int, basis: Basis, rows: int) -> None:
    """Vector w's column, in terms of the basis."""
    column = basis.column
    for i in range(len(column)):
        column[i] = basis.inverse[0, i]
    for j in range(1, rows):
        weight = v[basis.tight[j]] - others[basis.tight[j], w]
        for i in range(len(column)):
            column[i] += weight * basis.inverse[j, i]
    for s in range(len(v)):
        if basis.position[s] >= 0:
            column[basis.position[s]] += v[s] - others[s, w]


@kernel(inline="always")
def _ratio_test(basis: Basis, at_gap: int) -> int:
    """Harris' two passes: of the variables that reach 0 almost first, the one with most slope."""
    values, column = basis.inverse[0], basis.column
    step, leaving, slope = np.inf, -1, _PIVOT
    for i in range(len(column)):
        if column[i] > _PIVOT and i != at_gap:
            step = min(step, (max(values[i], 0.0) + _TINY) / column[i])
    for i in range(len(column)):
        if column[i] > slope and values[i] <= step * column[i] and i != at_gap:
            leaving, slope = i, column[i]
    return leaving


@kernel(inline="always")
def _pivot(basis: Basis, rows: int, entering: int, leaving: int, loose: int) -> int:
    """Put `entering` at the position `leaving`. Returns the new number of stored rows."""
    inverse, column, old = basis.inverse, basis.column, basis.variable[leaving]
    if loose:
        rows -= 1
        basis.position[~entering], basis.tight[loose] = leaving, basis.tight[rows]
        for i in range(len(column)):
            inverse[loose, i] = inverse[rows, i]
    if old < 0:
        basis.position[~old], basis.tight[rows] = -1, ~old
        for i in range(len(column)):
            inverse[rows, i] = 1.0 if i == leaving else 0.0
        rows += 1
    basis.variable[leaving] = entering
    inverse[0, leaving] = max(inverse[0, leaving], 0.0)
    for j in range(rows):
        ratio = inverse[j, leaving] / column[leaving]
        for i in range(len(column)):
            inverse[j, i] -= ratio * column[i]
        inverse[j, leaving] = ratio
    return rows


@kernel(inline="always")
def _mixture_gap(v: Floats, others: Floats, basis: Basis) -> float:
    """By how much `v` exceeds the basis' mixture in its best state."""
    mixture, total, gap = basis.column, 0.0, -np.inf
    for s in range(len(v)):
        mixture[s] = 0.0
    for i in range(len(basis.variable)):
        if basis.variable[i] >= 0 and 0 < basis.inverse[0, i] < 2:
            total += basis.inverse[0, i]
            for s in range(len(v)):
                mixture[s] += basis.inverse[0, i] * others[s, basis.variable[i]]
    for s in range(len(v)):
        gap = max(gap, v[s] - mixture[s] / total)
    return gap if total > 0 else np.inf
