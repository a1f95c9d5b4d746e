"""`bayesbandit solve`: from a model file to bounds and a policy."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import bayesbandit as bb
from bayesbandit.cli.settings import check_writable

if TYPE_CHECKING:
    from bayesbandit.solvers import Solution

_OUTPUT_HELP = (
    "Write the policy; may be repeated. .policy or .xml is APPL's format, .alpha pomdp-solve's, "
    ".dot a graph, and any other name a file for Solution.load."
)


def solve(
    file: Annotated[Path, Argument(help="A .pomdp or .pomdpx file, which may be gzipped.")],
    method: Annotated[
        str | None, Option(help="sarsop (the default), pbvi, perseus or exact.")
    ] = None,
    precision: Annotated[float, Option(help="Stop when the bounds are this close.")] = 1e-3,
    time_limit: Annotated[float, Option(help="Seconds; inf for no limit.")] = 60.0,
    memory_limit: Annotated[float | None, Option(help="Megabytes.")] = None,
    horizon: Annotated[int | None, Option(help="Plan exactly for this many steps.")] = None,
    threads: Annotated[int, Option(help="Threads to search with.")] = 1,
    seed: Annotated[int, Option(help="Seed of the search.")] = 0,
    output: Annotated[list[Path] | None, Option("--output", "-o", help=_OUTPUT_HELP)] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Solve a POMDP file. Ctrl-C stops early, with the best policy so far."""
    model = bb.read_pomdp(file)
    check_writable(*(output or ()), read=file)
    options: dict[str, Any] = {} if memory_limit is None else {"memory_limit": memory_limit}
    solution = bb.solve(
        model,
        method=method,
        precision=precision,
        time_limit=None if time_limit == math.inf else time_limit,
        horizon=horizon,
        threads=threads,
        seed=seed,
        **options,
    )
    print(json.dumps(_facts(solution)) if as_json else _report(file, solution))
    for path in output or ():
        _write(solution, path)


def _write(solution: "Solution", path: Path) -> None:
    writers = {
        ".policy": solution.write_policy_xml,
        ".xml": solution.write_policy_xml,
        ".alpha": solution.write_alpha,
        ".dot": solution.write_dot,
    }
    write: Any = writers.get(path.suffix.lower(), solution.save)
    write(path)


def _facts(solution: "Solution") -> dict[str, Any]:
    model = solution.model
    facts = ("lower", "upper", "gap", "method", "stopped", "seconds", "horizon")
    return {fact: getattr(solution, fact) for fact in facts} | {
        "vectors": len(solution.stages[0]),
        "states": model.n_states,
        "actions": model.n_actions,
        "observations": model.n_observations,
        "discount": model.discount,
    }


def _report(file: Path, solution: "Solution") -> str:
    return (
        "{name}: {states:,} states, {actions:,} actions, {observations:,} observations, "
        "discount {discount:g}\n"
        "lower    {lower:.8g}\n"
        "upper    {upper:.8g}\n"
        "gap      {gap:.3g}\n"
        "vectors  {vectors:,}\n"
        "{method} stopped after {seconds:.3g} s: {stopped}"
    ).format(name=file.name, **_facts(solution))
