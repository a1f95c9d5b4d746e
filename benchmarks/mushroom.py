"""The share of the optimal expected reward that the default `Linear()` earns on mushrooms.

    python benchmarks/mushroom.py PATH/TO/mushroom.csv.gz

The task is that of Riquelme, Tucker and Snoek (2018), on Schlimmer's UCI data: eating an edible
mushroom pays 5, a poisonous one 5 or -35 evenly, and abstaining 0. The bandit gets each mushroom as
a dict of text, and meets the categories as they come.
"""

import sys
import time

import numpy as np
import pandas as pd

import bayesbandit as bb

STEPS, SEEDS = 2000, 20


def share_of_optimum(mushrooms, edible, seed):
    rng = np.random.default_rng(seed)
    bandit = bb.Bandit(["eat", "abstain"], bb.models.Linear(), seed=seed)
    expected = optimal = 0.0
    for row in rng.integers(len(mushrooms), size=STEPS):
        decision = bandit.choose(mushrooms[row])
        eats, unharmed = decision.arm == "eat", edible[row] or rng.random() < 0.5
        bandit.update(decision, eats * (5.0 if unharmed else -35.0))
        expected += eats * (5.0 if edible[row] else -15.0)
        optimal += 5.0 * edible[row]
    return expected / optimal


def main(path):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    edible = (table.pop("edibility") == "e").to_numpy()
    mushrooms, start = table.to_dict("records"), time.process_time()
    shares = np.array([share_of_optimum(mushrooms, edible, seed) for seed in range(SEEDS)])
    each = (time.process_time() - start) / (STEPS * SEEDS) * 1e6
    print(f"{STEPS} steps, {SEEDS} seeds, {each:.0f} us a step")
    print(f"share of the optimum: {shares.mean():.1%} +- {shares.std(ddof=1) / SEEDS**0.5:.1%}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
