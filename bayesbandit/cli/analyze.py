"""`bayesbandit analyze`: each arm's posterior, from a log, and whether one of them has won."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import bayesbandit as bb
from bayesbandit.cli.log_options import AsJson, LogOptions, reads_a_log
from bayesbandit.cli.model_names import MODEL_HELP, find_model
from bayesbandit.cli.settings import check_writable
from bayesbandit.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from bayesbandit.cli.log_rows import LogRows
    from bayesbandit.inference.diagnostics.checks import Diagnosis
    from bayesbandit.stopping import Verdict


@dataclass(frozen=True)
class Analysis:
    rows: "LogRows"
    model: str
    reason: str | None
    """Why this model, if the user named none."""
    context: dict[str, Any] | None
    """For a model with features, the typical row: medians and the commonest categories."""
    summary: "pd.DataFrame"
    verdict: "Verdict | None"
    diagnosis: "Diagnosis | None"


@reads_a_log
def analyze(
    source: LogOptions,
    trials: Annotated[str | None, Option(help="The column of trials, if rewards are sums.")] = None,
    model: Annotated[str | None, Option(help=f"{MODEL_HELP} By default, one that suits.")] = None,
    tolerance: Annotated[float, Option(min=0, help="A difference too small to matter.")] = 0.0,
    diagnose: Annotated[bool, Option("--diagnose", help="Check the model too.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML page here.")] = None,
    csv: Annotated[Path | None, Option(help="Write the table here.")] = None,
    seed: Annotated[int, Option(min=0, help="For the posterior's draws.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Summarise each arm's posterior from a log, and say whether to stop."""
    from bayesbandit.cli.log_rows import read_rows

    check_writable(report, csv, read=Path(source.log))
    program, reason = None if model is None else find_model(model), None
    rows = read_rows(source, program, trials=trials)
    if model is None:
        model, reason = rows.suggested_model()
    bandit = bb.Bandit(rows.labels.categories, program or find_model(model), seed=seed)
    try:
        bandit.observe(rows.labels, rows.rewards, rows.features, **rows.values)
    except ValueError as error:
        raise rows.log.locate(error) from error
    context = None if rows.features is None else _typical(rows.features)
    verdict = bandit.should_stop(tolerance, context) if len(bandit.arms) > 1 else None
    diagnosis = bandit.diagnose(context) if diagnose or report else None
    analysis = Analysis(rows, model, reason, context, bandit.summary(context), verdict, diagnosis)
    print(_as_json(analysis) if as_json else _as_text(analysis))
    if csv:
        from bayesbandit.report import as_csv

        csv.write_bytes(as_csv(analysis.summary))
    if report:
        bb.write_report(
            bandit,
            report,
            tolerance=tolerance,
            features=context,
            title=f"{source.reward} by {source.arm}",
            facts=_facts(analysis),
            diagnosis=diagnosis,
        )


def _facts(analysis: Analysis) -> dict[str, str]:
    """For the end of the page, which may be passed on: so without the log's folder."""
    log, model, reason = analysis.rows.log, analysis.model, analysis.reason
    return {
        "Log": log.name if "://" in log.name else Path(log.name).name,
        "Model": f"{model} ({reason})" if reason else model,
    } | ({"Awaiting rewards": f"{log.unanswered:,}"} if log.unanswered else {})


def _typical(table: "pd.DataFrame") -> dict[str, Any]:
    return {
        name: column.mode()[0] if hasattr(column, "cat") else float(column.median())
        for name, column in table.items()
    }


def _as_json(analysis: Analysis) -> str:
    rows, verdict, diagnosis = analysis.rows, analysis.verdict, analysis.diagnosis
    result: dict[str, Any] = {
        "model": analysis.model,
        "reason": analysis.reason,
        "rows": len(rows.log),
        "unanswered": rows.log.unanswered,
        "columns": rows.columns,
        "context": analysis.context,
        "arms": analysis.summary.reset_index().to_dict("records"),
        "verdict": None if verdict is None else dataclasses.asdict(verdict),
    }
    if diagnosis is not None:
        result["checks"] = [dataclasses.asdict(check) for check in diagnosis.checks]
    # JSON has no infinity, so a bound that does not exist yet becomes null.
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2)


def _as_text(analysis: Analysis) -> str:
    why = f" ({analysis.reason}; --model picks another)" if analysis.reason else ""
    lines = [f"Model: {analysis.model}{why}", *analysis.rows.size_lines()]
    lines += [f"Column for {name}: {column}" for name, column in analysis.rows.columns.items()]
    if analysis.context is not None:
        lines.append(f"Values are for the typical row: {analysis.context}")
    table = analysis.summary.rename(index=printable).rename_axis(index=None, columns="arm")
    text = table.to_string(float_format="{:.5g}".format, formatters={"p_best": "{:.3f}".format})
    lines += ["", text, "", "lower and upper bound a 95% credible interval."]
    lines += [f"\n{part}" for part in (analysis.verdict, analysis.diagnosis) if part is not None]
    return "\n".join(lines)
