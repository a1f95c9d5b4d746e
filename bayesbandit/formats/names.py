"""Names of states, actions and observations as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayesbandit.inference.pomdp.labels import label

NAME_FIELDS = ("states", "actions", "observations", "visible_names")


def are_positions(names: Sequence[Any]) -> bool:
    return isinstance(names, range) and names == range(len(names))


def to_json(names: Sequence[Any]) -> list[Any] | None:
    """None unless all names are text, numbers, or tuples and dicts of those."""
    listed = list(names)
    return listed if all(map(_is_plain, listed)) else None


def from_json(names: list[Any]) -> tuple[Any, ...]:
    return tuple(name if isinstance(name, float) else label(name) for name in names)


def _is_plain(name: Any) -> bool:
    if isinstance(name, tuple):
        return all(map(_is_plain, name))
    if isinstance(name, Mapping):
        return all(isinstance(key, str) and _is_plain(value) for key, value in name.items())
    return name is None or isinstance(name, str | int | float)
