"""Users' values as finite numbers, or an error that names the one at fault."""

import math
import operator
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from bayesbandit.models.arrays import Floats


def number(value: Any, name: str) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a finite number, not {shown(value)}")


def numbers(values: Any, name: str, count: int | None = None) -> Floats:
    """A column. If it must have `count` rows, a single value stands for all of them."""
    if isinstance(values, (Mapping, Set)):  # it would be read as its keys, or in any order
        raise ValueError(f"{name} must be given as a list, not as a {type(values).__name__}")
    array = as_array(values)
    if array.ndim == 0 and count is not None:
        return np.full(count, number(values, name))
    if array.ndim != 1 or count not in (None, len(array)):
        wanted = "one number for each row" if count is None else f"{count} rows"
        raise ValueError(f"{name} must have {wanted}, not the shape {array.shape}")
    if array.dtype.kind in "biuf" and np.isfinite(array).all():
        return array.astype(np.float64)
    return np.array([number(value, f"{name} in row {row}") for row, value in enumerate(array)])


def as_array(values: Any) -> np.ndarray:
    """As numbers where they all are, and otherwise as the objects given: 1 never becomes "1"."""
    if hasattr(values, "filled") and np.ma.is_masked(values):
        return values.astype(object).filled(math.nan)
    if hasattr(values, "__array__"):
        return np.asarray(values)
    if hasattr(values, "__iter__") and not isinstance(values, (str, bytes, list, tuple)):
        values = list(values)
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else np.asarray(values, object)
    except ValueError:
        return np.asarray(values, object)


def whole(value: Any, name: str, least: int, most: float = math.inf) -> int:
    try:
        result = operator.index(value)
    except TypeError:
        result = least - 1
    if result < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {shown(value)}")
    if result > most:
        raise ValueError(f"{name} is {result:,}, and the limit is {most:,}")
    return result


def check_level(level: Any) -> None:
    if not 0 < number(level, "level") < 1:
        raise ValueError(f"level must be between 0 and 1, as 0.95 is, not {level!r}")


def plain(value: Any) -> Any:
    """Python's own number or string for one of NumPy's."""
    return value.item() if isinstance(value, np.generic) else value


def shown(value: Any) -> str:
    value = plain(value)
    return "NaN" if isinstance(value, float) and math.isnan(value) else repr(value)[:80]


def listed(names: Any, most: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + rest
