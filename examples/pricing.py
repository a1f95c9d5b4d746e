"""A price test with a model of its own, from the first decision to the last.

A dearer price sells less often, and a buyer may take several items. The arms share one demand
curve, so each visitor teaches something about every price. The value is the profit a visitor.
"""

import argparse

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from matplotlib import pyplot

import bayesbandit as bb

PRICES, COST = torch.tensor([8.0, 12.0, 16.0, 24.0]), 5.0
NAMES = [f"${price:.0f}" for price in PRICES]


def demand(arm, n_arms, reward):
    """The reward is the number of items bought."""
    base = pyro.sample("base", dist.Normal(-2.0, 1.5))
    elasticity = pyro.sample("elasticity", dist.Normal(-1.5, 1.0))
    with pyro.plate("arms", n_arms):
        quirk = pyro.sample("quirk", dist.Normal(0.0, 0.2))
    items = torch.exp(base + elasticity * torch.log(PRICES / 12) + quirk)
    evenness = pyro.sample("evenness", dist.LogNormal(0.0, 1.0))
    pyro.deterministic("value", (PRICES - COST) * items)
    with pyro.plate("rows", len(reward)):
        basket = dist.NegativeBinomial(evenness, logits=torch.log(items[arm] / evenness))
        pyro.sample("reward", basket, obs=reward)


def visitors_buy(names, rng):
    items = np.array([0.26, 0.17, 0.08, 0.03])[[NAMES.index(name) for name in names]]
    return rng.poisson(items * rng.gamma(0.5, 2.0, len(names)))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer looks and calibration runs")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

print(bb.prior_predictive(demand, NAMES).loc[["reward", "value"]].round(2))
print(bb.calibrate(demand, NAMES, runs=20 if options.quick else 200), end="\n\n")

bandit = bb.Bandit(NAMES, demand, bb.TopTwoThompson(), seed=0)
rng, visitors = np.random.default_rng(0), 2000 if options.quick else 400
for day in range(1, 101):
    shown = [decision.arm for decision in bandit.choose_many(visitors)]
    bandit.observe(shown, visitors_buy(shown, rng))
    if verdict := bandit.should_stop(tolerance=0.05):
        break
    if day % 5 == 1:
        print(f"Day {day}: {verdict.headline}")

diagnosis = bandit.diagnose()
print(f"Day {day}: {verdict}", bandit.summary().round(3), diagnosis, sep="\n\n")

figure, axes = pyplot.subplots(2, 2, figsize=(11, 6.5), layout="constrained")
bb.plots.plot_posteriors(bandit, axes[0, 0]).set_title("Profit a visitor")
bb.plots.plot_p_best(bandit, axes[0, 1]).set_title("The evidence")
bb.plots.plot_predictive(diagnosis, axes[1, 0]).set(title="The model's fit", xlabel="items bought")
bb.plots.plot_allocation(bandit, axes[1, 1]).set_title("The traffic")
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
