import json
import subprocess
import sys

import pytest

import bayesbandit as bb
from bayesbandit.cli import main
from tests.formats.samples import TIGER


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiger.pomdp").write_text(TIGER)

    def run(line):
        with pytest.raises(SystemExit) as ending:
            main(["solve", *line.split()])
        return ending.value.code, *capsys.readouterr()

    return run


def test_json_and_every_kind_of_output(command, tmp_path):
    options = "--method exact --precision 1e-4 --time-limit inf --threads 2 --memory-limit 50"
    outputs = "--output t.policy -o t.ALPHA -o t.dot -o t.npz"
    status, out, _ = command(f"tiger.pomdp {options} --json {outputs}")
    facts = json.loads(out)
    assert status == 0
    assert facts["lower"] <= 19.371369 <= facts["upper"] + 1e-6 <= facts["lower"] + 1.1e-4
    assert bb.Solution.load("t.npz").lower == facts["lower"]
    starts = [(tmp_path / f"t.{end}").read_text()[:5] for end in ("policy", "dot", "ALPHA")]
    assert starts[:2] == ["<?xml", "digra"] and starts[2][0] in "012"


def test_a_horizon_is_solved_exactly(command):
    status, out, _ = command("tiger.pomdp --horizon 2")
    assert status == 0 and "lower    -1.95\n" in out and "exact stopped" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lion.pomdp", "lion.pomdp"),
        ("tiger.pomdp --method guess", "guess"),
        ("tiger.pomdp --horizon 0", "horizon"),
        ("tiger.pomdp --horizon 1000000000", "limit"),
        ("tiger.pomdp -o nowhere/t.policy", "folder does not exist"),
        ("tiger.pomdp -o ./tiger.pomdp", "it is the input"),
    ],
)
def test_bad_input_ends_with_its_cause(command, tmp_path, line, cause):
    status, out, err = command(line)
    assert (status, out) == (1, "") and cause in err
    assert (tmp_path / "tiger.pomdp").read_text() == TIGER


def test_no_heavy_package_is_imported(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "bayesbandit", "solve", "tiger.pomdp"]
    result = subprocess.run([*arguments, "-o", "t.npz"], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "scipy" in imported
    assert not imported & {"torch", "pandas", "matplotlib", "scipy.stats"}
