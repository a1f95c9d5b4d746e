"""Every script in examples/ runs in quick mode, prints, and draws its plot without a warning."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted((ROOT / "examples").glob("*.py"))

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a script in this process, which spares importing torch, and returns what it printed."""

    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(script), *arguments, "--quick", "--plot", "plot.png"])
        runpy.run_path(str(script), run_name="__main__")
        printed = capfd.readouterr()
        assert "Warning" not in printed.err  # a child process escapes the filter
        return printed.out

    yield run
    pyplot.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_example_prints_and_plots(script, run, tmp_path):
    assert re.search(r"\d", run(script))
    assert [path.name for path in tmp_path.iterdir()] == ["plot.png"]
    pixels = pyplot.imread(tmp_path / "plot.png")[..., :3]
    coloured = pixels.max(axis=-1) - pixels.min(axis=-1) > 0.1
    assert coloured.sum() > 200, "the axes are empty"


def test_the_mushroom_example_reads_the_real_table(run, shared_data):
    printed = run(ROOT / "examples" / "mushroom.py", str(shared_data / "logs" / "mushroom.csv.gz"))
    assert "8,124 real mushrooms" in printed
    assert "nan" not in printed


def test_the_mushroom_example_labels_its_simulated_table(run):
    assert "simulated mushrooms" in run(ROOT / "examples" / "mushroom.py", "--sparse")


def test_the_manual_lists_every_example():
    listed = re.findall(r"^\| `(\w+\.py)`", (ROOT / "docs" / "examples.md").read_text(), re.M)
    assert sorted(listed) == [script.name for script in SCRIPTS]
