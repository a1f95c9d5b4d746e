"""Names of states, actions and observations as JSON.

Most are a list. The states of a factored file or of programs can be millions, so those are kept as
what they are made from, and each is made on demand.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.labels import label
from bayesbandit.models.arrays import Floats

NAME_FIELDS = ("states", "actions", "observations", "visible_names")


class Combinations(Sequence[tuple[Any, ...]]):
    """Every tuple with one value from each list, the last changing fastest, made on demand."""

    def __init__(self, lists: Sequence[Sequence[Any]]) -> None:
        self.lists, self._shape = lists, [len(values) for values in lists]

    def __len__(self) -> int:
        return math.prod(self._shape)

    def __getitem__(self, position: Any) -> Any:
        position = range(len(self))[position]
        if isinstance(position, range):
            return [self[i] for i in position]
        digits = np.unravel_index(position, self._shape)
        return tuple(values[digit] for values, digit in zip(self.lists, digits, strict=True))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return itertools.product(*self.lists)

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        if not isinstance(value, tuple | list):
            raise ValueError(f"{value!r} is not a tuple of values")
        digits = [values.index(part) for values, part in zip(self.lists, value, strict=True)]
        return int(np.ravel_multi_index(digits, self._shape))


class _Filled(Sequence[Any]):
    """Names with the structure of `example`, and the numbers of each of `rows`."""

    def __init__(self, example: Any, rows: Floats) -> None:
        self._example, self.rows = example, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return _Filled(self._example, self.rows[position])
        return label(_fill(self._example, iter(self.rows[position].tolist())))


def _fill(example: Any, numbers: Iterator[float]) -> Any:
    if isinstance(example, Mapping):
        return {key: _fill(part, numbers) for key, part in example.items()}
    if isinstance(example, list):
        return [_fill(part, numbers) for part in example]
    return next(numbers)


def are_positions(names: Sequence[Any]) -> bool:
    return isinstance(names, range) and names == range(len(names))


def to_json(names: Sequence[Any]) -> Any:
    """None unless all names are text, numbers, or tuples and dicts of those."""
    if isinstance(names, Combinations):
        return {"combinations": [list(values) for values in names.lists]}
    if hasattr(names, "rows"):
        compact = {"example": names[0], "rows": names.rows.ravel().tolist()}
        return compact if _is_plain(names[0]) else None
    listed = list(names)
    return listed if all(map(_is_plain, listed)) else None


def from_json(stored: Any) -> Sequence[Any]:
    if isinstance(stored, list):
        return tuple(name if isinstance(name, float) else label(name) for name in stored)
    if "combinations" in stored:
        return Combinations(stored["combinations"])
    width = _size(stored["example"])
    return _Filled(stored["example"], np.array(stored["rows"], np.float64).reshape(-1, width))


def _size(example: Any) -> int:
    counter = itertools.count()
    _fill(example, counter)
    return next(counter)


def _is_plain(name: Any) -> bool:
    if isinstance(name, tuple):
        return all(map(_is_plain, name))
    if isinstance(name, Mapping):
        return all(isinstance(key, str) and _is_plain(value) for key, value in name.items())
    return name is None or isinstance(name, str | int | float)
