"""Blocks: sets of states, one of which holds every belief that can arise.

Beliefs and alpha vectors span one block each, so a known part of the state costs nothing. A branch
is a signal that can follow an action in a block, with the block that it leads to. Blocks are the
classes of `observed.py`, or the states that can emit each signal, whichever are smaller; a start
belief that fits in none gets its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesbandit.inference.native.kernels import entry, inner, view
from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.dynamics import Dynamics, Indices
from bayesbandit.solvers.storage.observed import known_classes

# `start` is where a branch's successor goes among all those of its block and action.
BRANCH = np.dtype([("signal", "i4"), ("target", "i4"), ("start", "i8")], align=True)

_NO_SIGNALS = np.empty(0, np.int64)
_FEW_STATES = 32  # so few gain nothing from being split
_MAX_OVERLAP = 1.5  # the blocks that a state may be in, on average


@dataclass
class Blocks(Struct):
    """Block k's states are `states[starts[k]:starts[k + 1]]`, sorted.

    `home[s]` is one block that holds s and its position there. The branches of block k and action
    a begin at `branch_starts[k * A + a]`. `largest`, `most_branches` and `most_entries` (of all the
    successors of a belief and an action) size the scratch space.
    """

    starts: Ints
    states: Indices
    home: Indices
    branch_starts: Ints
    branches: NDArray[Any]
    largest: int
    most_branches: int
    most_entries: int

    def __len__(self) -> int:
        return len(self.starts) - 1


def split(
    model: TabularPOMDP, dynamics: Dynamics, beliefs: sparse.csr_array
) -> tuple[Blocks, Ints]:
    """The blocks that the rows of `beliefs` can lead to, and the block of each row."""
    cover, by_signal = _smallest_cover(model, dynamics, beliefs)
    cover, belief_blocks = _with_beliefs(cover, beliefs)
    sizes = np.diff(cover.indptr)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    home = np.zeros((model.n_states, 2), np.uint32)
    # In reverse, so that a state's first block wins.
    home[cover.indices[::-1], 0] = owner[::-1]
    home[cover.indices[::-1], 1] = (np.arange(cover.nnz) - cover.indptr[owner])[::-1]
    blocks = Blocks(
        cover.indptr.astype(np.int64),
        cover.indices.astype(np.uint32),
        home,
        np.zeros(len(sizes) * model.n_actions + 1, np.int64),
        np.empty(4 * len(sizes) * model.n_actions + 65536, BRANCH),
        int(sizes.max()),
        0,
        0,
    )
    while True:
        marks = np.zeros(model.n_states, np.int64), np.full(dynamics.n_signals, -1, np.int64)
        blocks.most_entries = _list_branches(dynamics, blocks, by_signal, *marks)
        if blocks.most_entries >= 0:
            blocks.most_branches = int(np.diff(blocks.branch_starts).max())
            return blocks, belief_blocks
        blocks.branches = np.empty(8 * len(blocks.branches), BRANCH)


def _smallest_cover(
    model: TabularPOMDP, dynamics: Dynamics, beliefs: sparse.csr_array
) -> tuple[sparse.csr_array, Ints]:
    """A matrix [blocks, states], and each signal's block if that is what defines them."""
    n = model.n_states
    if n > _FEW_STATES:
        classes = known_classes(dynamics, beliefs)
        cover = _partition(model.seen if classes is None else classes)
        if _typical_size(cover) <= n / 2:
            return cover, _NO_SIGNALS
        if max(matrix.nnz for matrix in model.signals.matrices) <= _MAX_OVERLAP * n:
            cover = sparse.csr_array(sum(model.signals.matrices)).T.tocsr().sorted_indices()
            if cover.nnz <= _MAX_OVERLAP * n and _typical_size(cover) <= n / 2:
                is_emitted = np.diff(cover.indptr) > 0
                return cover[is_emitted], np.cumsum(is_emitted, dtype=np.int64) - 1
    return _partition(np.zeros(n, np.int64)), _NO_SIGNALS


def _partition(labels: Ints) -> sparse.csr_array:
    states = np.flatnonzero(labels >= 0)
    rows = (np.cumsum(np.bincount(labels[states]) > 0) - 1)[labels[states]]
    return sparse.csr_array((np.ones(len(rows)), (rows, states)), (rows.max() + 1, len(labels)))


def _typical_size(cover: sparse.csr_array) -> float:
    return float(np.square(np.diff(cover.indptr), dtype=np.float64).sum() / cover.nnz)


def _with_beliefs(
    cover: sparse.csr_array, beliefs: sparse.csr_array
) -> tuple[sparse.csr_array, Ints]:
    """The block of each belief. One that fits in none gets its own."""
    if cover.shape[0] == 1 and cover.nnz == cover.shape[1]:
        return cover, np.zeros(beliefs.shape[0], np.int64)
    shared = sparse.coo_array(beliefs.sign() @ cover.sign().T)
    fits = shared.data == np.diff(beliefs.indptr)[shared.row]
    found = np.full(beliefs.shape[0], -1, np.int64)
    found[shared.row[fits]] = shared.col[fits]
    if (homeless := found < 0).any():
        found[homeless] = cover.shape[0] + np.arange(homeless.sum())
        cover = sparse.vstack([cover, beliefs[homeless]], format="csr")
    return cover, found


@entry
def _list_branches(
    dynamics: Dynamics, blocks: Blocks, by_signal: Ints, visited: Ints, branch_of: Ints
) -> int:
    """Fill in the branches. Returns `most_entries`, or -1 if there is no room for them."""
    branches = blocks.branches
    count = most_entries = 0
    for pair in range(len(blocks.branch_starts) - 1):
        block, action, first = pair // dynamics.n_actions, pair % dynamics.n_actions, count
        if count + dynamics.n_signals > len(branches):
            return -1
        moves, sensors = dynamics.moves[action], dynamics.sensors[action]
        starts, sensed = moves.starts, sensors.starts
        for state in members(blocks, block):
            for reached in moves.columns[starts[state] : starts[state + 1]]:
                if visited[reached] > pair:
                    continue
                visited[reached] = pair + 1
                for signal in sensors.columns[sensed[reached] : sensed[reached + 1]]:
                    if branch_of[signal] < first:
                        branch_of[signal] = count
                        branches[count].signal, branches[count].start = signal, 0
                        branches[count].target = (
                            by_signal[signal] if len(by_signal) else blocks.home[reached, 0]
                        )
                        count += 1
                    branches[branch_of[signal]].start += 1
        entries = 0
        for k in range(first, count):
            branches[k].start, entries = entries, entries + branches[k].start
        most_entries = max(most_entries, entries)
        blocks.branch_starts[pair + 1] = count
    return most_entries


@view
def members(blocks: Blocks, block: int) -> Indices:
    return blocks.states[blocks.starts[block] : blocks.starts[block + 1]]


@view
def branches_of(dynamics: Dynamics, blocks: Blocks, block: int, action: int) -> NDArray[Any]:
    pair = block * dynamics.n_actions + action
    return blocks.branches[blocks.branch_starts[pair] : blocks.branch_starts[pair + 1]]


@inner
def position(blocks: Blocks, block: int, state: int) -> int:
    """Where `state` is among the members of `block`."""
    if blocks.home[state, 0] == block:
        return blocks.home[state, 1]
    low, high = blocks.starts[block], blocks.starts[block + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        if blocks.states[middle] <= state:
            low = middle
        else:
            high = middle
    return low - blocks.starts[block]
