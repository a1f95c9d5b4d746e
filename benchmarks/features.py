"""CPU time of every public function and command, on a small input, a large one and ten times that.

    python benchmarks/features.py [WORD ...]    # only the rows whose name or input has a WORD

Each feature is run once beforehand, so that imports and compilation are left out, except that a
command is a whole process. A call that takes under 5 ms is repeated, and its mean is shown.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
from scipy import sparse

import bayesbandit as bb
from bayesbandit import gym, models, plots, studies


def skewed(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 3.0))
    scale = pyro.sample("scale", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Gumbel(loc, scale), obs=reward)


def unsure_tiger():
    return models.Tiger(pyro.sample("accuracy", dist.Uniform(0.5, 1.0)))


def log(rows, arms=5, model=models.BetaBernoulli, width=0, **options):
    """A uniform log that suits the model, and a bandit that has seen it."""
    rng, model = np.random.default_rng(rows), model if model is skewed else model()
    x = SimpleNamespace(model=model, arms=rng.integers(arms, size=rows), chance=1 / arms)
    x.features = rng.normal(size=(rows, width)) if width else None
    x.context = x.features[0] if width else None
    signal = rng.normal(0, 0.2, arms)[x.arms] + (x.features[:, 0] if width else 0)
    x.rewards = rng.gumbel(signal)
    if any(kind in type(model).__name__ for kind in ("Bernoulli", "Logistic", "Clicks")):
        x.rewards = 1.0 * (x.rewards > 1)
    elif any(kind in type(model).__name__ for kind in ("Poisson", "Binomial", "Revenue")):
        x.rewards = np.floor(np.exp(x.rewards / 2))
    elif isinstance(model, models.WaitingTime):
        x.rewards = rng.exponential(np.exp(signal))
    if type(model).__name__.startswith("Shared"):
        options["arm_features"] = rng.normal(size=(arms, 2))
    x.new = partial(bb.Bandit, arms, model, seed=0, **options)
    x.bandit = fit(x)
    return x


def fit(x):
    bandit = x.new()
    bandit.observe(x.arms, x.rewards, x.features)
    bandit.choose(x.context)
    return bandit


def decide(x, steps=1):
    for reward in x.rewards[:steps]:
        x.bandit.update(x.bandit.choose(x.context), reward)


def log_file(rows):
    x = log(rows)
    pd.DataFrame({"arm": x.arms, "reward": x.rewards, "propensity": 0.2}).to_csv("log.csv")
    return x


def experiment(rows):
    x = bb.Experiment("test.db", str(time.time_ns()), bb.Bandit(5, seed=0))
    x.report_many(x.choose_many(rows), np.arange(rows) % 3 == 0)
    x.summary()
    return x


def chances(rng, rows, columns, each=3):
    cells = np.repeat(np.arange(rows), each), rng.integers(columns, size=rows * each)
    return sparse.csr_array((rng.dirichlet(np.ones(each), rows).ravel(), cells), (rows, columns))


def table(states):
    """A random sparse POMDP with 4 actions and 6 observations, its file and a policy."""
    rng = np.random.default_rng(states)
    moves, signs = ([chances(rng, states, width) for _ in range(4)] for width in (states, 6))
    model = bb.TabularPOMDP(moves, signs, rng.normal(size=(4, states)), discount=0.9)
    bb.write_pomdp(model, "model.pomdp")
    return solved(model, trials=5)


def solved(model, particles=None, move=0, **options):
    x = SimpleNamespace(model=model, solution=bb.solve(model, **options), move=move)
    x.belief, x.action = bb.initial_belief(model, particles, 0), model.actions[move]
    x.envs = gym.POMDPEnv(model), gym.BeliefEnv(model, particles)
    for env in x.envs:
        env.reset(seed=0)
    x.seen = bb.BeliefMDP(model).successors(x.belief, x.action)[0].observation
    return x


def rocks(states):
    return models.RockSample(round((states / 2**4) ** 0.5), 4)


def episodes(count):
    rng = np.random.default_rng(count)
    heard = (rng.random((count, 10)) < 0.8) ^ (rng.random((count, 1)) < 0.5)
    logged = [[("listen", int(side)) for side in row] for row in heard]
    return SimpleNamespace(episodes=logged, posterior=bb.learn(unsure_tiger, logged))


def drawn(ax):
    ax.figure.canvas.draw()
    plt.close(ax.figure)


def command(line):
    arguments = [sys.executable, "-m", "bayesbandit", *line.split()]
    done = subprocess.run(arguments, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr)


def study(environment, steps, **options):
    return bb.simulate(environment, steps=steps, progress=False, **options)


def same(size):
    return size


READS = {
    "Bandit.observe": fit,
    "Bandit.choose + update": decide,
    "Bandit.summary": lambda x: x.bandit.summary(x.context),
    "Bandit.draws": lambda x: x.bandit.draws(1000, x.context),
    "Bandit.probabilities": lambda x: x.bandit.probabilities(x.context),
    "Bandit.should_stop": lambda x: x.bandit.should_stop(0.01, x.context),
    "Bandit.diagnose": lambda x: x.bandit.diagnose(x.context),
    "Bandit.save + load": lambda x: (x.bandit.save("b"), bb.Bandit.load("b", x.model)),
}
REPORTS = {
    "Bandit.rows": lambda x: x.bandit.rows(),
    "Bandit.to_arviz": lambda x: x.bandit.to_arviz(),
    "compare_models": lambda x: bb.compare_models({"a": x.bandit, "b": x.bandit}),
    "write_report": lambda x: bb.write_report(x.bandit, "report.html"),
    "plot_posteriors": lambda x: drawn(plots.plot_posteriors(x.bandit)),
    "plot_p_best": lambda x: drawn(plots.plot_p_best(x.bandit)),
    "plot_predictive": lambda x: drawn(plots.plot_predictive(x.bandit)),
    "plot_allocation": lambda x: drawn(plots.plot_allocation(x.bandit)),
}
STEPS = {
    "Belief.update": lambda x: x.belief.update(x.action, x.seen),
    "BeliefMDP.successors": lambda x: bb.BeliefMDP(x.model).successors(x.belief, x.action),
    "Solution.action": lambda x: x.solution.action(x.belief),
    "Solution.value": lambda x: x.solution.value(x.belief),
    "Solution.run": lambda x: x.solution.run(steps=50, seed=0),
    "Solution.evaluate": lambda x: x.solution.evaluate(episodes=100, steps=50, seed=0),
    "Solution.save + load": lambda x: (x.solution.save("s"), bb.Solution.load("s", x.model)),
    "POMDPEnv.step": lambda x: x.envs[0].step(x.move)[2] and x.envs[0].reset(),
    "BeliefEnv.step": lambda x: x.envs[1].step(x.move)[2] and x.envs[1].reset(),
}
POLICIES = (bb.EpsilonGreedy, bb.UCB1, bb.BayesUCB, bb.Gittins, bb.TopTwoThompson)
PLAIN = (models.GammaPoisson, models.Normal, models.StudentT, models.Revenue)
PLAIN += (models.NegativeBinomial, models.WaitingTime, models.HierarchicalClicks)
MEANS, BETA = [0.2, 0.25, 0.3, 0.4], models.BetaBernoulli()

# What grows, its small and large size, what makes the input, and the features timed on it.
# fmt: off
TABLE = [
    ("Bernoulli rows", 200, 100_000, log_file, READS | REPORTS | {
        "read_log": lambda x: bb.read_log("log.csv", ["arm", "reward"]).numbers("reward"),
        "evaluate_policy": lambda x: bb.evaluate_policy(0, x.arms, x.rewards, x.chance),
        "evaluate_policy, dr": lambda x: bb.evaluate_policy(
            0, x.arms, x.rewards, x.chance, method="dr"),
        "replay": lambda x: bb.replay(x.new(), x.arms, x.rewards, x.chance),
        "$ analyze": lambda x: command("analyze log.csv"),
        "$ evaluate": lambda x: command("evaluate log.csv")}),
    ("Bernoulli arms", 3, 100, lambda n: log(50 * n, n), READS | REPORTS | {
        "Bandit.choose_many(1000)": lambda x: x.bandit.choose_many(1000),
        "Bandit.choose_top(2)": lambda x: x.bandit.choose_top(2),
        "Bandit.reseed": lambda x: x.bandit.reseed(1),
        "Bandit.add_arm + retire_arm": lambda x: (
            x.bandit.add_arm(name := time.time_ns()), x.bandit.retire_arm(name))}),
    ("Bernoulli arms", 3, 100, lambda n: log(50 * n, n, propensities=True), {
        "Thompson with propensities": decide}),
    ("Bernoulli arms", 3, 100, lambda n: log(50 * n, n, half_life=1000), {
        "Thompson with drift": decide, "Bandit.advance": lambda x: x.bandit.advance()}),
    *[("Bernoulli arms", 3, 100, lambda n, p=p: log(50 * n, n, policy=p()), {
        p.__name__: decide, f"{p.__name__}, batch of 100": lambda x: x.bandit.choose_many(100)})
      for p in (*POLICIES, bb.InformationDirected)],
    ("program rows", 100, 2000, lambda n: log(n, 3, skewed), READS | REPORTS),
    ("program arms", 2, 10, lambda n: log(50 * n, n, skewed), READS),
    ("Linear rows", 200, 20_000, lambda n: log(n, 5, models.Linear, 8), READS),
    ("Linear features", 2, 20, lambda n: log(2000, 5, models.Linear, n), READS | {
        "Bandit.context": lambda x: x.bandit.context(x.context)}),
    *[("rows", 100, 2000, lambda n, m=m: log(n, 3, m), {f"{m.__name__}, observe": fit})
      for m in PLAIN],
    *[("rows", 100, 2000, lambda n, m=m: log(n, 3, m, 4), {f"{m.__name__}, observe": fit})
      for m in (models.SharedLinear, models.Logistic, models.SharedLogistic)],
    ("stored decisions", 100, 10_000, experiment, {
        "Experiment + close": lambda x: bb.Experiment("test.db", x.name).close(),
        "Experiment.choose + report": lambda x: x.report(x.choose(), 1),
        "Experiment.choose_many + report_many (100)": lambda x: x.report_many(
            x.choose_many(100), 1),
        "Experiment.choose_top(2)": lambda x: x.choose_top(2),
        **{f"Experiment.{name}": lambda x, name=name: getattr(x, name)() for name in (
            "summary", "draws", "probabilities", "log", "snapshot", "to_bandit")},
        "Experiment.add_arm + retire_arm": lambda x: (
            x.add_arm(name := str(time.time_ns())), x.retire_arm(name))}),
    ("steps that matter", 10, 100, lambda n: 1 - 1 / n, {
        **{f"gittins_index, {name}": lambda d, model=model: bb.gittins_index(
            model, [1, 0, 1], discount=d) for name, model in {
                "Bernoulli": BETA, "Poisson": models.GammaPoisson(1, 1),
                "Normal": models.Normal(), "program": skewed}.items()},
        "$ gittins": lambda d: command(f"gittins --discount {d} --rewards 1,0,1")}),
    ("pulls", 5, 50, same, {
        "gittins_table": lambda n: bb.gittins_table(BETA, discount=0.95, pulls=n),
        "$ gittins --table": lambda n: command(f"gittins --discount 0.95 --table {n}")}),
    ("chain states", 10, 200, lambda n: chances(np.random.default_rng(n), n, n).toarray(), {
        "MarkovArm.indices": lambda p: bb.MarkovArm(p, np.sin(range(len(p)))).indices(0.9)}),
    ("steps of 100 runs", 100, 2000, same, {
        "simulate, BernoulliArms": lambda n: study(MEANS, n).summary(),
        "simulate, PoissonArms": lambda n: study(studies.PoissonArms(MEANS), n),
        "simulate, NormalArms": lambda n: study(studies.NormalArms(MEANS), n),
        "simulate, PriorArms": lambda n: study(4, n),
        "simulate + plot_regret": lambda n: drawn(plots.plot_regret(study(MEANS, n))),
        "$ simulate": lambda n: command(f"simulate --means 0.2,0.3 --runs 100 --steps {n}")}),
    ("steps of 2 runs", 50, 500, same, {
        "simulate, program": lambda n: study(studies.NormalArms(MEANS), n, model=skewed, runs=2),
        "simulate, FunctionArms": lambda n: study(studies.FunctionArms(
            lambda arm, rng: rng.normal(MEANS[arm]), MEANS), n, model=models.Normal(), runs=2),
        "simulate, LabelledTable": lambda n: study(studies.LabelledTable(
            np.random.default_rng(0).normal(size=(99, 5)), np.arange(99) % 3), n, runs=2)}),
    ("arms", 2, 10, same, {"prior_predictive": lambda n: bb.prior_predictive(skewed, n)}),
    ("rows of 50 runs", 10, 50, same, {
        "calibrate + plot_calibration": lambda n: drawn(
            plots.plot_calibration(bb.calibrate(skewed, rows=n, runs=50, progress=False)))}),
    ("table states", 10, 1000, table, STEPS | {
        "read_pomdp": lambda x: bb.read_pomdp("model.pomdp"),
        "write_pomdp": lambda x: bb.write_pomdp(x.model, "copy.pomdp"),
        "initial_belief": lambda x: bb.initial_belief(x.model),
        "BeliefMDP.q_values": lambda x: bb.BeliefMDP(x.model).q_values(x.belief, x.solution),
        **{f"solve, {method}, 5 trials": lambda x, method=method: bb.solve(
            x.model, method, trials=5) for method in ("sarsop", "pbvi", "perseus")},
        "Solution.vectors": lambda x: x.solution.vectors(),
        "Solution.rollout": lambda x: x.solution.rollout(),
        "Solution.write_alpha": lambda x: x.solution.write_alpha("s.alpha"),
        "Solution.write_policy_xml": lambda x: x.solution.write_policy_xml("s.policy"),
        "Solution.to_dot, write_dot": lambda x: x.solution.write_dot("s.dot"),
        "plot_bounds": lambda x: drawn(plots.plot_bounds(x.solution)),
        "plot_beliefs": lambda x: drawn(plots.plot_beliefs([x.belief] * 20)),
        "$ solve --precision 10": lambda x: command("solve model.pomdp --precision 10")}),
    ("RockSample states or so", 100, 2500, same, {"tabulate": lambda n: bb.tabulate(rocks(n))}),
    ("RockSample states or so", 100, 1000, lambda n: solved(rocks(n), move=4, trials=5), STEPS),
    ("MachineMaintenance particles", 100, 10_000, lambda n: solved(
        models.MachineMaintenance(), n, trials=5), STEPS),
    ("LightDark particles", 100, 10_000, lambda n: solved(
        models.LightDark(), n, time_limit=1), STEPS),
    ("horizon", 2, 10, same, {
        "solve, exact Tiger + plot_alphas": lambda n: drawn(
            plots.plot_alphas(bb.solve(models.Tiger(), horizon=n)))}),
    ("episodes", 10, 1000, episodes, {
        "learn": lambda x: bb.learn(unsure_tiger, x.episodes),
        **{f"POMDPPosterior.{name}": lambda x, name=name: getattr(x.posterior, name)()
           for name in ("summary", "draws", "mean_model", "diagnose", "to_arviz")},
        "ThompsonPlanner.play": lambda x: bb.ThompsonPlanner(x.posterior, 0).play(
            models.Tiger(), 20)}),
    ("posterior draws", 2, 10, lambda n: (episodes(10).posterior, n), {
        "bayes_adaptive": lambda x: bb.bayes_adaptive(*x),
        "policy_values": lambda x: bb.policy_values(bb.solve(models.Tiger()), *x)}),
]
# fmt: on


def cpu_time():
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds(feature, given):
    start, calls = cpu_time(), 0
    while calls == 0 or (cpu_time() - start < 0.005 and calls < 1000):
        for _ in range(calls or 1):  # doubling, so that reading the clock costs little
            feature(given)
        calls += calls or 1
    return (cpu_time() - start) / calls


def shown(spent):
    scale, unit = (1, "s") if spent > 0.99 else (1e3, "ms") if spent > 99e-5 else (1e6, "us")
    return f"{float(f'{spent * scale:.2g}'):g} {unit}"


def measure(features, make, sizes):
    """Each feature's seconds at each size."""
    spent = {name: [] for name in features}
    for size in (sizes[0], *sizes):
        given = make(size)
        for name, feature in features.items():
            spent[name].append(seconds(feature, given))
    return {name: times[1:] for name, times in spent.items()}


def main(words):
    print("| Feature | Input | Small | Large | 10 x large | Growth |\n|---|---|--:|--:|--:|--:|")
    for grows, small, large, make, features in TABLE:
        chosen = {
            name: feature
            for name, feature in features.items()
            if not words or any(word in f"{name} {grows}" for word in words)
        }
        if not chosen:
            continue
        label = f"{small:,} / {large:,} {grows}"
        for name, times in measure(chosen, make, (small, large, 10 * large)).items():
            cells = [f"`{name}`", label, *map(shown, times), f"{times[2] / times[1]:.1f}"]
            print("|", " | ".join(cells), "|", flush=True)
            label = ""
    print(f"\n{cpu_time():.0f} s of CPU in all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", bb.AccuracyWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1:])
