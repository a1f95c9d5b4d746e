"""Logarithmic and linear regret, on five Bernoulli arms over 100,000 steps.

Thompson sampling, UCB1 and a decaying epsilon lose about as much in each tenfold of time as in the
last: straight lines on a logarithmic axis. A constant epsilon loses ten times as much.
"""

import argparse

from matplotlib import pyplot

import bayesbandit as bb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer steps and runs")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

steps, runs = (10_000, 20) if options.quick else (100_000, 200)
policies = {
    "Thompson": bb.Thompson(),
    "UCB1": bb.UCB1(),
    "epsilon = min(1, 100 / t)": bb.EpsilonGreedy(1.0, decay_after=100),
    "epsilon = 0.1": bb.EpsilonGreedy(0.1),
}
study = bb.simulate([0.1, 0.2, 0.3, 0.4, 0.7], policies, steps=steps, runs=runs)

regret = study.curves.pivot(index="step", columns="policy", values="regret")[list(policies)]
gained = regret.loc[[steps // 100, steps // 10, steps]].diff().dropna()
print("Regret added in the tenfold of time up to each step:", gained.round(1), sep="\n")

figure, (linear, logarithmic) = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
study.plot(linear).set_title("A constant epsilon never stops paying")
study.plot(logarithmic, log_steps=True).set_title("Logarithmic regret is a straight line")
logarithmic.set_ylim(0, 1.5 * regret["UCB1"].max())
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
