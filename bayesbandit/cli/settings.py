"""Lists of numbers, settings of a model or policy, and output paths, as commands take them."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bayesbandit import models
from bayesbandit.cli.model_names import find_model

SET_HELP = "NAME=NUMBER, a setting of a built-in model, such as alpha=2. Repeatable."


def parse_number(text: str, what: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{what} must be a finite number, with . for decimals, not {text!r}")


def parse_numbers(text: str, what: str) -> list[float]:
    """Numbers between commas, or between spaces or semicolons."""
    items = re.split(r"\s*[,;]\s*|\s+", text.strip("[]() ,;")) if text.strip("[]() ") else []
    if re.search(r"\d,\d", text) and re.search(r";|\d\s+[-\d]", text):
        raise ValueError(f"write {what} with . for decimals and one kind of separator: {text!r}")
    return [parse_number(item, f"each of {what}") for item in items]


def with_settings(target: Any, settings: Iterable[str]) -> Any:
    """A copy of a dataclass with NAME=NUMBER settings; a bare number sets its first field."""
    names = [field.name for field in dataclasses.fields(target)]
    changes = {}
    for setting in settings:
        name, _, text = setting.rpartition("=")
        name = name.strip().replace("-", "_") or "".join(names[:1])
        if name not in names:
            raise ValueError(
                f"{type(target).__name__} has no setting {name or text!r}: "
                f"it has {', '.join(names) or 'none'}"
            )
        number = parse_number(text, name)
        if name in changes:
            raise ValueError(f"{name} is set twice; decimals are written with .")
        changes[name] = int(number) if number.is_integer() and abs(number) < 2**53 else number
    return dataclasses.replace(target, **changes)


def configured_model(name: str, settings: list[str] | None) -> Callable[..., Any]:
    model = find_model(name)
    if settings and not isinstance(model, models.RewardModel):
        raise ValueError("--set is for built-in models: a program's priors are in its code")
    if bare := [setting for setting in settings or () if "=" not in setting]:
        raise ValueError(f"--set takes NAME=NUMBER, not {bare[0]!r}")
    return with_settings(model, settings) if settings else model


def check_writable(*paths: Path | None, read: Path | None = None) -> None:
    """Before the work, so that a slip in a name costs neither that nor the file that is `read`."""
    taken = [] if read is None else [read.resolve()]
    for path in filter(None, paths):
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not (whole := path.resolve()).parent.is_dir():
            raise ValueError(f"cannot write {path}: its folder does not exist")
        if whole in taken or (read and read.exists() and path.exists() and path.samefile(read)):
            raise ValueError(f"cannot write {path}: it is the input, or another output")
        taken.append(whole)
