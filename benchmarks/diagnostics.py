"""How often `diagnose` flags planted faults and healthy runs; every built-in model's calibration.

python benchmarks/diagnostics.py [--jobs N] [--runs N] [faults] [calibration]
"""

import argparse
import time
import warnings
from typing import Any, NamedTuple

import numpy as np

import bayesbandit as bb
from bayesbandit import models
from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.spread import spread

ROWS = 600


def revenue(rng, size=ROWS):
    return (rng.random(size) < 0.2) * rng.lognormal(3, 0.8, size)


def waits(rng):
    times, ends = 30 * rng.weibull(1.5, ROWS), rng.uniform(5, 80, ROWS)
    return {"rewards": np.minimum(times, ends), "censored": times > ends}


def regression(rng, link=lambda mean, rng: rng.normal(mean)):
    features = rng.normal(size=(ROWS, 4))
    return {"rewards": link(features @ [1, -0.5, 0, 0.2], rng), "features": features}


def logit(mean, rng):
    return rng.logistic(mean) > 0


class Case(NamedTuple):
    model: Any
    make: Any
    """From a generator to the rewards, or to all the columns by name."""
    planted: str = "-"
    """The check that should fail."""
    particles: int | None = None
    """Of a starved sampler."""


CASES = {
    "BetaBernoulli": (models.BetaBernoulli(), lambda r: r.random(ROWS) < 0.03),
    "GammaPoisson": (models.GammaPoisson(), lambda r: r.poisson(3, ROWS)),
    "Normal": (models.Normal(), lambda r: r.normal(50, 4, ROWS)),
    "Normal, 18 rows": (models.Normal(), lambda r: r.normal(50, 4, 18)),
    "StudentT": (models.StudentT(), lambda r: 5 + r.standard_t(3, ROWS)),
    "Revenue": (models.Revenue(), revenue),
    "Revenue, 45 rows": (models.Revenue(), lambda r: revenue(r, 45)),
    "NegativeBinomial": (models.NegativeBinomial(), lambda r: r.negative_binomial(2, 0.3, ROWS)),
    "WaitingTime": (models.WaitingTime(), waits),
    "HierarchicalClicks": (models.HierarchicalClicks(), lambda r: r.random(ROWS) < 0.1),
    "Linear": (models.Linear(), regression),
    "Logistic": (models.Logistic(), lambda r: regression(r, logit)),
    "Normal on revenue": (models.Normal(), revenue, "fit"),
    "Normal on outliers": (models.Normal(), lambda r: r.standard_t(2, ROWS), "fit"),
    "Normal on skewed": (models.Normal(), lambda r: r.exponential(1, ROWS), "fit"),
    "Poisson on overdispersed": (
        models.GammaPoisson(),
        lambda r: r.negative_binomial(2, 0.3, ROWS),
        "fit",
    ),
    "Noise half the truth": (models.Normal(noise_sd=1), lambda r: r.normal(0, 2, ROWS), "fit"),
    "Normal prior 6 sd off": (models.Normal(0, 1, 1), lambda r: r.normal(6, 1, ROWS), "prior"),
    "Beta(50, 50) on 3% clicks": (
        models.BetaBernoulli(50, 50),
        lambda r: r.random(ROWS) < 0.03,
        "prior",
    ),
    "Revenue in the wrong unit": (models.Revenue(0.01), revenue, "prior"),
    "Revenue, 16 particles": (models.Revenue(), revenue, "sampler", 16),
    "Hierarchical, 16 particles": (
        models.HierarchicalClicks(),
        lambda r: r.random(ROWS) < 0.1,
        "sampler",
        16,
    ),
}


def run(task, _):
    name, seed = task
    model, make, _, particles = Case(*CASES[name])
    data = make(np.random.default_rng(seed))
    data = data if isinstance(data, dict) else {"rewards": data}
    bandit = bb.Bandit(3, model, seed=seed)
    if particles:
        bandit.state.learner.posterior = ProgramPosterior(model, 3, seed=seed, particles=particles)
    bandit.observe(np.arange(len(data["rewards"])) % 3, **data)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        found = bandit.diagnose(seed=seed)
    disagree = "disagree" in found["sampler"].finding
    return not found.ok, *(not c.ok for c in found.checks), disagree, time.process_time() - start


def faults(runs, jobs):
    print(f"{'':26} planted  flagged  sampler    prior      fit  by R-hat  CPU s")
    for name, case in CASES.items():
        results = np.array(spread(run, [(name, seed) for seed in range(runs)], jobs))
        shares = " ".join(f"{share:8.0%}" for share in results[:, :-1].mean(axis=0))
        print(
            f"{name:26} {Case(*case).planted:7} {shares} {np.median(results[:, -1]):7.2f}",
            flush=True,
        )


def calibration(jobs):
    rng = np.random.default_rng(0)
    contextual = {"features": rng.normal(size=(30, 2))}
    shared = {"features": rng.normal(size=(60, 1)), "arm_features": rng.normal(size=(3, 1))}
    plain = "BetaBernoulli GammaPoisson Normal StudentT Revenue NegativeBinomial WaitingTime"
    settings = [(name, {}) for name in [*plain.split(), "HierarchicalClicks"]]
    settings += [(name, given) for name in ("Linear", "Logistic") for given in (contextual, shared)]
    for name, given in settings:
        result = bb.calibrate(getattr(models, name)(), runs=500, jobs=jobs, **given)
        print(f"{name + ', shared' * (given is shared):19} {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["faults", "calibration"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--runs", type=int, default=25)
    options = parser.parse_args()
    if "faults" in options.parts:
        faults(options.runs, options.jobs)
    if "calibration" in options.parts:
        calibration(options.jobs)
