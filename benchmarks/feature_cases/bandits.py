"""Bandits, their policies and reports, and experiments."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist

import bayesbandit as bb
from bayesbandit import models, plots
from feature_cases import Case, command, drawn, skewed

CLICKS = (models.BetaBernoulli, models.Logistic, models.SharedLogistic, models.HierarchicalClicks)
COUNTS = (models.GammaPoisson, models.NegativeBinomial, models.Revenue)
SHARED = (models.SharedLinear, models.SharedLogistic)
ROWS_AN_ARM = 50


class Log:
    """A log of uniform choices that suits the model, and a bandit that has seen it."""

    def __init__(self, rows, n_arms=5, model=models.BetaBernoulli, width=0, **options):
        rng = np.random.default_rng(rows)
        self.model = model() if isinstance(model, type) else model
        self.arms, self.chance = rng.integers(n_arms, size=rows), 1 / n_arms
        self.features = rng.normal(size=(rows, width)) if width else None
        self.context = self.features[0] if width else None
        signal = rng.normal(0, 0.2, n_arms)[self.arms] + (self.features[:, 0] if width else 0)
        self.rewards = rng.gumbel(signal)
        if model in CLICKS:
            self.rewards = 1.0 * (self.rewards > 1)
        elif model in COUNTS:
            self.rewards = np.floor(np.exp(self.rewards / 2))
        elif model is models.WaitingTime:
            self.rewards = rng.exponential(np.exp(signal))
        if model in SHARED:
            options["arm_features"] = rng.normal(size=(n_arms, 2))
        self.new_bandit = partial(bb.Bandit, n_arms, self.model, seed=0, **options)
        self.bandit = self.fit()

    def fit(self):
        bandit = self.new_bandit()
        bandit.observe(self.arms, self.rewards, self.features)
        bandit.choose(self.context)
        return bandit

    def decide(self):
        self.bandit.update(self.bandit.choose(self.context), self.rewards[0])


def log_on_disk(rows):
    log = Log(rows)
    columns = {"arm": log.arms, "reward": log.rewards, "propensity": log.chance}
    pd.DataFrame(columns).to_csv("log.csv")
    return log


def log_of_arms(n_arms, **options):
    return Log(ROWS_AN_ARM * n_arms, n_arms, **options)


def wide_regression(features, reward):
    with pyro.plate("columns", features.shape[1]):
        weights = pyro.sample("weights", dist.Normal(0.0, 10.0))
    noise = pyro.sample("noise", dist.HalfNormal(5.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(features @ weights, noise), obs=reward)


def first_rows(width):
    """The hardest stretch of a stream: fewer rows than weights, under wide priors."""
    rng, bandit = np.random.default_rng(width), bb.Bandit(1, wide_regression, seed=0)
    for context in rng.normal(size=(20, width)):
        bandit.update(bandit.choose(context), rng.normal(context[0]))


@dataclass
class Running:
    experiment: bb.Experiment
    context: np.ndarray | None

    def decide(self):
        self.experiment.report(self.experiment.choose(self.context), 1)

    def snapshot(self):
        self.decide()
        self.experiment.snapshot()


def running(decisions, model=models.BetaBernoulli, width=0):
    experiment = bb.Experiment("test.db", new_name(), bb.Bandit(5, model(), seed=0))
    contexts = np.random.default_rng(0).normal(size=(decisions, width))
    made = experiment.choose_many(contexts if width else decisions)
    experiment.report_many(made, np.arange(decisions) % 3 == 0)
    context = contexts[0] if width else None
    experiment.summary(context)
    return Running(experiment, context)


def new_name():
    return str(time.time_ns())


def add_and_retire(bandit):
    bandit.add_arm(name := new_name())
    bandit.retire_arm(name)


def save_and_load(log):
    log.bandit.save("bandit.npz")
    bb.Bandit.load("bandit.npz", log.model)


def evaluate(log, **options):
    bb.evaluate_policy(0, log.arms, log.rewards, log.chance, **options)


READS = {
    "Bandit.observe": Log.fit,
    "Bandit.choose + update": Log.decide,
    "Bandit.summary": lambda log: log.bandit.summary(log.context),
    "Bandit.draws": lambda log: log.bandit.draws(1000, log.context),
    "Bandit.probabilities": lambda log: log.bandit.probabilities(log.context),
    "Bandit.should_stop": lambda log: log.bandit.should_stop(0.01, log.context),
    "Bandit.diagnose": lambda log: log.bandit.diagnose(log.context),
    "Bandit.save + load": save_and_load,
}
REPORTS = {
    "Bandit.rows": lambda log: log.bandit.rows(),
    "Bandit.to_arviz": lambda log: log.bandit.to_arviz(),
    "compare_models": lambda log: bb.compare_models({"a": log.bandit, "b": log.bandit}),
    "write_report": lambda log: bb.write_report(log.bandit, "report.html"),
    "plot_posteriors": lambda log: drawn(plots.plot_posteriors(log.bandit)),
    "plot_p_best": lambda log: drawn(plots.plot_p_best(log.bandit)),
    "plot_predictive": lambda log: drawn(plots.plot_predictive(log.bandit)),
    "plot_allocation": lambda log: drawn(plots.plot_allocation(log.bandit)),
}
OFFLINE = {
    "read_log": lambda _: bb.read_log("log.csv", ["arm", "reward"]).numbers("reward"),
    "evaluate_policy": evaluate,
    "evaluate_policy, dr": partial(evaluate, method="dr"),
    "replay": lambda log: bb.replay(log.new_bandit(), log.arms, log.rewards, log.chance),
    "$ analyze": lambda _: command("analyze log.csv"),
    "$ evaluate": lambda _: command("evaluate log.csv"),
}
CHOICES = {
    "Bandit.choose_many(1000)": lambda log: log.bandit.choose_many(1000),
    "Bandit.choose_top(2)": lambda log: log.bandit.choose_top(2),
    "Bandit.reseed": lambda log: log.bandit.reseed(1),
    "Bandit.add_arm + retire_arm": lambda log: add_and_retire(log.bandit),
}
DRIFT = {"Thompson with drift": Log.decide, "Bandit.advance": lambda log: log.bandit.advance()}
CONTEXT = {"Bandit.context": lambda log: log.bandit.context(log.context)}
EXPERIMENT = {
    "Experiment + close": lambda run: bb.Experiment("test.db", run.experiment.name).close(),
    "Experiment.choose + report": Running.decide,
    "Experiment.choose_many + report_many (100)": lambda run: run.experiment.report_many(
        run.experiment.choose_many(100), 1
    ),
    "Experiment.choose_top(2)": lambda run: run.experiment.choose_top(2),
    "Experiment.summary": lambda run: run.experiment.summary(),
    "Experiment.draws": lambda run: run.experiment.draws(),
    "Experiment.probabilities": lambda run: run.experiment.probabilities(),
    "Experiment.log": lambda run: run.experiment.log(),
    "Experiment.snapshot, after a reward": Running.snapshot,
    "Experiment.to_bandit": lambda run: run.experiment.to_bandit(),
    "Experiment.add_arm + retire_arm": lambda run: add_and_retire(run.experiment),
}


def by_arms(features, **options):
    return Case("Bernoulli arms", 3, 100, features, partial(log_of_arms, **options))


def policy_case(policy):
    name = policy.__name__
    features = {name: Log.decide, f"{name}, batch of 100": lambda log: log.bandit.choose_many(100)}
    return by_arms(features, policy=policy())


def model_case(model, width=0):
    features = {f"{model.__name__}, observe": Log.fit}
    return Case("rows", 100, 2000, features, lambda rows: Log(rows, 3, model, width))


POLICIES = (bb.EpsilonGreedy, bb.UCB1, bb.BayesUCB, bb.Gittins, bb.TopTwoThompson)
PLAIN_MODELS = (models.Normal, models.StudentT, models.WaitingTime, models.HierarchicalClicks)
CASES = [
    Case("Bernoulli rows", 200, 100_000, READS | REPORTS | OFFLINE, log_on_disk),
    by_arms(READS | REPORTS | CHOICES),
    by_arms({"Thompson with propensities": Log.decide}, propensities=True),
    by_arms(DRIFT, half_life=1000),
    *map(policy_case, (*POLICIES, bb.InformationDirected)),
    Case("program rows", 100, 2000, READS | REPORTS, lambda rows: Log(rows, 3, skewed)),
    Case("program arms", 2, 10, READS, partial(log_of_arms, model=skewed)),
    Case("weights", 2, 5, {"A program's first 20 rows, wide priors": first_rows}),
    Case("Linear rows", 200, 20_000, READS, lambda rows: Log(rows, 5, models.Linear, 8)),
    Case("Linear features", 2, 20, READS | CONTEXT, partial(Log, 2000, 5, models.Linear)),
    *map(model_case, PLAIN_MODELS + COUNTS),
    *[model_case(model, width=4) for model in (models.Logistic, *SHARED)],
    Case("stored decisions", 100, 10_000, EXPERIMENT, running),
    Case(
        "Linear features",
        2,
        20,
        {"Experiment.choose + report": Running.decide},
        partial(running, 1000, models.Linear),
    ),
]
