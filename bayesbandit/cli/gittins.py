"""`bayesbandit gittins`: one index, or a table of them as CSV."""

import dataclasses
import json
import sys
from typing import Annotated

from typer import Option

import bayesbandit as bb
from bayesbandit.cli.model_names import MODEL_HELP
from bayesbandit.cli.settings import SET_HELP, configured_model, parse_numbers


def gittins(
    discount: Annotated[float, Option(help="Per step; below 1.")],
    model: Annotated[str, Option(help=MODEL_HELP)] = "bernoulli",
    settings: Annotated[list[str] | None, Option("--set", help=SET_HELP)] = None,
    rewards: Annotated[str, Option(help="The arm's rewards so far, such as 1,0,0.")] = "",
    trials: Annotated[str | None, Option(help="The trials behind each, if they are sums.")] = None,
    table: Annotated[
        int | None, Option(help="Print as CSV the index after up to this many pulls.")
    ] = None,
    max_total: Annotated[int | None, Option(help="The largest total of a Poisson table.")] = None,
    tolerance: Annotated[float | None, Option(help="The error to aim for.")] = None,
    seed: Annotated[int, Option(help="For a model without a closed form.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one index as JSON.")] = False,
) -> None:
    """Compute the Gittins index of an arm, or a table of indices."""
    program = configured_model(model, settings)
    if table is not None:
        if rewards or trials or as_json:
            raise ValueError("--table starts from the prior and prints CSV: use only --set with it")
        indices = bb.gittins_table(
            program, discount=discount, pulls=table, max_total=max_total, tolerance=tolerance
        )
        indices.to_csv(sys.stdout, index=False, float_format="%.10g", lineterminator="\n")
        return
    if max_total is not None or (trials and not rewards):
        raise ValueError("--max-total needs --table, and --trials needs --rewards")
    counts = parse_numbers(trials or "", "--trials")
    columns: dict = {"trials": counts[0] if len(counts) == 1 else counts} if counts else {}
    seen = parse_numbers(rewards, "--rewards")
    index = bb.gittins_index(
        program, seen, discount=discount, tolerance=tolerance, seed=seed, **columns
    )
    if as_json:
        print(json.dumps(dataclasses.asdict(index)))
    else:
        print(f"index  {index.value:.8g} +- {index.error:.2g} ({index.method})")
        print(f"mean   {index.mean:.8g} (rewards seen: {len(seen)})")
