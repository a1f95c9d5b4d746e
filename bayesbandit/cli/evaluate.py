"""`bayesbandit evaluate`: what a policy would have earned, from a log with propensities."""

import dataclasses
import json
from typing import Annotated, Any

from typer import Exit, Option

import bayesbandit as bb
from bayesbandit import offline
from bayesbandit.cli.log_options import AsJson, LogOptions, reads_a_log
from bayesbandit.cli.model_names import MODEL_HELP, find_model
from bayesbandit.cli.simulate import POLICIES, find_policy
from bayesbandit.text import figure

DECLINED = 3
"""The exit status where the log cannot tell."""
_GITTINS_DISCOUNT = 0.99
_POLICY_HELP = "uniform (the default), an arm, or ARM=CHANCE for each arm in turn. Repeatable."
_REPLAY_HELP = f"Or a policy that learns: {', '.join(POLICIES)}; with settings as for simulate."
_METHOD_HELP = "ips, snips or dr. Repeatable; by default all of them."


@reads_a_log
def evaluate(
    source: LogOptions,
    propensity: Annotated[
        str, Option(help="The column of the logged arms' chances, or one for all, such as 1/3.")
    ] = "propensity",
    policy: Annotated[list[str] | None, Option(help=_POLICY_HELP)] = None,
    policy_column: Annotated[str | None, Option(help="Or a column of the policy's arms.")] = None,
    replay: Annotated[str | None, Option(help=_REPLAY_HELP)] = None,
    method: Annotated[list[str] | None, Option(help=_METHOD_HELP)] = None,
    model: Annotated[str | None, Option(help=f"For dr and --replay. {MODEL_HELP}")] = None,
    level: Annotated[float, Option(help="Of the intervals.")] = 0.95,
    seed: Annotated[int, Option(min=0, help="For dr and --replay.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Estimate a policy's reward from the log of another. Exits with 3 if the log cannot tell."""
    from bayesbandit.cli.log_rows import read_rows

    if sum(map(bool, (policy, policy_column, replay))) > 1 or (replay and method):
        raise ValueError(
            "give only one of --policy, --policy-column and --replay (with no --method)"
        )
    program, constant = None if model is None else find_model(model), _fraction(propensity)
    further = [propensity] * (constant is None) + [policy_column or source.arm]
    rows = read_rows(source, program, further)
    chances = rows.log.numbers(propensity) if constant is None else constant
    given = rows.labels, rows.rewards, chances, rows.features
    if program is None and (replay or rows.values):
        program = find_model(rows.suggested_model()[0])
    settings: dict[str, Any] = {"level": level, "seed": seed, **rows.values}
    names = list(rows.labels.categories)
    target = rows.log.labels(policy_column) if policy_column else _policy(policy, names)
    learner = find_policy(replay, _GITTINS_DISCOUNT) if replay else None
    try:
        if learner:
            estimates = [offline.replay(bb.Bandit(names, program, learner), *given, **settings)]
        else:
            estimates = [
                offline.evaluate_policy(
                    target, *given, method=name.lower(), model=program, **settings
                )
                for name in method or offline.METHODS
            ]
    except ValueError as error:
        raise rows.log.locate(error) from error
    facts = {
        "policy": replay or policy_column or " ".join(policy or ["uniform"]),
        "rows": len(rows.log),
        "unanswered": rows.log.unanswered,
        "logged_mean": float(rows.rewards.mean()),
    }
    if as_json:
        print(
            json.dumps({**facts, "estimates": list(map(dataclasses.asdict, estimates))}, indent=2)
        )
    else:
        print(_as_text(facts, rows.size_lines(), estimates))
    if not estimates[0].ok:
        raise Exit(DECLINED)


def _fraction(text: str) -> float | None:
    """The number in "0.25", "0,25", "25%" or "1/4"; None for any other text."""
    top, slash, bottom = text.replace(",", ".").replace("%", "/100").partition("/")
    try:
        return float(top) / float(bottom if slash else 1)
    except (ValueError, ZeroDivisionError):
        return None


def _policy(texts: list[str] | None, names: list[str]) -> Any:
    if not texts:
        return dict.fromkeys(names, 1 / len(names))
    if len(texts) == 1 and (texts[0] in names or "=" not in texts[0]):
        return texts[0]
    chances = {}
    for text in texts:
        name, _, share = text.rpartition("=")
        if (chance := _fraction(share)) is None or not name:
            raise ValueError(f"--policy {text!r} is not ARM=CHANCE, as in {names[0]}=0.8")
        chances[name.strip()] = chance
    return chances


def _as_text(facts: dict[str, Any], sizes: list[str], estimates: list["offline.Estimate"]) -> str:
    first = estimates[0]
    lines = [
        f"Policy: {facts['policy']}",
        *sizes,
        f"Mean reward in the log: {figure(facts['logged_mean'], 4)}",
    ]
    lines += [f"Effective sample size: {first.effective_size:,.0f}", ""]
    if not first.ok:
        return "\n".join([*lines, f"No estimate: {first.declined}"])
    lines.append(f"{'method':8}{'reward':>11}   {100 * first.level:g}% interval")
    table = ["{:8}{:>11}   {} to {}".format(e.method, *e.figures()) for e in estimates]
    return "\n".join([*lines, *table])
