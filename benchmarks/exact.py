"""The exact solver against pomdp-solve: python benchmarks/exact.py POMDP_SOLVE FOLDER [FILE:H ...]

By default it takes the rows of FOLDER/EXACT.tsv. Times are CPU seconds, loading included and
compiling not. "Missed" is how far our value function rises above pomdp-solve's at some belief.
"""

import argparse
import csv
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import bayesbandit as bb
from bayesbandit.solvers.exact.pruning import Pruner


def ours(path: Path, horizon: int | None) -> tuple[bb.Solution, float]:
    began = time.process_time()
    model = bb.read_pomdp(path)
    solution = bb.solve(model, "exact", horizon=horizon, precision=0, time_limit=None)
    return solution, time.process_time() - began


def theirs(program: Path, path: Path, horizon: int | None) -> tuple[np.ndarray, float]:
    began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program), "-pomdp", str(path), "-method", "incprune", "-o", "out"]
        command += ["-horizon", str(horizon)] if horizon else []
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        lines = Path(folder, "out.alpha").read_text().splitlines()
    vectors = np.array([line.split() for line in lines[1::3]], float)
    return vectors, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*")
    arguments = parser.parse_args()
    program, folder = arguments.program.resolve(), arguments.folder.resolve()
    with open(folder / "EXACT.tsv") as table:
        listed = [(row["file"], row["horizon"]) for row in csv.DictReader(table, delimiter="\t")]
    ours(folder / "tiger.95.pomdp", None), ours(folder / "tiger.95.pomdp", 2)
    print(
        "| File | Horizon | Value | Theirs | Vectors | Theirs | Missed | Seconds | Theirs | Ratio |"
    )
    print("|---" + "|--:" * 9 + "|")
    for name, steps in [case.split(":") for case in arguments.cases] or listed:
        horizon = None if steps == "inf" else int(steps)
        solution, seconds = ours(folder / name, horizon)
        vectors, their_seconds = theirs(program, folder / name, horizon)
        missed = Pruner(1.0, lambda _: None).rise(solution.alphas.T, vectors.T)
        print(
            f"| {name} | {steps} | {solution.lower:.7g} "
            f"| {(vectors @ solution.model.initial).max():.7g} | {len(solution.alphas)} "
            f"| {len(vectors)} | {missed:.0e} | {seconds:.3f} | {their_seconds:.2f} "
            f"| {their_seconds / seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
