"""Decisions a second in regret studies, against Thompson sampling vectorised by hand in NumPy.

python benchmarks/studies.py
"""

import time

import numpy as np

import bayesbandit as bb

STEPS = 1000


def by_hand(n_arms, runs):
    rng = np.random.default_rng(0)
    rates, rows, regret = rng.random((runs, n_arms)), np.arange(runs), np.zeros(runs)
    wins, losses, best = np.ones((runs, n_arms)), np.ones((runs, n_arms)), rates.max(axis=1)
    for _ in range(STEPS):
        arms = rng.beta(wins, losses).argmax(axis=1)
        played = rates[rows, arms]
        won = rng.random(runs) < played
        wins[rows, arms] += won
        losses[rows, arms] += ~won
        regret += best - played
    return regret.mean()


def ours(n_arms, runs, policy=None, steps=STEPS):
    return bb.simulate(n_arms, policy, steps=steps, runs=runs, progress=False).runs["regret"].mean()


def timed(study, n_arms, runs, *arguments, repeats=3):
    """Decisions a second at best, and the mean regret."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        regret = study(n_arms, runs, *arguments)
        seconds.append(time.process_time() - start)
    return runs * STEPS / min(seconds), regret


if __name__ == "__main__":
    ours(2, 2, steps=2)
    print("arms   runs  ours/s      NumPy/s     ratio  regrets")
    for n_arms, runs in (10, 1000), (10, 100), (10, 10), (2, 1000), (100, 200):
        (speed, regret), (peer, peers) = timed(ours, n_arms, runs), timed(by_hand, n_arms, runs)
        print(
            f"{n_arms:4} {runs:6}  {speed:<11,.0f} {peer:<11,.0f} {speed / peer:5.2f}"
            f"  {regret:.1f}, {peers:.1f}"
        )
    print("\n10 arms, 200 runs      decisions/s  regret")
    kinds = bb.EpsilonGreedy, bb.UCB1, bb.Thompson, bb.BayesUCB, bb.Gittins
    for kind in *kinds, bb.TopTwoThompson, bb.InformationDirected:
        ours(2, 2, kind(), steps=2)
        speed, regret = timed(ours, 10, 200, kind(), repeats=1)
        print(f"{kind.__name__:22} {speed:11,.0f}  {regret:6.1f}")
