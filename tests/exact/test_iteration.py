import csv
import signal
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.exact import pruning, solve_exact
from tests.exact.oracle import scale, tree_value
from tests.formats.samples import random_model, tiger

TIGER_VALUE = 19.371368


@dataclass
class Interrupted(Run):
    """Gets a real Ctrl-C at the given check."""

    checks: int = 0

    def should_stop(self, memory=0.0):
        self.checks -= 1
        if self.checks == 0:
            signal.raise_signal(signal.SIGINT)
        return super().should_stop(memory)


def interrupted(model, checks, horizon=None):
    run = Interrupted("exact", 0.0, checks=checks)
    with run.watching():
        return solve_exact(model, run, horizon)


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0.0, 0.6, 1.0]))
def test_a_finite_horizon_matches_enumeration(seed, horizon, discount):
    model = random_model(seed, discount)
    solution = bb.solve(model, horizon=horizon)
    found = [solution.lower, solution.upper, tree_value(model, horizon, solution.action)]
    assert found == pytest.approx([tree_value(model, horizon)] * 3, abs=1e-8 * scale(model))


@given(st.integers(0, 10**6))
def test_for_ever_matches_enumeration_up_to_its_tail(seed):
    model = random_model(seed, discount=0.1)
    solution = bb.solve(model, method="exact", precision=1e-5 * scale(model))
    found = [solution.lower, solution.upper, tree_value(model, 4, solution.action)]
    assert found == pytest.approx([tree_value(model, 4)] * 3, abs=1.3e-4 * scale(model))


def test_tiger_converges_to_its_nine_vectors():
    solution = bb.solve(tiger(), method="exact", precision=0)
    assert (solution.stopped, len(solution.alphas)) == ("converged", 9)
    assert [solution.lower, solution.upper] == pytest.approx([TIGER_VALUE] * 2, abs=1e-6)


def test_a_huge_penalty_does_not_blunt_the_bounds():
    model = tiger()
    tables = [[*part, part[0]] for part in (model.transitions, model.emissions)]
    forbidding = bb.TabularPOMDP(*tables, [*model.rewards, [-5, -1e9]], discount=0.95)
    solution = bb.solve(forbidding, method="exact")
    assert [solution.lower, solution.upper] == pytest.approx([TIGER_VALUE] * 2, abs=1e-3)


def test_no_discount_needs_a_horizon():
    with pytest.raises(ValueError, match="give a horizon"):
        bb.solve(tiger(discount=1.0), method="exact")


def test_the_policy_depends_on_the_step():
    solution = bb.solve(tiger(discount=1.0), horizon=3, precision=1e9)
    assert solution.lower == pytest.approx(2.72)
    assert [solution.action([0.92, 0.08], step) for step in (0, 2)] == ["listen", "open-right"]


@given(st.integers(0, 10**6), st.integers(1, 120))
def test_a_stopped_finite_run_has_true_bounds_and_earns_the_lower(seed, checks):
    model = random_model(seed, discount=[1.0, 0.8][seed % 2])
    solution, slack = interrupted(model, checks, horizon=4), 1e-9 * scale(model)
    _, lower, upper = solution.history.T
    assert lower.max() - slack <= tree_value(model, 4) <= upper.min() + slack
    assert tree_value(model, 4, solution.action) >= solution.lower - slack


@pytest.mark.parametrize("checks", [1, 30, 100, 200])
def test_a_stopped_endless_run_has_true_bounds_and_earns_the_lower(checks):
    solution = interrupted(tiger(), checks)
    assert solution.stopped == "interrupted"
    assert solution.lower - 1e-6 <= TIGER_VALUE <= solution.upper + 1e-6
    assert solution.evaluate(episodes=400, seed=0, level=0.999).upper >= solution.lower


def test_the_bounds_allow_for_what_pruning_drops(monkeypatch):
    def coarse(self, scale, check):
        self.scale, self.check, self.loss = 2e9 * scale, check, 0.0

    exact = bb.solve(tiger(), horizon=12)
    monkeypatch.setattr(pruning.Pruner, "__init__", coarse)
    finite, endless = bb.solve(tiger(), horizon=12), bb.solve(tiger(), method="exact")
    assert finite.lower < exact.lower - 1e-6 and exact.upper <= finite.upper
    assert endless.lower - 1e-6 <= TIGER_VALUE <= endless.upper + 1e-6


def test_limits_stop_a_problem_that_is_too_hard():
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.full(12, 0.2), (2, 4, 12))
    model = bb.TabularPOMDP(*tables, rng.normal(size=(4, 12)), discount=0.9)
    by_time = bb.solve(model, method="exact", time_limit=0.2)
    by_memory = bb.solve(model, horizon=10, memory_limit=0.1)
    assert (by_time.stopped, by_memory.stopped) == ("time limit", "memory limit")
    assert by_time.lower < by_time.upper < np.inf and len(by_memory.stages) == 10


def test_pomdp_solves_values_are_reproduced(shared_data):
    with open(shared_data / "pomdp" / "EXACT.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in rows:
        model = bb.read_pomdp(shared_data / "pomdp" / row["file"])
        horizon = None if row["horizon"] == "inf" else int(row["horizon"])
        solution = bb.solve(model, method="exact", horizon=horizon, precision=0, time_limit=None)
        expected = [float(row["value_at_start"])] * 2
        assert [solution.lower, solution.upper] == pytest.approx(expected, rel=5e-7)
