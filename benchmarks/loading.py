"""Loading model files, against APPL: python benchmarks/loading.py POMDPSOL FOLDER [FILE ...]

Each side is a fresh process on the same unpacked file, and is timed in CPU seconds until the model
is loaded. Ours includes starting Python and importing the package.
"""

import argparse
import gzip
import os
import pty
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = (
    "RockSample_7_8.pomdp.gz",
    "RockSample_11_11.pomdpx",
    "RockSample_7_8.pomdpx",
    "auvNavigation.pomdpx",
)
OURS = "import sys, bayesbandit; bayesbandit.read_pomdp(sys.argv[1]); print('loading time')"


def until_loaded(command: list[str], folder: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes. A terminal keeps the process from holding back its output."""
    reader, writer = pty.openpty()
    with subprocess.Popen(command, stdout=writer, cwd=folder) as process, open(reader) as output:
        os.close(writer)
        next(line for line in output if "loading time" in line)
        process.kill()
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pomdpsol", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="*", default=FILES)
    arguments = parser.parse_args()
    print("| File | APPL, s | Ours, s | Ratio | APPL, MB | Ours, MB |\n|---|--:|--:|--:|--:|--:|")
    for name in arguments.files:
        with tempfile.TemporaryDirectory() as folder:
            plain, content = (
                Path(folder, name.removesuffix(".gz")),
                (arguments.folder / name).read_bytes(),
            )
            plain.write_bytes(content if plain.name == name else gzip.decompress(content))
            theirs, their_peak = until_loaded(
                [str(arguments.pomdpsol.resolve()), str(plain)], folder
            )
            ours, our_peak = until_loaded([sys.executable, "-c", OURS, str(plain)], folder)
        print(
            f"| {plain.name} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f} "
            f"| {their_peak:.0f} | {our_peak:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
