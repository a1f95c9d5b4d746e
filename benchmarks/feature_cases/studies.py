"""Gittins indices, regret studies, and the checks that come before any data."""

import numpy as np

import bayesbandit as bb
from bayesbandit import models, plots, studies
from feature_cases import Case, command, drawn, skewed

MEANS = [0.2, 0.25, 0.3, 0.4]


def index_of(model):
    return lambda discount: bb.gittins_index(model, [1, 0, 1], discount=discount)


def chain(states):
    """Three successors for each state."""
    rng, moves = np.random.default_rng(states), np.zeros((states, states))
    successors = rng.integers(states, size=(states, 3))
    np.add.at(moves, (np.arange(states)[:, None], successors), rng.dirichlet(np.ones(3), states))
    return moves, np.sin(range(states))


def study_of(environment, **options):
    return lambda steps: bb.simulate(environment, steps=steps, progress=False, **options)


def calibrate(rows):
    drawn(plots.plot_calibration(bb.calibrate(skewed, rows=rows, runs=50, progress=False)))


INDICES = {
    "gittins_index, Bernoulli": index_of(models.BetaBernoulli()),
    "gittins_index, Poisson": index_of(models.GammaPoisson(1, 1)),
    "gittins_index, Normal": index_of(models.Normal()),
    "gittins_index, program": index_of(skewed),
    "$ gittins": lambda discount: command(f"gittins --discount {discount} --rewards 1,0,1"),
}
TABLES = {
    "gittins_table": lambda n: bb.gittins_table(models.BetaBernoulli(), discount=0.95, pulls=n),
    "$ gittins --table": lambda n: command(f"gittins --discount 0.95 --table {n}"),
}
CHAINS = {"MarkovArm.indices": lambda arm: bb.MarkovArm(*arm).indices(0.9)}
MANY_RUNS = {
    "simulate, BernoulliArms": lambda steps: study_of(MEANS)(steps).summary(),
    "simulate, PoissonArms": study_of(studies.PoissonArms(MEANS)),
    "simulate, NormalArms": study_of(studies.NormalArms(MEANS)),
    "simulate, PriorArms": study_of(4),
    "simulate + plot_regret": lambda steps: drawn(plots.plot_regret(study_of(MEANS)(steps))),
    "$ simulate": lambda steps: command(f"simulate --means 0.2,0.3 --runs 100 --steps {steps}"),
}
FUNCTION = studies.FunctionArms(lambda arm, rng: rng.normal(MEANS[arm]), MEANS)
LABELLED = studies.LabelledTable(np.random.default_rng(0).normal(size=(99, 5)), np.arange(99) % 3)
FEW_RUNS = {
    "simulate, program": study_of(studies.NormalArms(MEANS), model=skewed, runs=2),
    "simulate, FunctionArms": study_of(FUNCTION, model=models.Normal(), runs=2),
    "simulate, LabelledTable": study_of(LABELLED, runs=2),
}
CASES = [
    Case("steps that matter", 10, 100, INDICES, lambda steps: 1 - 1 / steps),
    Case("pulls", 5, 50, TABLES),
    Case("chain states", 10, 200, CHAINS, chain),
    Case("steps of 100 runs", 100, 2000, MANY_RUNS),
    Case("steps of 2 runs", 50, 500, FEW_RUNS),
    Case("arms", 2, 10, {"prior_predictive": lambda arms: bb.prior_predictive(skewed, arms)}),
    Case("rows of 50 runs", 10, 50, {"calibrate + plot_calibration": calibrate}),
]
