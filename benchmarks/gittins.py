"""Speed and accuracy of Gittins indices, on one core.

python benchmarks/gittins.py [FASTGITTINS]

FASTGITTINS is a binary of gutin/FastGittins that takes `n step discount` and prints one table.
"""

import io
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bayesbandit as bb
from bayesbandit.models import BetaBernoulli, GammaPoisson, Normal

sys.path.append(str(Path(__file__).parents[1]))
from tests.gittins import cases, programs


def timed(function, *arguments, repeats=1, **options):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def table(peer):
    options = {"discount": 0.99, "pulls": 98}
    exact = bb.gittins_table(BetaBernoulli(), tolerance=1e-6, **options)
    ours, seconds = timed(bb.gittins_table, BetaBernoulli(), tolerance=1e-4, repeats=5, **options)
    print("alpha + beta <= 100, discount 0.99    seconds  worst miss  ratio")
    print(f"{'ours':37} {seconds:7.3f}  {(ours - exact)['gittins'].abs().max():10.1e}")
    # The peer stops learning at alpha + beta = n, and needs n = 700 to come near 1e-4.
    for n in (500, 700) if peer else ():
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        text = subprocess.check_output([peer, str(n), "1e-4", "0.99"], text=True)
        theirs = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
        found = np.loadtxt(io.StringIO(text), delimiter=",")
        miss = found[exact["total"], exact["pulls"] - exact["total"]] - exact["gittins"]
        name = f"FastGittins, n = {n}"
        print(f"{name:37} {theirs:7.3f}  {miss.abs().max():10.1e}  {theirs / seconds:5.0f}")


def closed_forms():
    print("\none index, ms, at discount               0.9     0.99    0.999")
    models = {
        "Beta(1, 1)": BetaBernoulli(),
        "Beta(300, 9700)": BetaBernoulli(300, 9700),
        "Gamma(1, 1), Poisson": GammaPoisson(1, 1),
        "Gamma(1000, 10), Poisson": GammaPoisson(1000, 10),
        "Normal, known noise": Normal(0, 1, 1),
        "Normal, unknown noise": Normal(),
    }
    for name, model in models.items():
        bb.gittins_index(model, discount=0.5)
        times = [timed(bb.gittins_index, model, discount=d)[1] for d in (0.9, 0.99, 0.999)]
        print(f"{name:35}", *(f"{1e3 * seconds:8.1f}" for seconds in times))


def play(bandit, steps, seed):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=len(bandit.arms))
    for _ in range(steps):
        decision = bandit.choose()
        bandit.update(decision, means[decision.arm] + rng.standard_t(3))


def bernoulli_decisions():
    print("\nBeta-Bernoulli, 10 arms: us a choice and update, while the grid fills")
    bb.Bandit(2, policy=bb.Gittins(0.5)).choose()
    bandit, rng = bb.Bandit(10, policy=bb.Gittins(0.99), seed=0), np.random.default_rng(0)
    rates = rng.random(10)

    def go_on(steps):
        for luck in rng.random(steps):
            bandit.update(decision := bandit.choose(), float(luck < rates[decision.arm]))

    for steps in 200, 2000, 20_000:
        print(f"{steps:6} more steps  {1e6 * timed(go_on, steps)[1] / steps:5.1f}")


def decisions(runs=5):
    print("\nStudent-t program, 10 arms: ms a choice and update, first choice included")
    play(bb.Bandit(2, programs.heavy_tailed, bb.Gittins(), seed=0), 200, 0)
    for discount in 0.9, 0.99, 0.999:
        for steps in 200, 1000:
            seconds = 0.0
            for seed in range(runs):
                bandit = bb.Bandit(10, programs.heavy_tailed, bb.Gittins(discount), seed=seed)
                seconds += timed(play, bandit, steps, seed)[1]
            print(f"discount {discount:<6} {steps:5} steps  {1e3 * seconds / steps / runs:5.2f}")


def accuracy():
    print("\nprogram               rewards  discount  miss/sd  error/sd  seconds")
    for discount in 0.9, 0.99:
        for program, rewards, truth in [*cases.CASES, *cases.HEAVY_TAILS]:
            expected, sd = truth(rewards, discount)
            found, seconds = timed(bb.gittins_index, program, rewards, discount=discount)
            print(
                f"{program.__name__:21} {len(rewards):7}  {discount:8}"
                f"  {(found.value - expected) / sd:+7.3f}  {found.error / sd:8.3f}  {seconds:7.1f}"
            )


if __name__ == "__main__":
    table(sys.argv[1] if len(sys.argv) > 1 else None)
    closed_forms()
    bernoulli_decisions()
    decisions()
    accuracy()
