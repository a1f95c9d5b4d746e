"""A hierarchical model over 1,000 headlines: time to fit, and coverage of its 90% intervals.

    python benchmarks/hierarchical.py upworthy.csv.gz

The log is the Upworthy Research Archive (Matias et al. 2021), with `impressions` and `clicks`.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesbandit as bb


def fit(clicks, trials, seed):
    start = time.process_time()
    bandit = bb.Bandit(len(clicks), bb.models.HierarchicalClicks(), seed=seed)
    bandit.observe(np.arange(len(clicks)), clicks, trials=trials)
    fitted = time.process_time()
    summary = bandit.summary(level=0.9)
    return summary, f"fit {fitted - start:.1f} s, summary {time.process_time() - fitted:.1f} s"


fit(np.ones(300), np.full(300, 50), seed=0)  # loads the compiled kernels
log = pd.read_csv(sys.argv[1]).head(1000)
print("Upworthy:", fit(log["clicks"], log["impressions"], seed=0)[1])
for spread, share, seeds in [(0.7, 1.0, 2), (0.3, 0.05, 6)]:
    trials, covered = np.ceil(share * log["impressions"]).astype(int), []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        rates = expit(-4.2 + spread * rng.normal(size=len(log)))
        summary, times = fit(rng.binomial(trials, rates), trials, seed)
        covered.append(np.mean((summary["lower"] <= rates) & (rates <= summary["upper"])))
    each = ", ".join(f"{x:.1%}" for x in covered)
    print(f"spread {spread}, {share:.0%} of the traffic: {np.mean(covered):.1%} ({each}); {times}")
