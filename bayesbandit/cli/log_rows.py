"""The rows that a command's options pick from a log, as a model takes them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesbandit import models
from bayesbandit.cli.log_options import LogOptions
from bayesbandit.cli.suggestion import suggest_model
from bayesbandit.logs.reading import STATUS, Log, read_log
from bayesbandit.models.arrays import Floats

_SUPPLIED = ("reward", "arm", "n_arms", "features", "arm_features")
_USUAL = {"trials": 1.0, "censored": 0.0}
"""The built-in models' own columns, and their values where they say nothing."""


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

    def size_lines(self) -> list[str]:
        left_out = [f"Left out: {self.log.unanswered:,} decisions that await their rewards"]
        return [f"Rows: {len(self.log):,}", *left_out * bool(self.log.unanswered)]


def read_rows(
    source: LogOptions,
    model: Callable[..., Any] | None,
    further: Sequence[str] = (),
    trials: str | None = None,
) -> LogRows:
    """`further` columns are left in the log, for the caller."""
    needed, optional = ([], list(_USUAL)) if model is None else _columns_of(model, source)
    columns = {name: name for name in needed} | _pairs(source.column)
    columns |= {} if trials is None else {"trials": trials}
    wanted = [source.arm, source.reward, *columns.values(), *(source.feature or ()), *further]
    form: Any = {"decimal": source.decimal, "encoding": source.encoding, "sheet": source.sheet}
    log = read_log(source.log, wanted, optional, **form)
    labels, rewards = log.labels(source.arm), log.numbers(source.reward, source.missing)
    if model is None:
        optional = _implied_columns(log, rewards, wanted)
    columns = {name: name for name in optional if name in log} | columns
    values = {name: log.numbers(column) for name, column in columns.items()}
    features = log.features(source.feature) if source.feature else None
    return LogRows(log, labels, rewards, features, columns, values)


def _columns_of(model: Callable[..., Any], source: LogOptions) -> tuple[list[str], list[str]]:
    """The columns that a program needs besides the reward, and those that it may take."""
    declared = inspect.signature(getattr(model, "forward", model)).parameters
    if "features" in declared and not source.feature:
        raise ValueError("the model is contextual: name its columns of context with --feature")
    own = [
        parameter
        for parameter in declared.values()
        if parameter.name not in _SUPPLIED
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    needed = [parameter.name for parameter in own if parameter.default is parameter.empty]
    # A default in a user's program is a setting, which no column of a log should override.
    is_built_in = isinstance(model, models.RewardModel)
    return needed, [item.name for item in own if is_built_in and item.name not in needed]


def _implied_columns(log: Log, rewards: Floats, taken: Sequence[str]) -> list[str]:
    """Without a model, those columns that surely mean what the built-in models take."""
    if STATUS in log:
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
