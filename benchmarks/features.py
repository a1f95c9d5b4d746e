"""CPU time of every public function and command, on a small input, a large one and ten times that.

    python benchmarks/features.py [WORD ...]    # only the rows whose name or input has a WORD

Each feature is run once beforehand, so that imports and compilation are left out, except that a
command is a whole process. A call that takes under 5 ms is repeated, and its mean is shown.
"""

import contextlib
import gc
import os
import sys
import tempfile
import time
import warnings

from feature_cases import bandits, pomdps, studies
from matplotlib import pyplot

import bayesbandit as bb


def cpu_time():
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds(feature, given):
    start, calls = cpu_time(), 0
    while calls == 0 or (cpu_time() - start < 0.005 and calls < 1000):
        for _ in range(calls or 1):  # doubling, so that reading the clock costs little
            feature(given)
        calls += calls or 1
    return (cpu_time() - start) / calls


def shown(spent):
    scale, unit = (1, "s") if spent > 0.99 else (1e3, "ms") if spent > 99e-5 else (1e6, "us")
    return f"{float(f'{spent * scale:.2g}'):g} {unit}"


def measure(features, make, sizes):
    """Each feature's seconds at each size."""
    spent = {name: [] for name in features}
    for size in (sizes[0], *sizes):
        given = make(size)
        gc.collect()
        gc.freeze()  # or some feature pays for a sweep over all that the others left
        for name, feature in features.items():
            spent[name].append(seconds(feature, given))
    return {name: times[1:] for name, times in spent.items()}


def main(words):
    print("| Feature | Input | Small | Large | 10 x large | Growth |\n|---|---|--:|--:|--:|--:|")
    for grows, small, large, features, make in bandits.CASES + studies.CASES + pomdps.CASES:
        chosen = {
            name: feature
            for name, feature in features.items()
            if not words or any(word in f"{name} {grows}" for word in words)
        }
        if not chosen:
            continue
        label = f"{small:,} / {large:,} {grows}"
        for name, times in measure(chosen, make, (small, large, 10 * large)).items():
            cells = [f"`{name}`", label, *map(shown, times), f"{times[2] / times[1]:.1f}"]
            print("|", " | ".join(cells), "|", flush=True)
            label = ""
    print(f"\n{cpu_time():.0f} s of CPU in all")


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    warnings.simplefilter("ignore", bb.AccuracyWarning)
    warnings.filterwarnings("ignore", "the log likelihood and the predictive draws")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1:])
