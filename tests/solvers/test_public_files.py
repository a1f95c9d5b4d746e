"""The solvers against the bounds that APPL's SARSOP reached on public files."""

import csv

import pytest

import bayesbandit as bb

LARGEST = 1000  # states; benchmarks/solvers.py checks the rest


@pytest.fixture(scope="module")
def solved_by_appl(shared_data):
    with (shared_data / "pomdp" / "INDEX.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [
        (row, bb.read_pomdp(shared_data / "pomdp" / row["file"]))
        for row in rows
        if row["appl_lower"] and int(row["states"]) <= LARGEST
    ]


@pytest.mark.parametrize("method", ["sarsop", "pbvi", "perseus"])
def test_intervals_meet_appls(solved_by_appl, method):
    for row, model in solved_by_appl:
        lower, upper = float(row["appl_lower"]), float(row["appl_upper"])
        if method == "sarsop":
            precision = 1e-3 if row["appl_status"] == "converged" else upper - lower
            solution = bb.solve(model, precision=precision)
            assert solution.gap <= precision, row["file"]
        else:
            solution = bb.solve(model, method, trials=9)
        assert solution.lower <= upper + 1e-3, row["file"]
        assert solution.upper >= lower - 1e-3, row["file"]
