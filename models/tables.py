"""Checks and conversions of the arrays that make up a `TabularPOMDP`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayesbandit.models.arrays import Bools, Floats, Ints

# Wide enough for float32 and for probabilities typed with four or five digits.
ROUNDING = 1e-3
# Sums this close to 1 are left alone, so that normalising twice changes nothing.
_EXACT = 1e-13
_MAX_CODES = 2**22

Matrices = Sequence[sparse.csr_array]


def as_csr(matrix: Any, copy: bool = False) -> sparse.csr_array:
    """Float64 CSR with sorted int32 indices, no duplicates and no stored zeros."""
    result = sparse.csr_array(matrix, dtype=np.float64, copy=copy)
    if result.ndim != 2:
        raise ValueError(f"got shape {result.shape}")
    result.sum_duplicates()
    result.eliminate_zeros()
    result.indices = result.indices.astype(np.int32, copy=False)
    result.indptr = result.indptr.astype(np.int32, copy=False)
    return result


def entry_rows(matrix: sparse.csr_array) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def map_shared(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`function` of each item, computed once for items that are the same object."""
    distinct = {id(item): item for item in items}
    results = {key: function(item) for key, item in distinct.items()}
    return [results[id(item)] for item in items]


def per_action(matrices: Any, what: str, copy: bool) -> Matrices:
    """One CSR matrix per action, from a 3-d array or a sequence of dense or sparse matrices."""

    def convert(matrix: Any) -> sparse.csr_array:
        return as_csr(matrix if sparse.issparse(matrix) else np.asarray(matrix, np.float64), copy)

    try:
        result = map_shared(convert, list(matrices))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold a matrix of numbers per action: {error}") from None
    if not result or 0 in result[0].shape:
        raise ValueError(f"{what} is empty")
    return result


def check_shapes(matrices: Matrices, shape: tuple[int, int, int], what: str) -> None:
    for matrix in matrices:
        if (found := (len(matrices), *matrix.shape)) != shape:
            raise ValueError(f"{what} must have shape {shape}, actions first, not {found}")


def normalise(matrix: sparse.csr_array, rounding: Any = ROUNDING) -> tuple[int, str] | None:
    """Rescale the rows to sum to 1, in place, or return the first faulty row and its fault."""
    if len(wrong := np.flatnonzero(~(matrix.data >= 0))):
        row = int(np.searchsorted(matrix.indptr, wrong[0], side="right")) - 1
        return row, f"holds {matrix.data[wrong[0]]:g}, which is not a probability"
    counts = np.diff(matrix.indptr)
    sums = np.zeros(len(counts))
    sums[counts > 0] = np.add.reduceat(matrix.data, matrix.indptr[:-1][counts > 0])
    errors = np.abs(sums - 1)
    if len(wrong := np.flatnonzero(errors > rounding + _EXACT)):
        return int(wrong[0]), f"sums to {sums[wrong[0]]:.6g}, not 1"
    if errors.max() > _EXACT:
        matrix.data /= np.repeat(np.where(errors > _EXACT, sums, 1.0), counts)
    return None


def distribution(values: ArrayLike | None, size: int, what: str) -> Floats:
    """A probability vector; the uniform one for None."""
    if values is None:
        return np.full(size, 1 / size)
    row = as_csr(_vector(values, size, what).astype(np.float64)[None])
    if fault := normalise(row):
        raise ValueError(f"{what} {fault[1]}")
    return row.toarray()[0]


def mask(values: ArrayLike | None, size: int, what: str) -> Bools:
    if values is None:
        return np.zeros(size, np.bool_)
    if np.asarray(values).dtype != np.bool_:
        raise ValueError(f"{what} must be True or False for each state")
    return _vector(values, size, what)


def labels(values: ArrayLike | None, size: int, what: str) -> Ints:
    if values is None:
        return np.zeros(size, np.int64)
    vector = _vector(values, size, what)
    if vector.dtype.kind not in "biu" or vector.min() < 0:
        raise ValueError(f"{what} must be a whole number, 0 or more, for each state")
    return vector.astype(np.int64)


def _vector(values: ArrayLike, size: int, what: str) -> Any:
    vector = np.asarray(values).copy()
    if vector.shape != (size,):
        raise ValueError(f"{what} must have shape ({size},), one per state, not {vector.shape}")
    return vector


def absorbing(transitions: Matrices, terminal: Bools) -> Matrices:
    """The transitions, with every terminal state leading to itself."""
    if not terminal.any():
        return transitions
    going_on = sparse.diags_array((~terminal).astype(np.float64))
    staying = sparse.diags_array(terminal.astype(np.float64))
    return map_shared(lambda matrix: as_csr(as_csr(going_on) @ matrix + staying), transitions)


def fill_unreached(emission: sparse.csr_array, transition: sparse.csr_array) -> sparse.csr_array:
    """Give observation 0 to the empty rows of states that `transition` never leads to."""
    empty = np.diff(emission.indptr) == 0
    if not empty.any():
        return emission
    empty[transition.indices] = False
    rows = np.flatnonzero(empty)
    filler = sparse.coo_array((np.ones(len(rows)), (rows, np.zeros_like(rows))), emission.shape)
    return as_csr(emission + filler)


def expected_rewards(rewards: Any, transitions: Matrices, copy: bool) -> Floats:
    """[A, S], from that shape or from a matrix over (s, s') per action."""
    n_actions, n_states = len(transitions), transitions[0].shape[0]
    rewards = rewards.toarray() if sparse.issparse(rewards) else rewards
    if np.iterable(rewards) and np.ndim(next(iter(rewards), 0)) == 2:
        matrices = per_action(rewards, "rewards", copy=True)
        check_shapes(matrices, (n_actions, n_states, n_states), "rewards")
        rewards = [(r * t).sum(axis=1) for r, t in zip(matrices, transitions, strict=True)]
    table = np.asarray(rewards, np.float64, order="C")
    if table.shape != (n_actions, n_states):
        raise ValueError(
            f"rewards must have shape ({n_actions}, {n_states}), actions first, not {table.shape}"
        )
    if not np.isfinite(table).all():
        a, s = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(f"rewards must be finite, but rewards[{a}, {s}] is {table[a, s]}")
    return table.copy() if copy else table


def join_columns(matrices: Matrices, groups: Ints) -> tuple[Ints, tuple[sparse.csr_array, ...]]:
    """Give each group of rows its own columns. Also returns each one's group * width + column."""
    n_rows, width = matrices[0].shape

    def entry_codes(matrix: sparse.csr_array) -> Ints:
        return np.repeat(groups * width, np.diff(matrix.indptr)) + matrix.indices

    column_of: Any
    # A table of all codes is quickest. Where it would be too large, sort the ones that occur.
    if (size := (groups.max() + 1) * width) <= _MAX_CODES:
        occurs = np.zeros(size, np.bool_)
        map_shared(lambda matrix: occurs.put(entry_codes(matrix), True), matrices)
        codes, column_of = np.flatnonzero(occurs), (occurs.cumsum(dtype=np.int32) - 1).take
    else:
        codes = np.unique(np.concatenate(map_shared(lambda m: np.unique(entry_codes(m)), matrices)))
        column_of = codes.searchsorted

    def join(matrix: sparse.csr_array) -> sparse.csr_array:
        columns = column_of(entry_codes(matrix)).astype(np.int32, copy=False)
        return sparse.csr_array((matrix.data, columns, matrix.indptr), (n_rows, len(codes)))

    return codes, tuple(map_shared(join, matrices))
