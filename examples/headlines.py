"""A headline test in which headlines come and go. The readers are simulated.

Each hour a new headline arrives, and hopeless ones retire. The model learns how much headlines
differ, so a newcomer starts as a typical headline and gets a fair trial, not all of the traffic.
"""

import argparse
from collections import Counter

import numpy as np
from matplotlib import pyplot

import bayesbandit as bb

FIRST, READERS = 4, 2000  # headlines at the start; readers an hour

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer hours")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

hours, rng = 4 if options.quick else 20, np.random.default_rng(0)
names = [f"#{number + 1}" for number in range(FIRST + hours)]
rates = dict(zip(names, rng.lognormal(np.log(0.04), 0.3, len(names)), strict=True))

# A short Pyro program: the headlines' log odds scatter around `base` by `spread`.
model = bb.models.HierarchicalClicks(base_mean=-3.0, base_sd=1.0, spread_scale=0.5)
bandit = bb.Bandit(names[:FIRST], model, seed=0)
history = []
print("hour  newcomer  its first estimate  its traffic  retired")
for hour, newcomer in enumerate(names[FIRST:], 1):
    bandit.add_arm(newcomer)
    guess = bandit.summary().loc[newcomer]

    shown = Counter(decision.arm for decision in bandit.choose_many(READERS))
    views, true_rates = list(shown.values()), [rates[name] for name in shown]
    bandit.observe(list(shown), rng.binomial(views, true_rates), trials=views)
    offered = [rates[name] for name in names[: FIRST + hour]]
    history.append([max(offered), np.average(true_rates, weights=views), np.mean(offered)])

    p_best = bandit.summary()["p_best"]
    hopeless = [name for name in bandit.active_arms if p_best[name] < 0.005]
    for name in hopeless:
        bandit.retire_arm(name)  # its rows go on informing `base` and `spread`
    estimate = f"{guess['lower']:.1%} to {guess['upper']:.1%}"
    print(f"{hour:4}  {newcomer:8}  {estimate:18}  {shown[newcomer] / READERS:11.0%} ", *hopeless)

summary = bandit.summary().assign(truth=rates)
labels = ["always the best so far", "the bandit", "an even split"]
print("", summary.loc[list(bandit.active_arms)].round(3), "", sep="\n")
for label, rate in zip(labels, np.mean(history, axis=0), strict=True):
    print(f"Click rate of {label}: {rate:.2%}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
left.plot(range(1, hours + 1), 100 * np.array(history), marker=".", label=labels)
left.set(title="Simulated readers", xlabel="hour", ylabel="expected click rate (%)")
left.locator_params(axis="x", integer=True)
left.legend()
colours = ["C1" if name in bandit.active_arms else "0.7" for name in names]
right.hlines(names, 100 * summary["lower"], 100 * summary["upper"], colours, lw=4)
right.plot(100 * summary["truth"], names, "k.", label="truth")
right.set(title="95% intervals at the end (grey: retired)", xlabel="click rate (%)")
right.legend()
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
