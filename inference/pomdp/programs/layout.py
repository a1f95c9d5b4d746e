"""Batches of states or observations as rows of one float64 matrix, which NumPy can index."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bayesbandit.inference.pomdp.labels import label
from bayesbandit.models.arrays import Floats

# The fields of a value by name. A value that is a bare tensor has the one field None.
Fields = dict[str | None, NDArray[Any]]


_KINDS: list[type] = [np.bool_, np.int64, np.float64]


@dataclass
class Field:
    """Kinds are positions in `_KINDS`."""

    shape: tuple[int, ...]
    columns: slice
    narrowest: int
    widest: int
    needed: int = 0
    """The narrowest kind that holds all values so far."""


class Layout:
    """Where each field of a tensor, or of a dict of tensors, lies in a row.

    The first batch that is packed sets the fields, and later ones must match it. A field that
    programs return in several dtypes is handed back in the widest, unless `narrow` was called.
    """

    def __init__(self, what: str) -> None:
        self.what = what
        self.fields: dict[str | None, Field] = {}
        self.width = 0
        self._is_narrow = False

    def pack(self, fields: Fields, source: str) -> Floats:
        """Rows from arrays whose first axis is the batch. Errors blame `source`."""
        if not self.fields:
            self._adopt(fields)
        shapes = {name: array.shape[1:] for name, array in fields.items()}
        if shapes != self._shapes():
            raise ValueError(
                f"{source} returned {_describe(shapes)}, but {self.what} is "
                f"{_describe(self._shapes())}"
            )
        count = len(next(iter(fields.values())))
        rows = np.empty((count, self.width))
        for name, field in self.fields.items():
            array = fields[name]
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(f"{source} returned NaN or infinity in {self.name_of(name)}")
            kind = _kind(array)
            field.narrowest, field.widest = min(field.narrowest, kind), max(field.widest, kind)
            _note_values(field, array, kind)
            rows[:, field.columns] = array.reshape(count, -1)
        return rows

    def note_values(self, rows: Floats) -> None:
        """Take account of rows that did not come from `pack`."""
        for field in self.fields.values():
            _note_values(field, rows[:, field.columns], field.widest)

    def unpack(self, rows: Floats) -> Any:
        """A fresh tensor, or dict of them, with the leading axes of `rows`."""
        return self.assemble(rows, lambda array, dtype: torch.from_numpy(array.astype(dtype)))

    @property
    def dtypes(self) -> list[type]:
        """In which the fields are handed to programs at present."""
        if self._is_narrow:
            return [_KINDS[max(field.narrowest, field.needed)] for field in self.fields.values()]
        return [_KINDS[field.widest] for field in self.fields.values()]

    def narrow(self) -> bool:
        """From now on, an index stays one after a Bernoulli draw has been added to it.

        Returns whether that changes anything.
        """
        changes = not self._is_narrow and any(
            max(field.narrowest, field.needed) < field.widest for field in self.fields.values()
        )
        self._is_narrow |= changes
        return changes

    def real(self, row: Floats) -> Any:
        """As `unpack`, but in float64 throughout: for means."""
        return self.assemble(row, lambda array, _: torch.tensor(array))

    def label(self, row: Floats) -> Any:
        return label(self.assemble(row, lambda array, _: array))

    def row(self, value: Any) -> Floats:
        """The row of one value given by a user."""
        if type(value) in (int, float) and self._shapes() == {None: ()} and not math.isnan(value):
            return np.array([value], np.float64)
        given = value if isinstance(value, Mapping) else {None: value}
        row = np.empty(self.width)
        try:
            for name, field in self.fields.items():
                numbers = np.asarray(given[name])
                row[field.columns] = numbers.astype(float, casting="safe").reshape(field.shape).flat
            fits = len(given) == len(self.fields) and not np.isnan(row).any()
        except (KeyError, TypeError, ValueError):
            fits = False
        if not fits:
            raise ValueError(f"{self.what} must be {_describe(self._shapes())}, not {value!r}")
        return row

    def name_of(self, field: str | None) -> str:
        return self.what if field is None else f"field {field!r} of {self.what}"

    def name_of_column(self, column: int) -> str:
        return self.name_of(next(n for n, f in self.fields.items() if column < f.columns.stop))

    def _shapes(self) -> dict[str | None, tuple[int, ...]]:
        return {name: field.shape for name, field in self.fields.items()}

    def _adopt(self, fields: Fields) -> None:
        for name, array in fields.items():
            start, shape = self.width, array.shape[1:]
            self.width += math.prod(shape)
            self.fields[name] = Field(shape, slice(start, self.width), _kind(array), _kind(array))

    def assemble(self, rows: Any, convert: Callable[[Any, type], Any]) -> Any:
        """The value, with `convert` of each field's numbers and dtype."""
        parts = {
            name: convert(rows[..., field.columns].reshape(rows.shape[:-1] + field.shape), dtype)
            for (name, field), dtype in zip(self.fields.items(), self.dtypes, strict=True)
        }
        return parts.get(None, parts)


def fields_of(value: Any, source: str) -> dict[str | None, torch.Tensor]:
    """What a program returned, as tensors by field."""
    fields = value if isinstance(value, Mapping) and value else {None: value}
    for field in fields.values():
        if not isinstance(field, torch.Tensor | int | float | np.number | np.bool_ | np.ndarray):
            raise ValueError(
                f"{source} must return a tensor, a number or a dict of them, not {field!r}"
            )
    return {
        name: x if isinstance(x, torch.Tensor) else torch.tensor(x) for name, x in fields.items()
    }


def _kind(array: NDArray[Any]) -> int:
    return {"b": 0, "f": 2}.get(array.dtype.kind, 1)


def _note_values(field: Field, array: NDArray[Any], kind: int) -> None:
    if field.needed >= kind:
        return
    with np.errstate(invalid="ignore"):
        while field.needed < kind and (array.astype(_KINDS[field.needed]) != array).any():
            field.needed += 1


def _describe(shapes: Mapping[str | None, tuple[int, ...]]) -> str:
    if None in shapes:
        return f"a tensor of shape {list(shapes[None])}" if shapes[None] else "a single number"
    fields = (f"{name!r}{list(shape) if shape else ''}" for name, shape in shapes.items())
    return f"a dict of {', '.join(fields)}"
