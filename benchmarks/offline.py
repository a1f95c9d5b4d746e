"""Offline estimates on public logs: the coverage of their intervals, and their speed.

python benchmarks/offline.py [FOLDER]    with hillstrom.csv.gz and the obd_*.csv.gz samples
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayesbandit as bb

SAMPLES = 1000
DATA = Path(os.environ.get("BAYESBANDIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def coverage(log, size, method, samples):
    """Of each arm in turn, on samples with replacement, whose truth is the whole log's mean."""
    rng, arms, spend = np.random.default_rng(size), pd.factorize(log.segment)[0], log.spend.values
    shares, results = np.bincount(arms) / len(arms), []
    for sample in range(samples):
        arm, rows = sample % 3, rng.integers(len(log), size=size)
        truth, logged = spend[arms == arm].mean(), arms[rows]
        found = bb.evaluate_policy(arm, logged, spend[rows], shares[logged], method=method)
        terms = (logged == arm) / shares[arm] * spend[rows]
        half = 1.96 * terms.std() / size**0.5
        covers = found.lower <= truth <= found.upper if found.ok else np.nan
        width = (found.upper - found.lower) / truth if found.ok else np.nan
        results.append(
            (found.ok, covers, width, abs(terms.mean() - truth) <= half, 2 * half / truth)
        )
    return np.nanmean(np.array(results, float), axis=0)


def main(folder):
    log = pd.read_csv(folder / "hillstrom.csv.gz")
    print("Hillstrom's spend   given  covers  width / truth    normal interval: covers, width")
    for size in 1000, 2000, 5000, 20_000:
        for method in "ips", "snips", "dr":
            given, covers, width, *normal = coverage(log, size, method, SAMPLES)
            print(
                f"{size:6,} rows {method:6}{given:7.1%} {covers:7.1%} {width:14.2f}"
                + f" {normal[0]:26.1%} {normal[1]:6.2f}" * (method == "ips"),
                flush=True,
            )
    uniform = pd.read_csv(folder / "obd_random_all.csv.gz")
    print("\nThe mean of obd_random_all:", uniform.click.mean())
    for name in "obd_bts_all", "obd_bts_women":
        log = pd.read_csv(folder / f"{name}.csv.gz")
        given = log.item_id, log.click, log.propensity_score
        print(name, bb.evaluate_policy("uniform", *given, method="ips"))
    rng = np.random.default_rng(0)
    arms, clicks = rng.integers(10, size=10**6), rng.random(10**6) < 0.05
    for method in "ips", "snips", "dr":
        start = time.process_time()
        bb.evaluate_policy(0, arms, clicks, 0.1, method=method)
        print(f"A million rows, {method}: {time.process_time() - start:.2f} CPU s")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA / "logs")
