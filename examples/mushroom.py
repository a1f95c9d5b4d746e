"""Eat or pass? A program that knows the payoffs, against the default `Linear()`.

An edible mushroom pays 5, a poisonous one 5 or -35 evenly, and passing 0 (Riquelme et al. 2018).
`Linear()` must learn all of that. The program is left to learn only which ones are poisonous.
On the real table that is not enough to win: see docs/examples.md.
"""

import argparse
import time

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from matplotlib import pyplot

import bayesbandit as bb

ARMS, MEAL, POISONING = ["eat", "pass"], 5.0, -35.0


def known_payoffs(level_counts, sparse):
    """A logistic model of poison, with a weight for each level of each trait."""
    trait_of_level = torch.repeat_interleave(torch.tensor(level_counts))

    def program(arm, features, reward):
        with pyro.plate("levels", len(trait_of_level)):
            weights = pyro.sample("weights", dist.Normal(0.0, 1.0))
        if sparse:  # a few traits matter far more than the rest
            with pyro.plate("traits", len(level_counts)):
                weights = weights * pyro.sample("scale", dist.LogNormal(-1.0, 1.5))[trait_of_level]
        risk = torch.sigmoid(features @ weights) / 2  # half of the poisonous ones do no harm
        eats = arm == ARMS.index("eat")
        pyro.deterministic("value", eats * (MEAL + risk * (POISONING - MEAL)))
        with pyro.plate("rows", len(reward)), pyro.poutine.mask(mask=eats):
            pyro.sample("poisoned", dist.Bernoulli(risk), obs=(reward == POISONING).double())

    return program


def simulated_table(rng, size=500):
    odor = rng.choice(["none", "almond", "foul"], size)
    cap = rng.choice(["brown", "white", "red"], size)
    poisonous = (odor == "foul") | ((odor == "none") & (cap == "red"))
    return pd.DataFrame({"edibility": np.where(poisonous, "p", "e"), "odor": odor, "cap": cap})


def forage(model, table, steps, seed):
    """The expected reward of each step, and the best possible. A seed fixes the mushrooms."""
    rng, traits = np.random.default_rng(seed), table.drop(columns="edibility")
    met = rng.integers(len(table), size=steps)
    poisonous = (table["edibility"] == "p").to_numpy()[met]
    payoffs = np.where(poisonous & (rng.random(steps) < 0.5), POISONING, MEAL)
    # Listing the levels fixes their order, and spares a refit whenever a new one turns up.
    levels = {name: sorted(set(column)) for name, column in traits.items()}
    bandit, eaten = bb.Bandit(ARMS, model, categories=levels, seed=seed), []
    for mushroom, payoff in zip(traits.iloc[met].to_dict("records"), payoffs, strict=True):
        decision = bandit.choose(mushroom)
        eaten.append(decision.arm == "eat")
        bandit.update(decision, payoff if eaten[-1] else 0.0)
    expected = np.where(poisonous, (MEAL + POISONING) / 2, MEAL)
    return expected * eaten, expected.clip(min=0)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", nargs="?", help="UCI Mushroom as a CSV, with `edibility` e or p")
parser.add_argument("--seeds", type=int, default=5, help="runs of each model")
parser.add_argument("--sparse", action="store_true", help="expect few traits to matter (slower)")
parser.add_argument("--quick", action="store_true", help="two short runs")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

steps, seeds = (150, 2) if options.quick else (2000, options.seeds)
if options.table:
    table = pd.read_csv(options.table, dtype=str, keep_default_na=False)
else:
    table = simulated_table(np.random.default_rng(0))
title = f"{len(table):,} {'real' if options.table else 'simulated'} mushrooms"
print(f"{title}, {steps} steps, {seeds} seeds. Percent of the optimal expected reward:")

figure, ax = pyplot.subplots(layout="constrained")
program = known_payoffs(table.drop(columns="edibility").nunique().tolist(), options.sparse)
shares = pd.DataFrame()
for name, model in ("Linear()", bb.models.Linear()), ("known payoffs", program):
    start = time.process_time()
    earned, best = np.stack([forage(model, table, steps, seed) for seed in range(seeds)], axis=1)
    seconds = (time.process_time() - start) / seeds
    share = shares[name] = pd.Series(100 * earned.sum(axis=1) / best.sum(axis=1))
    print(f"{name:>14}: {share.mean():5.1f} +- {share.sem():.1f}, in {seconds:.1f} CPU s a run")
    regret = (best - earned).cumsum(axis=1)
    (line,) = ax.plot(regret.mean(axis=0), lw=2.5, label=name)
    ax.plot(regret.T, color=line.get_color(), lw=0.7, alpha=0.4)
gain = shares["known payoffs"] - shares["Linear()"]
print(f"{'the gain':>14}: {gain.mean():5.1f} +- {gain.sem():.1f} (standard errors)")

ax.set(title=f"{title}: each run, and the mean", xlabel="mushrooms met", ylabel="expected regret")
ax.legend()
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
