"""What the commands that read a log share: their options, and the rows that those pick."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd
from typer import Argument, Option

from bayesbandit.cli.model_names import columns_of, suggest_model
from bayesbandit.logs import Log, read_log
from bayesbandit.models.arrays import Floats

Source = Annotated[str, Argument(help="CSV, TSV, JSON Lines, Parquet, xlsx; an experiment's URL.")]
Arm = Annotated[str, Option(help="The column that names the arm.")]
Reward = Annotated[str, Option(help="The column of rewards.")]
Columns = Annotated[
    list[str] | None, Option(help="NAME=COLUMN, for a model's column under another name.")
]
Features = Annotated[list[str] | None, Option(help="A column of context. Repeatable.")]
Missing = Annotated[float | None, Option(help="The reward where its cell is empty.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, if it is unclear.")]
Encoding = Annotated[str, Option(help="Of a text file.")]
Sheet = Annotated[str | None, Option(help="Of a workbook, if several fit.")]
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


def read_rows(
    source: Any,
    arm: str,
    reward: str,
    model: Callable[..., Any] | None,
    renamed: Mapping[str, str],
    features: Sequence[str],
    missing: float | None,
    further: Sequence[str] = (),
    **reading: Any,
) -> LogRows:
    """`further` columns are left in the log, for the caller. `reading` goes to `read_log`."""
    needed, optional = ([], list(_USUAL)) if model is None else columns_of(model)
    columns = {**{name: name for name in needed}, **renamed}
    log = read_log(
        source, [arm, reward, *columns.values(), *features, *further], optional, **reading
    )
    if model is None:
        # In an experiment's own log these columns surely mean what the built-in models take.
        recorded = [name for name in optional if name in log and "reward_status" in log]
        optional = [name for name in recorded if (log.numbers(name) != _USUAL[name]).any()]
        if "censored" in optional:
            raise ValueError("some rewards are censored: give a --model that takes that column")
    columns = {**{name: name for name in optional if name in log}, **columns}
    labels, rewards = log.labels(arm), log.numbers(reward, missing)
    values = {name: log.numbers(column) for name, column in columns.items()}
    return LogRows(
        log, labels, rewards, log.features(features) if features else None, columns, values
    )


def pairs(texts: Sequence[str] | None) -> dict[str, str]:
    """From NAME=COLUMN, or NAME where the two are the same."""
    parts = (text.partition("=") for text in texts or ())
    return {name.strip(): column if equals else name for name, equals, column in parts}


def size_lines(log: Log) -> list[str]:
    left_out = [f"Left out: {log.unanswered:,} decisions that await their rewards"]
    return [f"Rows: {len(log):,}", *left_out * bool(log.unanswered)]
