"""What both readers do with matrices: check their rows, share them, and average rewards."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.models import tables
from bayesbandit.models.arrays import Floats, Ints

MAX_PROBABILITY = 1 + tables.ROUNDING
_WORST_ROUNDING = 0.02  # of a row's sum, however few digits its entries have
_BLOCK = 2**20  # outcomes whose rewards are looked up at once


def normalise_typed(matrix: sparse.csr_array) -> tuple[int, str] | None:
    """`tables.normalise`, forgiving what rounding to the digits given explains: 0.33 0.33 0.33."""
    if tables.normalise(matrix) is None:
        return None
    rows, counts = tables.entry_rows(matrix), np.diff(matrix.indptr)
    rounding = np.full(len(counts), tables.ROUNDING)
    for digits in (4, 3, 2):
        longer = np.bincount(rows, matrix.data.round(digits) != matrix.data, len(counts))
        explained = np.clip(0.499 * counts * 10.0**-digits, rounding, _WORST_ROUNDING)
        rounding = np.where(longer == 0, explained, rounding)
    return tables.normalise(matrix, rounding)


def fingerprint(matrix: sparse.csr_array) -> bytes:
    digest = hashlib.sha256(repr(matrix.shape).encode())
    for array in (matrix.indptr, matrix.indices, matrix.data):
        digest.update(array)
    return digest.digest()


def row_entries(matrix: sparse.csr_array, rows: Ints) -> tuple[Any, Any]:
    """For all the entries of these rows: which of `rows` each is in, and its place in `matrix`."""
    first = matrix.indptr[rows]
    counts = matrix.indptr[rows + 1] - first
    owner = np.repeat(np.arange(len(rows)), counts)
    return owner, np.arange(len(owner)) + (first - (np.cumsum(counts) - counts))[owner]


def expected_reward(
    reward: Callable[[Any, Any, Any], Floats],
    transition: sparse.csr_array,
    emission: sparse.csr_array,
    uses_next: bool,
    uses_observation: bool,
) -> Floats:
    """[S]: the mean of `reward(s, s', o)`, which gets 0 for what it does not use."""
    n_states = transition.shape[0]
    if not (uses_next or uses_observation):
        return np.broadcast_to(reward(np.arange(n_states), 0, 0), n_states)
    total, sources = np.zeros(n_states), tables.entry_rows(transition)
    step = max(_BLOCK // np.diff(emission.indptr).max(initial=1), 1)
    for first in range(0, transition.nnz, step):
        block = slice(first, first + step)
        before, after, chance = sources[block], transition.indices[block], transition.data[block]
        seen: Any = 0
        if uses_observation:
            owner, entry = row_entries(emission, after)
            before, after, seen = before[owner], after[owner], emission.indices[entry]
            chance = chance[owner] * emission.data[entry]
        total += np.bincount(before, chance * reward(before, after, seen), n_states)
    return total
