"""Do policies earn their lower bound? python benchmarks/returns.py POMDPEVAL FOLDER [FILE ...]

Each file is solved briefly. Its policy is then simulated here, and by APPL's pomdpeval from the
exported XML. Intervals are at 95%; "Short" is the lower bound less our mean, in standard errors.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import bayesbandit as bb

FILES = (
    "tiger.95.pomdp",
    "shopping_2.pomdp",
    "network.pomdp",
    "hallway.pomdp",
    "TagAvoid.pomdp",
    "RockSample_4_4.pomdp",
    "RockSample_7_8.pomdpx",
    "auvNavigation.pomdpx",
)
EPISODES, APPL_EPISODES, TRIALS = 1000, 100, 10


def appl_return(program: Path, path: Path, solution: bb.Solution, steps: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        solution.write_policy_xml(Path(folder, "out.policy"))
        options = (
            f"--simLen {steps} --simNum {APPL_EPISODES} --srand 1 --policy-file out.policy".split()
        )
        command = [str(program), *options, "--lookahead", "no", str(path)]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    mean, _, upper = map(float, re.findall(r"(\S+) +\((\S+), (\S+)\)", output.stdout)[-1])
    return f"{mean:.4g} ± {upper - mean:.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pomdpeval", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="*", default=FILES)
    arguments = parser.parse_args()
    print("| File | Lower bound | Simulated | Short | CPU s | pomdpeval |\n|---" + "|--:" * 5 + "|")
    for name in arguments.files:
        path = arguments.folder.resolve() / name
        solution = bb.solve(bb.read_pomdp(path), trials=TRIALS, progress=False)
        began = time.process_time()
        estimate = solution.evaluate(episodes=EPISODES, seed=0)
        seconds = time.process_time() - began
        theirs = appl_return(arguments.pomdpeval.resolve(), path, solution, estimate.steps * 2 // 3)
        short = (solution.lower - estimate.mean) / max(estimate.standard_error, 1e-3)
        print(
            f"| {name} | {solution.lower:.4g} | {estimate.mean:.4g} ± "
            f"{estimate.upper - estimate.mean:.2g} | {short:.1f} | {seconds:.2f} | {theirs} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
