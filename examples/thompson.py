"""Thompson sampling on a model of your own: which server answers fastest, despite outliers?"""

import argparse

import numpy as np
import pyro
import pyro.distributions as dist
from matplotlib import pyplot

import bayesbandit as bb

SERVERS = {"north": 31.0, "south": 26.0, "east": 24.0, "west": 40.0}  # true median latency, ms


def latency(reward):
    """Heavy tails on a log scale: no conjugate prior exists for this."""
    log_median = pyro.sample("log_median", dist.Normal(3.0, 2.0))
    spread = pyro.sample("spread", dist.HalfNormal(1.0))
    pyro.deterministic("value", -log_median.exp())  # policies maximise, and shorter is better
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.StudentT(2.0, log_median, spread), obs=reward.log())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer requests")
parser.add_argument("--plot", metavar="PATH", help="save the plot here")
options = parser.parse_args()
steps = 500 if options.quick else 5000

rng = np.random.default_rng(0)
bandit = bb.Bandit(list(SERVERS), model=latency, seed=0)
losses = []
for _ in range(steps):
    decision = bandit.choose()
    bandit.update(decision, SERVERS[decision.arm] * np.exp(0.3 * rng.standard_t(2)))
    losses.append(SERVERS[decision.arm] - min(SERVERS.values()))

blind = np.mean(list(SERVERS.values())) - min(SERVERS.values())
print(f"Regret after {steps} requests: {sum(losses):.0f} ms ({blind * steps:.0f} ms at random)")
print(f"Posterior of minus the median latency; the truth is {SERVERS}")
print(bandit.summary().round(3), end="\n\n")

if options.plot:
    figure, axes = pyplot.subplots(layout="constrained")
    axes.plot(np.cumsum(losses))
    axes.set(xlabel="requests", ylabel="regret (ms)", title="Thompson sampling on latencies")
    figure.savefig(options.plot)
