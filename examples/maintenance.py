"""Learn how fast a machine wears from its maintenance logs, and plan the inspections."""

import argparse

import numpy as np
import pyro
import pyro.distributions as dist
from matplotlib import pyplot

import bayesbandit as bb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="simulate less")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()


def machine():
    """Two parts, each of which breaks in a step with an unknown chance."""
    return bb.models.MachineMaintenance(2, pyro.sample("failure_rate", dist.Beta(1.0, 5.0)))


# The manual expects far too much wear. The logs never show the wear itself, only whether an
# examined product was bad.
TRUE_RATE = 0.03
world, rng = bb.models.MachineMaintenance(2, TRUE_RATE), np.random.default_rng(0)
manual = bb.solve(bb.models.MachineMaintenance(2, 0.15), precision=0.01, time_limit=1)


def shift():
    """Twelve products from a new machine, about half of them examined."""
    broken, log = 0, []
    for _ in range(12):
        broken += rng.binomial(2 - broken, TRUE_RATE)
        is_bad = int(rng.random() > 0.5**broken)
        log.append(("examine", is_bad) if rng.random() < 0.5 else ("run", 0))
    return log


posterior, rates = bb.learn(machine), {}
for shifts in 0, 10, 90:
    posterior.update([shift() for _ in range(shifts)])
    rates[posterior.n_episodes] = posterior.draws(4000)["failure_rate"]
print(posterior, posterior.summary().round(4), sep="\n")

learnt = bb.solve(posterior.mean_model(), precision=0.01, time_limit=1)
effort = {"draws": 20, "episodes": 100} if options.quick else {"draws": 60, "episodes": 500}
policies = {"the manual's policy": manual, "the learnt policy": learnt}
values = {name: bb.policy_values(each, posterior, **effort) for name, each in policies.items()}
for name, value in values.items():
    print(f"The value of {name}: {value}")
best = bb.solve(world, precision=0.01, time_limit=1).lower
print(f"The optimum at the true rate, {TRUE_RATE}: {best:.4g}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
for shifts, draws in rates.items():
    heights, edges = np.histogram(draws, np.linspace(0, 0.15, 61))
    left.stairs(heights / len(draws) / edges[1], edges, label=f"after {shifts} shifts")
left.axvline(TRUE_RATE, color="0.5", linestyle=":", label="the truth")
left.set(xlabel="failure rate", ylabel="posterior density", title="What the logs show")
for name, value in values.items():
    right.scatter(value.parameters["failure_rate"], value.values, s=14, label=name)
right.set(xlabel="failure rate", ylabel="discounted return", title="Value in each draw")
left.legend()
right.legend()
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
