"""`bayesbandit analyze`: each arm's posterior, from a log."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from typer import Argument, Option

from bayesbandit.bandit import Bandit
from bayesbandit.cli.model_names import MODEL_HELP, columns_of, find_model, suggest_model
from bayesbandit.logs import Log, read_log


@dataclass(frozen=True)
class Analysis:
    bandit: Bandit
    log: Log
    model: str
    reason: str | None
    """Why this model, if the user named none."""
    columns: dict[str, str]
    """The log's column for each of the model's own."""
    context: dict[str, Any] | None
    """For a model with features, the typical row: medians and the commonest categories."""


def analyze(
    log: Annotated[Path, Argument(help="CSV, TSV, JSON Lines, Parquet or xlsx; may be gzipped.")],
    arm: Annotated[str, Option(help="The column that names the arm.")],
    reward: Annotated[str, Option(help="The column of rewards.")],
    trials: Annotated[str | None, Option(help="The column of trials, if rewards are sums.")] = None,
    model: Annotated[str | None, Option(help=f"{MODEL_HELP} By default, one that suits.")] = None,
    column: Annotated[
        list[str] | None, Option(help="NAME=COLUMN, for a model's column under another name.")
    ] = None,
    feature: Annotated[list[str] | None, Option(help="A column of context. Repeatable.")] = None,
    missing: Annotated[float | None, Option(help="The reward where its cell is empty.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is unclear.")] = None,
    encoding: Annotated[str, Option(help="Of a text file.")] = "utf-8-sig",
    sheet: Annotated[str | None, Option(help="Of a workbook, if several fit.")] = None,
    seed: Annotated[int, Option(min=0, help="For the posterior's draws.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Summarise each arm's posterior from a log."""
    renamed = dict(map(_pair, column or ())) | ({} if trials is None else {"trials": trials})
    reading = {"decimal": decimal, "encoding": encoding, "sheet": sheet}
    analysis = fit_log(log, arm, reward, model, renamed, feature or (), missing, seed, **reading)
    summary = analysis.bandit.summary(analysis.context)
    print(_as_json(analysis, summary) if as_json else _as_text(analysis, summary))


def fit_log(
    source: Path | pd.DataFrame,
    arm: str,
    reward: str,
    model: str | None,
    renamed: Mapping[str, str],
    features: Sequence[str] = (),
    missing: float | None = None,
    seed: int = 0,
    **reading: Any,
) -> Analysis:
    """A bandit that has seen the whole log. `reading` goes to `read_log`."""
    program = None if model is None else find_model(model)
    needed, optional = ([], []) if program is None else columns_of(program)
    columns = {**{name: name for name in needed}, **renamed}
    log = read_log(source, [arm, reward, *columns.values(), *features], optional, **reading)
    columns = {**{name: name for name in optional if name in log}, **columns}
    labels, rewards = log.labels(arm), log.numbers(reward, missing)
    values = {name: log.numbers(column) for name, column in columns.items()}
    table = log.features(features) if features else None
    reason = None
    if model is None:
        model, reason = suggest_model(labels.codes, rewards, "trials" in columns, bool(features))
    bandit = Bandit(labels.categories, program or find_model(model), seed=seed)
    try:
        bandit.observe(labels, rewards, table, **values)
    except ValueError as error:
        raise log.locate(error) from error
    return Analysis(bandit, log, model, reason, columns, None if table is None else _typical(table))


def _pair(text: str) -> tuple[str, str]:
    name, equals, column = text.partition("=")
    return name.strip(), column if equals else name


def _typical(table: pd.DataFrame) -> dict[str, Any]:
    return {
        name: column.mode()[0] if hasattr(column, "cat") else float(column.median())
        for name, column in table.items()
    }


def _as_json(analysis: Analysis, summary: pd.DataFrame) -> str:
    result = {
        "model": analysis.model,
        "reason": analysis.reason,
        "rows": len(analysis.log),
        "columns": analysis.columns,
        "context": analysis.context,
        "arms": summary.reset_index().to_dict("records"),
    }
    return json.dumps(result, indent=2)


def _as_text(analysis: Analysis, summary: pd.DataFrame) -> str:
    why = f" ({analysis.reason}; --model picks another)" if analysis.reason else ""
    lines = [f"Model: {analysis.model}{why}", f"Rows: {len(analysis.log):,}"]
    lines += [f"Column for {name}: {column}" for name, column in analysis.columns.items()]
    if analysis.context is not None:
        lines.append(f"Values are for the typical row: {analysis.context}")
    # A name with a line break or an escape code must not take over the terminal.
    table = summary.rename(index=lambda name: name if name.isprintable() else repr(name)[1:-1])
    table = table.rename_axis(index=None, columns="arm")
    text = table.to_string(float_format="{:.5g}".format, formatters={"p_best": "{:.3f}".format})
    return "\n".join([*lines, "", text, "", "lower and upper bound a 95% credible interval."])
