"""What the commands that read a log share: their options, and the rows that those pick."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd
from typer import Argument, Option

from bayesbandit.cli.model_names import columns_of, suggest_model
from bayesbandit.logs.reading import Log, read_log
from bayesbandit.models.arrays import Floats

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_USUAL = {"trials": 1.0, "censored": 0.0}


@dataclass(frozen=True)
class LogRows:
    log: Log
    labels: pd.Categorical
    rewards: Floats
    features: pd.DataFrame | None
    columns: dict[str, str]
    """The log's column for each of the model's own."""
    values: dict[str, Floats]
    """What those hold."""

    def suggested_model(self) -> tuple[str, str]:
        """The name of one that suits these rows, and the reason."""
        has_trials, has_features = "trials" in self.columns, self.features is not None
        return suggest_model(self.labels.codes, self.rewards, has_trials, has_features)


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

    def read(
        self,
        model: Callable[..., Any] | None,
        further: Sequence[str] = (),
        trials: str | None = None,
    ) -> LogRows:
        """`further` columns are left in the log, for the caller."""
        needed, optional = ([], list(_USUAL)) if model is None else columns_of(model)
        columns = {name: name for name in needed} | _pairs(self.column)
        columns |= {} if trials is None else {"trials": trials}
        wanted = [self.arm, self.reward, *columns.values(), *(self.feature or ()), *further]
        log = read_log(
            self.log,
            wanted,
            optional,
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
        )
        labels, rewards = log.labels(self.arm), log.numbers(self.reward, self.missing)
        if model is None:
            optional = _implied_columns(log, rewards, wanted)
        columns = {name: name for name in optional if name in log} | columns
        values = {name: log.numbers(column) for name, column in columns.items()}
        features = log.features(self.feature) if self.feature else None
        return LogRows(log, labels, rewards, features, columns, values)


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


def _implied_columns(log: Log, rewards: Floats, taken: Sequence[str]) -> list[str]:
    """Without a model, those columns that surely mean what the built-in models take."""
    if "reward_status" in log:  # an experiment's own log
        used = [
            name for name in _USUAL if name in log and (log.numbers(name) != _USUAL[name]).any()
        ]
        if "censored" in used:
            raise ValueError("some rewards are censored: give a --model that takes that column")
        return used
    if "trials" not in log or "trials" in [name.strip().lower() for name in taken]:
        return []
    try:
        trials = log.numbers("trials")
    except ValueError:
        return []
    are_successes = ((rewards % 1 == 0) & (rewards >= 0) & (rewards <= trials)).all()
    return ["trials"] if are_successes and (trials != 1).any() else []


def _pairs(texts: Sequence[str] | None) -> dict[str, str]:
    """From NAME=COLUMN, or NAME where the two are the same."""
    parts = (text.partition("=") for text in texts or ())
    return {name.strip(): column if equals else name for name, equals, column in parts}


def size_lines(log: Log) -> list[str]:
    left_out = [f"Left out: {log.unanswered:,} decisions that await their rewards"]
    return [f"Rows: {len(log):,}", *left_out * bool(log.unanswered)]
