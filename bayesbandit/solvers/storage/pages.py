"""Float32 copies of vectors, laid out so that a sparse belief scores LANES of them in one pass.

Each block has a chain of pages, newest first. A page is a matrix [the block's states, LANES]. The
copies only shortlist candidates: every bound is computed from the float64 originals.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.native.atomics import exchange, lock
from bayesbandit.inference.native.kernels import inner
from bayesbandit.inference.native.lanes import FLOAT32_LANES, any_above, load, spread, store
from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Ints
from bayesbandit.solvers.dynamics import Indices
from bayesbandit.solvers.storage.blocks import Blocks
from bayesbandit.solvers.storage.pools import Pools, claim

Singles = NDArray[np.float32]

LANES = FLOAT32_LANES
NEGLIGIBLE = 1e-18  # smaller probabilities are copied as 0, since subnormal products are slow

# `before` counts the columns in the block's older pages.
PAGE = np.dtype([("line", "i8"), ("older", "i4"), ("before", "i4"), ("size", "i8")], align=True)


@dataclass
class Pages(Struct):
    """`owners[page, lane]` says whose copy a column is. `pool` counts pages, and the next lines."""

    pools: Pools
    pool: int
    pages: NDArray[Any]
    owners: NDArray[np.uint32]
    lines: Singles
    newest: Ints
    counts: Ints
    locks: Ints

    @classmethod
    def empty(cls, pools: Pools, pool: int, blocks: Blocks, height: int, threads: int) -> "Pages":
        arrays = np.empty(0, PAGE), np.empty((0, LANES), np.uint32), np.empty((0, LANES), "f4")
        pages = cls(pools, pool, *arrays, *np.zeros((3, len(blocks)), np.int64))
        pools.register(pool, 2 * threads, pages, "pages", "owners")
        pools.register(pool + 1, 2 * threads * height, pages, "lines")
        pages.clear()
        return pages

    def clear(self) -> None:
        self.pools.used[self.pool : self.pool + 2] = 0
        self.newest[:], self.counts[:] = -1, 0


@inner
def add_column(pages: Pages, block: int, owner: int, column: Singles) -> int:
    """Returns line * LANES + lane of its first entry. Other threads see it once it is whole."""
    lock(pages.locks, block)
    page, lane = pages.newest[block], pages.counts[block] % LANES
    if lane == 0:
        page = claim(pages.pools, pages.pool, 1)
        record = pages.pages[page]
        record.line = claim(pages.pools, pages.pool + 1, len(column))
        record.older, record.before, record.size = pages.newest[block], pages.counts[block], 0
        fresh = pages.lines[record.line :]
        for i in range(len(column)):
            for j in range(LANES):
                fresh[i, j] = 0.0
    lines = pages.lines[pages.pages[page].line :]
    for i in range(len(column)):
        lines[i, lane] = column[i]
    pages.owners[page, lane] = owner
    exchange(pages.newest, block, page)
    pages.pages[page].size += 1
    pages.counts[block] += 1
    exchange(pages.locks, block, 0)
    return pages.pages[page].line * LANES + lane


def _row_sum(
    term: Callable[[Any, Any], Any],
) -> Callable[[Singles, Indices, Singles, Singles], None]:
    """A kernel that sets `out[j]` to the sum over i of `term(page[rows[i], j], weights[i])`."""

    @inner
    def row_sum(page: Singles, rows: Indices, weights: Singles, out: Singles) -> None:
        # Two sums, so that one addition need not wait for the last.
        even = odd = spread(np.float32(0))
        for pair in range(len(rows) // 2):
            i, j = np.uint64(2 * pair), np.uint64(2 * pair + 1)
            even = even + term(load(page, rows[i]), spread(weights[i]))
            odd = odd + term(load(page, rows[j]), spread(weights[j]))
        if len(rows) & 1:
            last = len(rows) - 1
            even = even + term(load(page, rows[last]), spread(weights[last]))
        store(out, 0, even + odd)

    return row_sum


dot_rows = _row_sum(operator.mul)
overlap_rows = _row_sum(min)
sum_rows = _row_sum(inner(lambda line, _: line))


@inner
def exceeds(scores: Singles, threshold: float | np.float32) -> bool:
    """Whether any of a page's scores does."""
    return any_above(load(scores, 0), spread(np.float32(threshold)))
