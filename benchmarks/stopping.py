"""How often the stopping rule errs, and how soon it stops, over 100 looks.

python benchmarks/stopping.py [--jobs N] [--runs N] [CASE ...]
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

import bayesbandit as bb
from bayesbandit.inference.spread import spread

LOOKS = 100


@dataclass(frozen=True)
class Case:
    means: tuple[float, ...]
    policy: Any
    """None for equal allocation."""
    kind: str = "clicks"
    rows_a_look: int = 200
    tolerance: float = 0.0
    runs: int = 200


TS, TOP_TWO = bb.Thompson(), bb.TopTwoThompson()
CASES = {
    "A/A equal": Case((0.1, 0.1), None, runs=1000),
    "A/A Thompson": Case((0.1, 0.1), TS, runs=1000),
    "A/A Thompson, 5 arms": Case((0.1,) * 5, TS),
    "A/A Thompson, rare clicks": Case((0.005, 0.005), TS, rows_a_look=50),
    "A/A Thompson, normal": Case((0.0, 0.0), TS, "normal", rows_a_look=5),
    "A/A Thompson, revenue": Case((0.05, 0.05), TS, "revenue", runs=30),
    "A/A equal, tolerance 0.02": Case((0.1, 0.1), None, tolerance=0.02),
    "10% v 12% equal": Case((0.1, 0.12), None),
    "10% v 12% Thompson": Case((0.1, 0.12), TS),
    "10% v 12% top-two": Case((0.1, 0.12), TOP_TWO),
    "10% v 12% equal, tolerance 0.02": Case((0.1, 0.12), None, tolerance=0.02),
}
MODELS = {"clicks": "BetaBernoulli", "normal": "Normal", "revenue": "Revenue"}


def rewards(kind, means, rng):
    if kind == "normal":
        return rng.normal(means)
    hits = rng.random(len(means)) < means
    return hits * (rng.lognormal(3, 0.8, len(means)) if kind == "revenue" else 1.0)


def wald_stops(bandit, means):
    """Wald's test of no gap between two click rates against the true gap: it is told the answer,
    and no test that holds at all looks is quicker on average."""
    gap, (first, second) = means[1] - means[0], bandit.posterior.average_rewards()
    with np.errstate(divide="ignore"):
        variance = means.mean() * (1 - means.mean()) * (1 / bandit.tries).sum()
    return gap * (second - first - gap / 2) / variance > np.log(2 / 0.05)


def run(task, _):
    """The outcome, the arm, the rows and the least tried arm's; and whether "P(best) > 0.95" and
    Wald's test had stopped by then."""
    case, seed = task
    rng, means, naive, wald = np.random.default_rng(seed), np.array(case.means), False, False
    bandit = bb.Bandit(len(means), getattr(bb.models, MODELS[case.kind])(), case.policy, seed=seed)
    arms = np.arange(case.rows_a_look) % len(means)
    for _ in range(LOOKS):
        if case.policy:
            arms = np.array([decision.arm for decision in bandit.choose_many(case.rows_a_look)])
        bandit.observe(arms, rewards(case.kind, means[arms], rng))
        if not naive:
            best = bandit.posterior.draw_values(2000, None, rng).argmax(axis=1)
            naive = np.bincount(best).max() > 0.95 * 2000
        wald = wald or (np.ptp(means) > 0 and wald_stops(bandit, means))
        if verdict := bandit.should_stop(case.tolerance):
            break
    return verdict.outcome, verdict.arm, bandit.tries.sum(), bandit.tries.min(), naive, wald


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    print(f"{'':32} runs  winner   wrong  no diff.  mean rows  fewest  P(best) > 0.95    Wald")
    for name in options.cases:
        case = CASES[name]
        tasks = [(case, seed) for seed in range(options.runs or case.runs)]
        outcomes, arms, rows, fewest, naive, wald = map(
            np.array, zip(*spread(run, tasks, options.jobs), strict=True)
        )
        won, tied, means = outcomes == "winner", outcomes == "no difference", np.array(case.means)
        wrong = won & (means[arms] <= np.sort(means)[-2])
        print(
            f"{name:31} {len(tasks):5} {won.mean():7.1%} {wrong.mean():7.1%} "
            f"{tied.mean():9.1%} {rows.mean():10,.0f} {fewest.mean():7,.0f} "
            f"{naive.mean():15.1%} {wald.mean():7.1%}",
            flush=True,
        )
