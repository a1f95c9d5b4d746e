"""`bayesbandit simulate`: a regret study of some policies."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bayesbandit as bb
from bayesbandit import studies
from bayesbandit.cli.model_names import MODEL_HELP
from bayesbandit.cli.settings import (
    SET_HELP,
    check_writable,
    configured_model,
    parse_numbers,
    with_settings,
)

POLICIES = {
    "thompson": "Thompson",
    "ucb1": "UCB1",
    "epsilon-greedy": "EpsilonGreedy",
    "gittins": "Gittins",
    "bayes-ucb": "BayesUCB",
    "top-two": "TopTwoThompson",
    "ids": "InformationDirected",
}
FAMILIES = {"bernoulli": "BernoulliArms", "poisson": "PoissonArms", "normal": "NormalArms"}
_POLICY_HELP = (
    f"One of {', '.join(POLICIES)}, with any settings after a colon: gittins:0.9 or "
    "epsilon-greedy:epsilon=1,decay_after=50. Repeatable; by default the first three."
)
_FAMILY_HELP = f"Of the rewards around --means: {', '.join(FAMILIES)} (with sd 1)."


def simulate(
    means: Annotated[str | None, Option(help="Fixed arms, such as 0.1,0.3,0.35.")] = None,
    family: Annotated[str | None, Option(help=_FAMILY_HELP)] = None,
    arms: Annotated[int | None, Option(help="Or this many, drawn from the model's prior.")] = None,
    model: Annotated[str | None, Option(help=f"What the policies believe. {MODEL_HELP}")] = None,
    settings: Annotated[list[str] | None, Option("--set", help=SET_HELP)] = None,
    policy: Annotated[list[str] | None, Option(help=_POLICY_HELP)] = None,
    steps: Annotated[int, Option(help="In each run.")] = 1000,
    runs: Annotated[int, Option(help="For each policy.")] = 100,
    discount: Annotated[float, Option(help="Of discounted regret, and of gittins.")] = 0.99,
    seed: Annotated[int, Option(help="Repeats a study exactly.")] = 0,
    jobs: Annotated[int, Option(help="Processes; -1 for all cores.")] = 1,
    csv: Annotated[Path | None, Option(help="Write the curves here.")] = None,
    plot: Annotated[Path | None, Option(help="Draw them here: .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare policies' regret over many simulated runs."""
    if (means is None) == (arms is None) or (family and means is None):
        raise ValueError("give either --means for fixed arms, with any --family, or --arms")
    family = (family or (model if model in FAMILIES else None) or "bernoulli").lower()
    if family not in FAMILIES:
        raise ValueError(f"unknown family {family!r}: choose from {', '.join(FAMILIES)}")
    believed = configured_model(model or family, settings) if model or settings else None
    policies = {text: find_policy(text, discount) for text in policy or list(POLICIES)[:3]}
    check_writable(csv, plot)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must end in .png, .svg or .pdf, not {plot.name!r}")
    environment: Any = arms
    if means is not None:
        environment = getattr(studies, FAMILIES[family])(parse_numbers(means, "--means"))
    study = bb.simulate(
        environment,
        policies,
        believed,
        steps=steps,
        runs=runs,
        discount=discount,
        seed=seed,
        jobs=jobs,
    )
    rows = json.loads(study.summary().reset_index().to_json(orient="records", double_precision=15))
    facts = {"steps": steps, "runs": runs, "discount": discount, "lai_robbins": study.lai_robbins}
    print(json.dumps({**facts, "policies": rows}) if as_json else study)
    if csv:
        study.curves.to_csv(csv, index=False)
    if plot:
        from matplotlib.figure import Figure

        study.plot((figure := Figure(layout="constrained")).subplots())
        figure.savefig(plot, dpi=150)


def find_policy(text: str, discount: float) -> Any:
    """NAME or NAME:SETTINGS; a Gittins policy without settings has this `discount`."""
    name, _, settings = text.partition(":")
    kinds = {**POLICIES, **{kind.lower(): kind for kind in POLICIES.values()}}
    if (kind := kinds.get(name.strip().lower().replace("_", "-"))) is None:
        raise ValueError(f"unknown policy {name!r}: choose from {', '.join(POLICIES)}")
    if settings:
        return with_settings(getattr(bb, kind)(), settings.split(","))
    return bb.Gittins(discount) if kind == "Gittins" else getattr(bb, kind)()
