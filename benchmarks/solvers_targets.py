"""The solvers' other figures: python benchmarks/solvers_targets.py FOLDER [TABLE ...]

Tables: gaps, threads, point-based, start-up, acting. Times are wall times, and the first two tables
use two threads, so run this on an idle machine.
"""

import argparse
import copy
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import bayesbandit as bb
from bayesbandit.models.arrays import Floats

# The best lower and upper bounds after an hour in Krale et al. (AAMAS 2025).
PUBLISHED = {"hallway": (1.000, 1.149), "hallway2": (0.361, 0.848), "tiger-grid": (2.287, 2.461)}
SEEDS = range(5)
LARGE = ("RockSample_7_8.pomdpx", "RockSample_11_11.pomdpx", "TagAvoid.pomdp", "hallway2.pomdp")
POINT_BASED = ("hallway.pomdp", "mit.pomdp", "auvNavigation.pomdpx", *LARGE)


def header(*columns: str) -> None:
    row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def gaps(folder: Path) -> None:
    header("File", "Published gap", "Lower", "Upper", "Gap", "Seconds", "Vectors")
    for name, (lower, upper) in PUBLISHED.items():
        ours = bb.solve(bb.read_pomdp(folder / f"{name}.pomdp"), time_limit=60, threads=2)
        bounds = (f"{x:.4f}" for x in (ours.lower, ours.upper, ours.gap))
        row(name, f"{upper - lower:.3f}", *bounds, f"{ours.seconds:.1f}", len(ours.stages[0]))


def history_of(model: bb.TabularPOMDP, **options: Any) -> Floats:
    return bb.solve(copy.copy(model), **options).history  # a model caches part of the set-up


def threads(folder: Path) -> None:
    """The median time, over seeds, to the gap that one thread reaches in 5 s with each of them."""
    header("File", "Gap", "One thread, s", "Two threads, s", "Ratio")
    for name in LARGE:
        model = bb.read_pomdp(folder / name)
        singles = [history_of(model, time_limit=5, seed=seed) for seed in SEEDS]
        gap = max(history[-1, 2] - history[-1, 1] for history in singles)
        doubles = [history_of(model, precision=gap, threads=2, seed=seed) for seed in SEEDS]
        one, two = (
            statistics.median(h[h[:, 2] - h[:, 1] <= gap, 0].min(initial=np.inf) for h in runs)
            for runs in (singles, doubles)
        )
        row(name, f"{gap:.4g}", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}")


def point_based(folder: Path) -> None:
    with (folder / "INDEX.tsv").open() as file:
        appl = {line["file"]: line["appl_lower"] for line in csv.DictReader(file, delimiter="\t")}
    header("File", "APPL's lower bound after 20 s", "PBVI, s", "Perseus, s")
    for name in POINT_BASED:
        model, times = bb.read_pomdp(folder / name), []
        for method in "pbvi", "perseus":
            seconds, lower, _ = bb.solve(model, method, time_limit=4).history.T
            times.append(f"{seconds[lower >= float(appl[name])].min(initial=np.inf):.2f}")
        row(name, appl[name], *times)


def start_up(folder: Path) -> None:
    command = [sys.executable, "-m", "bayesbandit", "solve", str(folder / "tiger.95.pomdp")]
    header("`bayesbandit solve` on Tiger", "Wall, s", "CPU, s")
    with tempfile.TemporaryDirectory() as cache:
        for name in "First run", "Later run":
            before, environment = os.times(), {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run(command, env=environment, check=True, capture_output=True)
            spent = np.subtract(os.times(), before)
            row(name, f"{spent[4]:.2f}", f"{spent[2] + spent[3]:.2f}")


def acting(folder: Path) -> None:
    model = bb.read_pomdp(folder / "RockSample_7_8.pomdp.gz")
    solution, belief = bb.solve(model, time_limit=10), bb.initial_belief(model)
    header(f"RockSample 7_8, {len(solution.stages[0])} vectors", "us")
    for name, given in ("action(belief)", belief), ("action(vector)", model.initial):
        timer = timeit.Timer(lambda given=given: solution.action(given), timer=time.process_time)
        row(name, f"{min(timer.repeat(3, 1000)) * 1000:.1f}")


TABLES = {
    "gaps": gaps,
    "threads": threads,
    "point-based": point_based,
    "start-up": start_up,
    "acting": acting,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    arguments = parser.parse_args()
    for name in arguments.tables:
        TABLES[name](arguments.folder)
        print()


if __name__ == "__main__":
    main()
