"""The options that all commands which read a log share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


@dataclass(frozen=True)
class LogOptions:
    log: Annotated[str, Argument(help="CSV, TSV, JSON Lines, Parquet, xlsx; an experiment's URL.")]
    arm: Annotated[str, Option(help="The column that names the arm.")] = "arm"
    reward: Annotated[str, Option(help="The column of rewards.")] = "reward"
    column: Annotated[
        list[str] | None, Option(help="NAME=COLUMN, for a model's column under another name.")
    ] = None
    feature: Annotated[list[str] | None, Option(help="A column of context. Repeatable.")] = None
    missing: Annotated[float | None, Option(help="The reward where its cell is empty.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is unclear.")] = None
    encoding: Annotated[str, Option(help="Of a text file.")] = "utf-8-sig"
    sheet: Annotated[str | None, Option(help="Of a workbook, if several fit.")] = None


def reads_a_log(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of `LogOptions` as options, in place of the command's first argument."""
    shared = inspect.signature(LogOptions).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        source = LogOptions(**{name: given.pop(name) for name in shared})
        command(source, **given)

    run.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    return run
