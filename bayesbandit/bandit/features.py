"""Features turned into the vectors that a model gets: numbers as they are, categories one-hot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesbandit.bandit.contexts import Table, as_context, as_table
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.values import as_array, listed, number, numbers, plain, shown
from bayesbandit.models.arrays import Floats

MAX_CATEGORIES = 2000
"""Over all features together."""
LARGEST_FEATURE = 1e40
"""A regression sums weighted squares of the products of two features, which must not overflow."""


@dataclass(frozen=True)
class Encoder:
    """Where each feature goes in the vector. Unnamed features are named 0, 1, ...

    The first features seen fix the names. Text is a category, with an indicator for each level;
    a level that turns up later gets one at the end. An encoder never changes: encoding returns
    the one to go on with, so that a failed call leaves no trace.
    """

    slots: tuple[tuple[Any, Any], ...] | None = None
    """(name, level) for each place in the vector; the level is None for a number."""
    declared: tuple[tuple[Any, tuple[Any, ...]], ...] = ()
    """Features that are categories whatever their type, with levels known from the start."""

    @classmethod
    def declaring(cls, categories: Mapping[Any, Iterable[Any]] | None) -> Self:
        if categories is None:
            return cls()
        if not isinstance(categories, Mapping) or not all(map(_is_list, categories.values())):
            raise ValueError(
                f"categories must be a dict with a list of levels for each, not {shown(categories)}"
            )
        pairs = categories.items()
        return cls(None, tuple((plain(name), tuple(map(_level, levels))) for name, levels in pairs))

    @cached_property
    def width(self) -> int | None:
        return None if self.slots is None else len(self.slots)

    @property
    def names(self) -> list[Any]:
        return list(self._places)

    @cached_property
    def _places(self) -> dict[Any, dict[Any, int]]:
        places: dict[Any, dict[Any, int]] = {}
        for place, (name, level) in enumerate(self.slots or ()):
            places.setdefault(name, {})[level] = place
        return places

    @cached_property
    def _plain_shape(self) -> tuple[int] | None:
        """The shape of the arrays that need no encoding."""
        is_plain = self.slots is not None and all(level is None for _, level in self.slots)
        return (self.width or 0,) if is_plain else None

    def labels(self) -> list[str]:
        return [
            f"{name}" if level is None else f"{name}={level}" for name, level in self.slots or ()
        ]

    def encode_one(self, features: Any) -> tuple[Floats, Self]:
        """A new vector for one context."""
        if type(features) is not np.ndarray:
            if self.slots is None and hasattr(features, "columns") and len(features) == 1:
                # Only the frame itself says which of its numbers are categories.
                matrix, encoder = self.encode_many(features)
                return matrix[0], encoder
            features = as_context(features)
        if type(features) is dict:
            if (vector := self._look_up(features)) is not None:
                return vector, self
            table = {name: [value] for name, value in features.items()}
        else:
            if features.shape == self._plain_shape and features.dtype.kind in "fiub":
                vector = features.astype(np.float64)
                if _all_moderate(vector):
                    return vector, self
            table = self._named(as_context(features)[None])
        matrix, encoder = self._encode(table, 1)
        return matrix[0], encoder

    def encode_many(self, features: Any) -> tuple[Floats, Self]:
        """[rows, width] for a DataFrame, a 2-D array, a list of contexts, a dict of columns,
        or the column of a single feature."""
        if _is_column(features):
            features = as_array(features)[:, None]
        table = as_table(features)
        if isinstance(table, dict):
            return self._encode(table, len(next(iter(table.values()), features)))
        if table.shape[1:] == self._plain_shape and table.dtype.kind in "fiub":
            matrix = table.astype(np.float64, order="C")
            if _all_moderate(matrix.ravel()):
                return matrix, self
        return self._encode(self._named(table), len(table))

    def _look_up(self, features: dict[Any, Any]) -> Floats | None:
        """The vector of a context that holds nothing new and nothing wrong."""
        if features.keys() != self._places.keys() or self.slots is None:
            return None
        vector = [0.0] * len(self.slots)
        try:
            for name, value in features.items():
                places = self._places[name]
                if None in places:
                    vector[places[None]] = number(value, name)
                else:
                    vector[places[value]] = 1.0
        except (KeyError, TypeError, ValueError):
            return None
        return array if _all_moderate(array := np.array(vector)) else None

    def _named(self, matrix: np.ndarray) -> Table:
        names = range(matrix.shape[1]) if self.slots is None else self._places
        if len(names) != matrix.shape[1]:
            raise ValueError(f"expected features of length {len(names)}, not {matrix.shape[1]}")
        return dict(zip(names, matrix.T, strict=True))

    def _encode(self, table: Table, count: int) -> tuple[Floats, Self]:
        self._check_names(table)
        slots = list(self.slots or ())
        filled: list[tuple[Any, list[Any] | None, np.ndarray]] = []
        for name, column in zip(map(plain, table), table.values(), strict=True):
            known = self._places.get(name, {})
            if not self._is_category(name, column):
                slots += [] if known else [(name, None)]
                filled.append((name, None, _numbers(column, name, count)))
                continue
            levels, codes = self._levels(name, column, count)
            slots += [(name, level) for level in levels if level not in known]
            if sum(level is not None for _, level in slots) > MAX_CATEGORIES:
                raise ValueError(
                    f"feature {name!r} takes the number of categories past {MAX_CATEGORIES}: "
                    "is it an identifier, or numbers stored as text?"
                )
            filled.append((name, levels, codes))
        encoder = self if len(slots) == self.width else type(self)(tuple(slots), self.declared)
        matrix = np.zeros((count, len(slots)))
        for name, kinds, values in filled:
            places = encoder._places[name]
            if kinds is None:
                matrix[:, places[None]] = values
            else:
                matrix[np.arange(count), np.array([places[kind] for kind in kinds])[values]] = 1.0
        return matrix, encoder

    def _check_names(self, table: Table) -> None:
        expected = dict(self.declared) if self.slots is None else self._places
        missing = [name for name in expected if name not in table]
        unknown = [name for name in table if name not in expected and self.slots is not None]
        if missing or unknown:
            faults = {"missing": missing, "unknown": unknown}
            found = "; ".join(f"{kind} {listed(names)}" for kind, names in faults.items() if names)
            raise ValueError(f"the features do not match: {found}. Expected {listed(expected)}")

    def _is_category(self, name: Any, column: Any) -> bool:
        if name in self._places:
            return None not in self._places[name]
        if name in dict(self.declared) or hasattr(column, "cat"):
            return True
        values = as_array(column)
        return values.dtype.kind in "OUT" and any(
            isinstance(_level(value), str) for value in values
        )

    def _levels(self, name: Any, column: Any, count: int) -> tuple[list[Any], np.ndarray]:
        """The levels in their order, and each row's index among them."""
        values = as_array(column).tolist()
        if values and hasattr(values[0], "closed"):
            values = list(map(_level, values))
        if len(values) != count:
            raise ValueError(f"feature {name!r} must have {count} rows, not {len(values)}")
        given = [*self._places.get(name, ()), *dict(self.declared).get(name, ())]
        given += map(_level, column.cat.categories.tolist()) if hasattr(column, "cat") else []
        kinds = {str} if all(isinstance(level, str) for level in given) else {str, int, float, bool}
        for row, value in enumerate(values):
            if (type(value) not in kinds and type(plain(value)) not in kinds) or value != value:
                raise ValueError(
                    f"feature {name!r} is a category, but row {row} has {shown(value)}: give "
                    "every row a level of the same type"
                )
        levels = list(dict.fromkeys([*given, *sorted(map(plain, set(values)), key=str)]))
        index = {level: code for code, level in enumerate(levels)}
        return levels, np.array([index[value] for value in values], np.intp)


def _numbers(column: Any, name: Any, count: int) -> Floats:
    if not _all_moderate(values := numbers(column, f"feature {name!r}", count)):
        raise ValueError(f"the size of feature {name!r} must be below {LARGEST_FEATURE:g}")
    return values


def _level(value: Any) -> Any:
    """As a file can hold it: a bin of `pandas.cut` becomes its text."""
    return str(value) if hasattr(value, "closed") else plain(value)


def _is_list(levels: Any) -> bool:
    return isinstance(levels, Iterable) and not isinstance(levels, (str, bytes))


def _is_column(features: Any) -> bool:
    if isinstance(features, (list, tuple)):
        return all(map(np.isscalar, features))
    return getattr(features, "ndim", None) == 1


@kernel
def _all_moderate(values: Floats) -> bool:
    """False for a NaN too."""
    moderate = True
    for value in values:
        moderate &= abs(value) < LARGEST_FEATURE
    return moderate
