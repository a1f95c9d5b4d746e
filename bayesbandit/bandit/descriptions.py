"""Models, policies and arms' names as JSON, for files and databases, which hold no code."""

import dataclasses
import importlib
import json
from typing import Any

from bayesbandit.inference.values import plain, shown


def describe(thing: Any, package: str) -> dict[str, Any]:
    """Its name, and its settings if it is one of ours that plain data can rebuild."""
    kind, settings = type(thing), None
    if kind.__module__.startswith(f"bayesbandit.{package}.") and dataclasses.is_dataclass(thing):
        given = {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing) if f.init}
        try:
            settings = json.loads(json.dumps(given, default=lambda value: value.tolist()))
        except AttributeError:
            settings = None
    return {"name": getattr(thing, "__name__", kind.__name__), "settings": settings}


def rebuild(description: dict[str, Any], package: str, argument: str) -> Any:
    """The inverse of `describe`; an error asks for the thing itself as this `argument`."""
    module, name = importlib.import_module(f"bayesbandit.{package}"), description["name"]
    if description["settings"] is None or name not in module.__all__:
        raise ValueError(f"a file holds no code, so pass its {argument}, {name}, as {argument}=")
    settings = description["settings"].items()
    return getattr(module, name)(**{key: with_tuples(value) for key, value in settings})


def storable(name: Any) -> Any:
    if isinstance(name, tuple):
        return [storable(plain(part)) for part in name]
    if not isinstance(name, (str, int, float)):
        raise ValueError(
            f"cannot save the arm {shown(name)}: names must be text, numbers or tuples of those"
        )
    return name


def with_tuples(value: Any) -> Any:
    """As it was before JSON turned its tuples into lists."""
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value
