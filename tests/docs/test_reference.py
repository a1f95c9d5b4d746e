"""The API reference and the feature benchmark keep up with what the package exports."""

import inspect
import re
from pathlib import Path

import pytest

import bayesbandit as bb

ROOT = Path(__file__).parents[2]
EXPORTS = {
    name: export
    for package in (bb, bb.models, bb.plots, bb.studies)
    for name in package.__all__
    if not inspect.ismodule(export := getattr(package, name))
}


def test_the_reference_lists_every_export():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert set(EXPORTS) - set(listed) == set()


@pytest.mark.parametrize("owner", [None, bb.Bandit, bb.Experiment])
def test_every_function_is_timed(owner):
    cases = "".join(path.read_text() for path in ROOT.glob("benchmarks/feature_cases/*.py"))
    members = vars(owner) if owner else EXPORTS
    functions = {name for name in members if name[0] != "_" and inspect.isfunction(members[name])}
    assert functions - set(re.findall(r"\w+", cases)) == set()
