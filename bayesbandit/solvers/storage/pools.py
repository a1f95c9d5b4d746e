"""Arrays that kernels fill from the front, and that Python enlarges between calls.

A kernel claims entries with one atomic addition. Each pool keeps enough headroom for every thread
to finish its step, and a claim that eats into it raises the `pause` flag, which ends the call.
"""

import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.inference.native.atomics import fetch_add
from bayesbandit.inference.native.kernels import inner
from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Ints

NODES, ENTRIES, EDGES, TERMS, RESTS, VECTORS, VALUES, CHILDREN = range(8)
POINT_PAGES, POINT_LINES, VECTOR_PAGES, VECTOR_LINES = range(8, 12)
_POOLS = 12

_GROWTH = 4  # spare rows cost no memory until they are written
_FIRST_BYTES = 1 << 21  # NumPy gives larger arrays huge pages, which are slow to touch


class _Member(NamedTuple):
    """The arrays of one pool: by field of `owner`, the rows that come before the pool's own."""

    owner: Any
    offsets: dict[str, int]
    headroom: int
    row_bytes: int


@dataclass
class Pools(Struct):
    used: Ints
    limits: Ints
    pause: Ints

    @classmethod
    def empty(cls) -> "Pools":
        return cls(np.zeros(_POOLS, np.int64), np.zeros(_POOLS, np.int64), np.zeros(1, np.int64))

    def __post_init__(self) -> None:
        super().__post_init__()
        self._members: dict[int, _Member] = {}

    def register(self, pool: int, headroom: int, owner: Struct, *fields: str) -> None:
        """`pool` counts the rows of these arrays, after the rows that they already have."""
        arrays = {field: getattr(owner, field) for field in fields}
        row_bytes = sum(a.itemsize * int(np.prod(a.shape[1:])) for a in arrays.values())
        offsets = {field: len(array) for field, array in arrays.items()}
        self._members[pool] = _Member(weakref.proxy(owner), offsets, headroom, row_bytes)
        self.reserve(pool, _FIRST_BYTES // row_bytes)

    def reserve(self, pool: int, extra: int = 1) -> None:
        """Make room for `extra` more rows."""
        used = self.used[pool]
        if used + extra <= self.limits[pool]:
            return
        owner, offsets, headroom, _ = self._members[pool]
        self.limits[pool] = max(_GROWTH * used, used + extra)
        for field, before in offsets.items():
            old = getattr(owner, field)
            new = np.empty((before + self.limits[pool] + headroom, *old.shape[1:]), old.dtype)
            new[: before + used] = old[: before + used]
            setattr(owner, field, new)

    def make_room(self) -> None:
        if self.pause[0]:
            for pool in self._members:
                self.reserve(pool)
            self.pause[0] = 0

    def bytes(self) -> int:
        """What is in use, and what enlarging the largest pool would add for a moment."""
        sizes = [self.used[pool] * member.row_bytes for pool, member in self._members.items()]
        return int(sum(sizes) + max(sizes))


@inner
def claim(pools: Pools, pool: int, count: int) -> int:
    """The first of `count` new rows."""
    first = fetch_add(pools.used, pool, count)
    if first + count >= pools.limits[pool]:
        pools.pause[0] = 1
    return first
