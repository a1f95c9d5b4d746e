"""States and observations as plain, hashable Python values."""

from collections.abc import Mapping
from typing import Any


class Record(dict[str, Any]):
    """A dict that can be a key. Treat it as read-only."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def label(value: Any) -> Any:
    """Tensors and arrays become numbers or tuples, whole floats ints, and dicts Records."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list | tuple):
        return tuple(map(label, value))
    if isinstance(value, Mapping):
        return Record({name: label(field) for name, field in value.items()})
    return value


def rounded(value: Any) -> Any:
    """A label to six digits, so that 0.3 as typed finds 3 * 0.1 as computed, in float32 too."""
    if isinstance(value, tuple):
        return tuple(map(rounded, value))
    if isinstance(value, Record):
        return Record({name: rounded(field) for name, field in value.items()})
    return float(f"{value:.6g}") if isinstance(value, float) else value
