"""Finite sets of states, held as rows of numbers and found by hashing."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

if TYPE_CHECKING:
    from bayesbandit.inference.pomdp.programs.layout import Layout


class RowIndex:
    """Numbers distinct rows in the order in which they come."""

    def __init__(self, width: int) -> None:
        self._store, self._slots, self.count = np.empty((0, width)), np.full(1, -1, np.int32), 0

    @property
    def rows(self) -> Floats:
        return self._store[: self.count]

    def add(self, rows: Floats) -> Ints:
        """Each row's number; new rows get new ones."""
        if not len(rows):
            return np.empty(0, np.int64)
        if self.count + len(rows) > len(self._store):
            known, size = self.rows, 1 << (self.count + len(rows)).bit_length()
            self._store = np.empty((size, known.shape[1]))
            self._slots, self.count = np.full(2 * size, -1, np.int32), 0
            self._look_up(known, insert=True)
        return self._look_up(rows, insert=True)

    def find(self, rows: Floats) -> Ints:
        """Each row's number, or -1."""
        return self._look_up(rows, insert=False)

    def _look_up(self, rows: Floats, insert: bool) -> Ints:
        rows = np.ascontiguousarray(rows)
        numbers, self.count = _look_up(self._slots, self._store, self.count, rows, insert)
        return numbers


def distinct_rows(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows in order of appearance, and which of them each row is."""
    index = RowIndex(rows.shape[1])
    numbers = index.add(rows)
    return index.rows, numbers


def sums_by(groups: Any, values: Floats, count: int = 0) -> Floats:
    """The sum of `values` in each of at least `count` groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


@kernel
def _look_up(slots: Any, store: Floats, count: int, rows: Floats, insert: bool) -> tuple[Ints, int]:
    """Open addressing with linear probing. `slots` has a power of two of places, half free."""
    numbers, mask, width = np.empty(len(rows), np.int64), len(slots) - 1, rows.shape[1]
    for i in range(len(rows)):
        code = np.uint64(0)
        for j in range(width):
            bits = np.float64(rows[i, j] + 0.0).view(np.uint64)  # the sum makes -0.0 into 0.0
            code = (code ^ bits ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(code >> np.uint64(32)) & mask
        while slots[slot] >= 0:
            same = True
            for j in range(width):
                same &= store[slots[slot], j] == rows[i, j]
            if same:
                break
            slot = (slot + 1) & mask
        if insert and slots[slot] < 0:
            for j in range(width):
                store[count, j] = rows[i, j]
            slots[slot] = count
            count += 1
        numbers[i] = slots[slot]
    return numbers, count


class States(Sequence[Any]):
    """The states of a table that programs made. Items are plain Python values."""

    def __init__(self, rows: Floats, layout: "Layout") -> None:
        self.rows, self.layout = rows, layout

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice) or np.ndim(which):
            return States(self.rows[which], self.layout)
        return self.layout.label(self.rows[which])

    def __repr__(self) -> str:
        return f"[{', '.join(map(repr, self[:4]))}{', ...' * (len(self) > 4)}]"

    def locate(self, rows: Floats) -> Ints:
        """The first position of each row."""
        index, firsts = self._index
        numbers = index.find(rows) if rows.shape[1:] == self.rows.shape[1:] else np.array([-1])
        if (numbers < 0).any():
            raise ValueError("the belief holds states that this model does not have")
        return firsts[numbers]

    @functools.cached_property
    def _index(self) -> tuple[RowIndex, Ints]:
        index = RowIndex(self.rows.shape[1])
        return index, np.unique(index.add(self.rows), return_index=True)[1]
