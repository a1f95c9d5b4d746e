import io
import json
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayesbandit as bb
from bayesbandit.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        with pytest.raises(SystemExit) as ended:
            main([*words[0].split(), *map(str, words[1:])])
        assert ended.value.code == status
        return capsys.readouterr()[status]

    return run


@pytest.mark.parametrize(
    "options",
    [
        ["--set", "alpha=3", "--set", "beta=2"],
        ["--rewards", "1,0,1"],
        ["--rewards", "[1, 0, 1]"],
        ["--rewards", "1 0 1"],
        ["--rewards", "2", "--trials", "3"],
    ],
)
def test_one_index(run, options):
    found = json.loads(run("gittins --discount 0.8 --json", *options))
    assert found["value"] == pytest.approx(0.67144, abs=1e-4)
    assert "index  0.6714" in run("gittins --discount 0.8", *options)


def test_the_index_of_a_program(run):
    model = f"{ROOT}/tests/gittins/programs.py:beta_bernoulli"
    found = json.loads(run("gittins --discount 0.9 --json --model", model))
    assert abs(found["value"] - 0.7029) < found["error"]


def test_a_table(run):
    table = pd.read_csv(io.StringIO(run("gittins --discount 0.9 --table 2")))
    assert len(table) == 6
    assert table.set_index(["alpha", "beta"])["gittins"][2, 2] == pytest.approx(0.6346, abs=1e-4)


def test_simulate_is_the_librarys_study(run, tmp_path):
    csv, plot = tmp_path / "curves.csv", tmp_path / "regret.png"
    command = "simulate --means 1,2 --family poisson --steps 30 --runs 5 --discount 0.9 --json"
    policies = "--policy", "gittins", "--policy", "epsilon-greedy:1,decay-after=5"
    found = json.loads(run(command, *policies, "--csv", csv, "--plot", plot))
    arms, same = bb.studies.PoissonArms([1, 2]), [bb.Gittins(0.9), bb.EpsilonGreedy(1, 5)]
    study = bb.simulate(arms, same, steps=30, runs=5, discount=0.9)
    assert [row["regret"] for row in found["policies"]] == pytest.approx(
        list(study.summary().regret)
    )
    assert list(pd.read_csv(csv)["regret"]) == pytest.approx(list(study.curves["regret"]))
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert "ucb1" in run("simulate --arms 3 --steps 5 --set alpha=2")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gittins --discount 1"], "below 1"),
        (["gittins --discount 0.9 --set gamma=1"], "it has alpha, beta"),
        (["gittins --discount 0.9 --rewards 1,x"], "not 'x'"),
        (["gittins --discount 0.9 --model normal --rewards", "1,5; 2,5"], "for decimals"),
        (["gittins --discount 0.9 --table 3 --rewards 1"], "from the prior"),
        (["simulate"], "either --means"),
        (["simulate --means 0.5,7"], "mean 7"),
        (["simulate --arms 2 --policy best"], "unknown policy"),
        (["simulate --arms 2 --policy gittins:0,9"], "set twice"),
        (["simulate --arms 2 --plot regret.txt"], "must end in"),
    ],
)
def test_bad_input(run, words, message):
    assert message in run(*words, status=1)


def example(name, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, "--quick", "--plot", str(folder / "plot.png")])
    defined = runpy.run_path(str(ROOT / "examples" / name))
    assert (folder / "plot.png").stat().st_size > 10_000
    return defined


def test_the_regret_example(tmp_path, monkeypatch):
    earlier, later = example("regret.py", tmp_path, monkeypatch)["gained"].to_numpy()
    assert (later[:3] < 2.5 * earlier[:3]).all()
    assert later[3] > 7 * earlier[3]


def test_the_gittins_example(tmp_path, monkeypatch):
    summary = example("gittins.py", tmp_path, monkeypatch)["study"].summary()
    assert summary["discounted_regret"].idxmin().startswith("Gittins")
