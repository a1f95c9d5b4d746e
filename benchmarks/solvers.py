"""SARSOP against APPL's: python benchmarks/solvers.py POMDPSOL FOLDER [FILE ...] [--seconds 20]

APPL runs for so many CPU seconds. The speed-up is its time over ours to reach its gap, on one
thread, with set-up but not loading or compiling; ours is the median over three seeds. Memory is the
peak of a whole process.
"""

import argparse
import copy
import gzip
import multiprocessing
import os
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

FILES = (
    "hallway.pomdp",
    "hallway2.pomdp",
    "tiger-grid.pomdp",
    "mit.pomdp",
    "cit.pomdp",
    "aloha.30.pomdp",
    "network.pomdp",
    "TagAvoid.pomdp",
    "TagAvoid.pomdpx",
    "RockSample_5_7.pomdp.gz",
    "RockSample_7_8.pomdp.gz",
    "RockSample_7_8.pomdpx",
    "RockSample_11_11.pomdpx",
    "auvNavigation.pomdpx",
)
PRECISION = 1e-3  # where APPL stops


class Result(NamedTuple):
    seconds: float
    lower: float
    upper: float
    megabytes: float


def run_appl(pomdpsol: Path, path: Path, seconds: float) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        plain, content = Path(folder, path.name.removesuffix(".gz").lower()), path.read_bytes()
        plain.write_bytes(gzip.decompress(content) if path.suffix == ".gz" else content)
        command = [str(pomdpsol), "--timeout", str(seconds), "-o", os.devnull, str(plain)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            rows = [line.split() for line in process.stdout or ()]
            usage = os.wait4(process.pid, 0)[2]
    # Time, trials, backups, lower, upper, gap, vectors, beliefs. The last row is after pruning.
    *_, last, _ = (row for row in rows if len(row) == 8 and row[1].isdigit())
    lower, gap = float(last[3]), float(last[5])
    return Result(float(last[0]), lower, lower + gap, usage.ru_maxrss / 1024)


def run_ours(path: Path, gap: float) -> Result:
    import bayesbandit as bb

    model, runs = bb.read_pomdp(path), []
    for seed in 0, 0, 1, 2:
        # A model caches part of the set-up, so each run gets a copy of one that was never solved.
        fresh, began = copy.copy(model), time.process_time()
        solution = bb.solve(fresh, precision=gap, time_limit=None, seed=seed, progress=False)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        runs.append(Result(time.process_time() - began, solution.lower, solution.upper, peak))
    return sorted(runs[1:])[1]._replace(megabytes=runs[0].megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pomdpsol", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="*", default=FILES)
    parser.add_argument("--seconds", type=float, default=20.0)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| File | APPL's gap | APPL, s | Ours, s | Speed-up | APPL, MB | Ours, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as new:
        for name in arguments.files:
            path = arguments.folder / name
            appl = run_appl(arguments.pomdpsol.resolve(), path, arguments.seconds)
            gap = max(appl.upper - appl.lower, PRECISION)
            if not ratios:
                new.submit(run_ours, path, gap).result()  # compiling would count as memory
            ours = new.submit(run_ours, path, gap).result()
            if max(appl.lower, ours.lower) > min(appl.upper, ours.upper) + PRECISION:
                raise SystemExit(f"{name}: the intervals do not meet: {appl} and {ours}")
            ratios.append(max(appl.seconds, 0.01) / ours.seconds)
            print(
                f"| {name} | {gap:.4g} | {appl.seconds:.1f} | {ours.seconds:.3f} "
                f"| {ratios[-1]:.0f} | {appl.megabytes:.0f} | {ours.megabytes:.0f} |",
                flush=True,
            )
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.0f}, least {min(ratios):.0f}.")


if __name__ == "__main__":
    main()
