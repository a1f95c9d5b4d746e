"""Mean regret of live bandits on ten Bernoulli arms with uniform means, over 1,000 steps.

python benchmarks/regret.py
"""

import numpy as np

import bayesbandit as bb

RUNS, STEPS, ARMS = 2000, 1000, 10


def regret(policy, seed):
    rng = np.random.default_rng(seed)
    rates = rng.random(ARMS).tolist()
    bandit = bb.Bandit(ARMS, bb.models.BetaBernoulli(), policy, seed=seed)
    earned = 0.0
    for luck in rng.random(STEPS).tolist():
        decision = bandit.choose()
        bandit.update(decision, luck < rates[decision.arm])
        earned += rates[decision.arm]
    return STEPS * max(rates) - earned


if __name__ == "__main__":
    for policy, reference in (bb.Thompson(), 28.2), (bb.UCB1(), 130.4):
        regrets = np.array([regret(policy, seed) for seed in range(RUNS)])
        mean, error = regrets.mean(), regrets.std(ddof=1) / RUNS**0.5
        print(f"{type(policy).__name__:9} {mean:6.1f} +- {error:.1f}   reference {reference}")
