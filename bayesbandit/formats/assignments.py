"""Tables as both file formats give them: assignments with wildcards, the later overriding.

Replaying them into a dense table would cost states x states. Instead they stay a list, and are
grouped by which axes are wildcards. A cell's value is that of its latest match over the groups, one
binary search each, and only cells that some nonzero assignment covers are ever looked up.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.formats.errors import Fault, check_entries
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tables import as_csr

ANY = -1


@dataclass(frozen=True)
class Assignments:
    """Cells `index[i]`, where ANY is a wildcard, get `values[i]`, as the file says at `places[i]`.

    Later assignments override earlier ones. A cell that has none is 0.
    """

    shape: tuple[int, ...]
    index: Any
    values: Floats
    places: Ints

    def at(self, fixed: Mapping[int, int]) -> "Assignments":
        """The slice in which these axes have these values. All axes are kept."""
        keep = np.ones(len(self.values), np.bool_)
        for axis, value in fixed.items():
            keep &= (self.index[:, axis] == value) | (self.index[:, axis] == ANY)
        index = self.index[keep]
        index[:, list(fixed)] = ANY
        return Assignments(self.shape, index, self.values[keep], self.places[keep])

    def over(self, axes: Sequence[int]) -> "Assignments":
        """The same without the other axes, along which nothing may vary."""
        shape = tuple(self.shape[axis] for axis in axes)
        return Assignments(shape, self.index[:, list(axes)], self.values, self.places)

    def varies(self, axis: int) -> bool:
        return bool((self.index[:, axis] != ANY).any())

    def lookup(self, cells: Sequence[Any]) -> Floats:
        """The values of cells, given as an array of coordinates per axis."""
        return np.append(self.values, 0.0)[self._latest(cells)]

    def matrix(self, row_axes: int) -> sparse.csr_array:
        """The table, with the first `row_axes` axes flattened to rows and the rest to columns."""
        keys = self._covered_keys()
        values = self.lookup(np.unravel_index(keys, self.shape))
        shape = math.prod(self.shape[:row_axes]), math.prod(self.shape[row_axes:])
        indptr = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1])
        return as_csr(sparse.csr_array((values, keys % shape[1], indptr), shape))

    def check_size(self, count: int = 0) -> int:
        """`count` plus the entries that `matrix` would build, if that is within the limit."""
        for wild, keys in self._live:
            count += len(keys) * math.prod(np.compress(wild, self.shape).tolist())
            check_entries(count, "nonzero entries", self.places[-1])
        return count

    def last_place(self, row: Sequence[int]) -> int | None:
        """Where the file last assigns to a cell whose coordinates begin with `row`."""
        places = self.at(dict(enumerate(row))).places
        return int(places[-1]) if len(places) else None

    @functools.cached_property
    def _strides(self) -> Ints:
        return np.array([math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))], int)

    @functools.cached_property
    def _groups(self) -> list[tuple[Any, Ints, Ints]]:
        """For each choice of wildcard axes: it, the sorted keys, and each key's last assignment."""
        groups = []
        wild = self.index == ANY
        all_keys = np.maximum(self.index, 0) @ self._strides
        for members in _equal_rows(wild):
            latest_first = members[::-1]
            keys, first = np.unique(all_keys[latest_first], return_index=True)
            groups.append((wild[members[0]], keys, latest_first[first]))
        return groups

    def _latest(self, cells: Sequence[Any], needs_wild: Any = False) -> Ints:
        """Each cell's last assignment, or -1, among those with wildcards on `needs_wild`."""
        latest = np.array(-1)
        for wild, keys, assignments in self._groups:
            if (wild >= needs_wild).all():
                axes = np.flatnonzero(~wild).tolist()
                wanted = sum(cells[axis] * self._strides[axis] for axis in axes)
                found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
                latest = np.maximum(latest, np.where(keys[found] == wanted, assignments[found], -1))
        return np.broadcast_to(latest, np.broadcast_shapes(*map(np.shape, cells)))

    @functools.cached_property
    def _live(self) -> list[tuple[Any, Ints]]:
        """By group: the keys of the nonzero assignments that are not wholly overridden."""
        groups = []
        for wild, keys, assignments in self._groups:
            live = self.values[assignments] != 0
            if wild.any():
                live &= self._latest(self.index[assignments].T, wild) == assignments
            if live.any():
                groups.append((wild, keys[live]))
        return groups

    def _covered_keys(self) -> Ints:
        self.check_size()
        blocks = [np.zeros(0, np.int64)]
        for wild, keys in self._live:
            for axis in np.flatnonzero(wild):
                keys = np.add.outer(keys, np.arange(self.shape[axis]) * self._strides[axis])
            blocks.append(keys.ravel())
        keys = np.sort(np.concatenate(blocks))
        return keys[np.diff(keys, prepend=-1) > 0]


def _equal_rows(flags: Any) -> Iterator[Ints]:
    codes = flags @ (1 << np.arange(flags.shape[1]))
    return (np.flatnonzero(codes == code) for code in np.unique(codes))


class Draft:
    """Collects assignments in batches, in any order: `places` say which come later."""

    def __init__(self, shape: Sequence[int], place: int) -> None:
        # A cell's number, and the set of its wildcard axes, must each fit an int64.
        if math.prod(shape) >= 2**62 or len(shape) > 60:
            raise Fault(place, "this table is past the limit of 60 axes or 2**62 cells")
        self.shape = tuple(shape)
        self._batches: list[tuple[Any, Any, Any]] = []
        self.assign(np.zeros((0, len(shape))), 0.0, np.zeros(0, np.int64))

    def assign(self, index: Any, values: Any, places: Ints) -> None:
        self._batches.append((index.astype(np.int32), np.broadcast_to(values, len(index)), places))

    def fill(self, index: Any, axes: Sequence[int], values: Floats, places: Ints) -> None:
        """Spread `values[i]` along `axes`, which are ANY in `index[i]`. `places`: [n] or [n, m]."""
        places = np.broadcast_to(places.reshape(len(index), -1), values.shape)
        self.assign(index, 0.0, places[:, 0])
        owner, cell = np.nonzero(values)
        cells = index[owner]
        cells[:, axes] = np.transpose(np.unravel_index(cell, [self.shape[axis] for axis in axes]))
        self.assign(cells, values[owner, cell], places[owner, cell])

    def spread(self, index: Any, axes: Sequence[int], cells: Any, values: Any, at: Ints) -> None:
        """Like `fill`, with the same few nonzero `cells` [n, axes] and `values` for every index."""
        check_entries(len(index) * len(cells), "nonzero entries", at[0])
        self.assign(index, 0.0, at)
        spread = np.repeat(index, len(cells), axis=0)
        spread[:, axes] = np.tile(cells, (len(index), 1))
        self.assign(spread, np.tile(values, len(index)), np.repeat(at, len(cells)))

    def identity(self, index: Any, axes: Sequence[int], places: Ints) -> None:
        rows, columns = (self.shape[axis] for axis in axes)
        if rows != columns:
            raise Fault(places[0], f"identity needs a square table, not {rows} by {columns}")
        self.spread(index, axes, np.arange(rows)[:, None], np.ones(rows), places)

    def finish(self) -> Assignments:
        index, values, places = map(np.concatenate, zip(*self._batches, strict=True))
        order = np.argsort(places, kind="stable")
        return Assignments(self.shape, index[order], values[order], places[order])
