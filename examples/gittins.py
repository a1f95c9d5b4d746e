"""The Gittins policy against Thompson sampling, UCB1 and epsilon-greedy.

Each run has five Bernoulli arms drawn from the uniform prior. No policy has less discounted regret
than Gittins. It may settle on a wrong arm for good, though, so its plain regret ends up linear.
"""

import argparse

from matplotlib import pyplot

import bayesbandit as bb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer steps and runs")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

DISCOUNT = 0.95
for rewards in [], [1], [0], [1, 0] * 10:
    index = bb.gittins_index(bb.models.BetaBernoulli(), rewards, discount=DISCOUNT)
    print(f"{sum(rewards):2} of {len(rewards):2}: mean {index.mean:.3f}, index {index.value:.3f}")

steps, runs = (100, 200) if options.quick else (1500, 1000)
policies = [bb.Gittins(DISCOUNT), bb.Thompson(), bb.UCB1(), bb.EpsilonGreedy(0.1)]
study = bb.simulate(5, policies, steps=steps, runs=runs, discount=DISCOUNT)
print(study)

figure, (discounted, plain) = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
study.plot(discounted, measure="discounted_regret").set(
    title="What Gittins minimises", xlim=(0, 100)
)
study.plot(plain).set_title("What it does not")
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
