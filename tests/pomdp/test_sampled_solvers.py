import itertools
import re
import signal
from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from bayesbandit.gym import BeliefEnv
from bayesbandit.inference.pomdp import simulator
from bayesbandit.solvers.sampled.cells.projection import projected
from bayesbandit.solvers.sampled.partition import grow
from bayesbandit.solvers.sampled.wandering import wander
from tests.pomdp.programs import coin

TIGER, ROUNDS = bb.models.Tiger(), 12
# Planning for little time keeps samples small, and sets no limit for a busy machine to run into.
PLANNED_SECONDS = "bayesbandit.solvers.sampled.budget._WITHOUT_LIMIT"


def tiger_hearing(site):
    def observation(state, action):
        return pyro.sample("y", site(2.0 * state - 1)) if action == "listen" else 0

    return bb.POMDP(
        TIGER.initial,
        TIGER.transition,
        observation,
        TIGER.reward,
        actions=TIGER.actions,
        discount=0.95,
    )


def binned_tiger(chances, **options):
    table, nothing = bb.tabulate(TIGER), np.eye(1, chances.shape[1]).repeat(2, axis=0)
    sensors = [chances, nothing, nothing]
    binned = bb.TabularPOMDP(table.transitions, sensors, table.rewards, discount=0.95)
    return bb.solve(binned, precision=0.01, **options)


def normal_bins(edges):
    return np.diff(stats.norm.cdf(np.r_[-np.inf, edges, np.inf], [[-1], [1]]))


@pytest.fixture(scope="module")
def finely_binned():
    return binned_tiger(normal_bins(np.linspace(-4, 4, 161)))


@pytest.fixture(scope="module")
def gaussian_tiger():
    return bb.solve(bb.models.Tiger(noise_sd=1.0), precision=0.02)


@pytest.fixture(scope="module")
def light_dark():
    # Rounds of backups, not seconds, end each search, so a busy machine gets the same policy.
    return bb.solve(bb.models.LightDark(), time_limit=None, trials=ROUNDS)


def test_gaussian_readings_match_fine_bins_and_beat_two(gaussian_tiger, finely_binned):
    assert gaussian_tiger.lower == pytest.approx(finely_binned.lower, rel=0.003)
    assert finely_binned.lower <= gaussian_tiger.upper <= 1.01 * finely_binned.lower
    assert gaussian_tiger.certain == pytest.approx((-20, 189))
    earned = gaussian_tiger.evaluate(episodes=3000, steps=120, seed=0)
    assert earned.mean == pytest.approx(finely_binned.lower, abs=3.5 * earned.standard_error)
    assert earned.lower > binned_tiger(normal_bins([0.0])).upper


def test_three_readings_are_worth_their_mean(finely_binned):
    model = tiger_hearing(lambda side: dist.Normal(side.expand(3), 3**0.5))
    solution = bb.solve(model, precision=0.05)
    assert solution.lower <= finely_binned.lower <= solution.upper
    assert solution.gap < 0.6


def test_counts_without_a_bound():
    exact = binned_tiger(stats.poisson.pmf(np.arange(40), [[2], [6]]))
    solution = bb.solve(tiger_hearing(lambda side: dist.Poisson(4 + 2 * side)), precision=0.01)
    assert (solution.lower, solution.upper) == pytest.approx((exact.lower, exact.upper), abs=0.08)


def test_a_horizon_matches_quadrature():
    readings = np.linspace(-9, 9, 20_001)
    left, right = stats.norm.pdf(readings, [[-1], [1]]) / 2
    best = np.max([-left - right, 10 * left - 100 * right, 10 * right - 100 * left], axis=0)
    solution = bb.solve(bb.models.Tiger(noise_sd=1.0), horizon=2)
    value = -1 + 0.95 * np.trapezoid(best, readings)
    assert value - 0.01 <= solution.lower <= value <= solution.upper <= value + 0.05
    assert solution.certain == pytest.approx((-1.95, 8.5))


def test_light_dark_goes_to_the_light_and_beats_the_mean(light_dark):
    def on_the_mean(belief):
        position = belief.mean()["position"]
        return "stop" if abs(position) < 0.5 else "left" if position > 0 else "right"

    def play(policy, seed):
        world.reset(seed=seed)
        nearest = np.inf
        for step in range(40):
            nearest = min(nearest, abs(world.state["position"] - 5))
            _, reward, stopped, _, _ = world.step(world.model.action_index(policy(world.belief)))
            if stopped:
                return 0.95**step * reward, nearest < 1.5
        return 0.0, nearest < 1.5

    world = BeliefEnv(light_dark.programs, particles=200)
    solved, naive = (
        np.mean([play(policy, seed) for seed in range(60)], axis=0)
        for policy in (light_dark.action, on_the_mean)
    )
    assert solved[0] > naive[0] + 2
    assert solved[1] > 0.8 > naive[1]


def test_the_graph_earns_its_bound_one_step_at_a_time(light_dark):
    rng, graph, returns = np.random.default_rng(0), light_dark.graph, np.zeros(1500)
    for episode in range(len(returns)):
        position, node = rng.normal(2, 3), 0
        for step in range(100):
            if (action := graph.action(node)) == "stop":
                returns[episode] = 0.95**step * (10 if abs(position) < 1 else -10)
                break
            position = rng.normal(position + (1 if action == "right" else -1), 0.1)
            node = graph.next(node, rng.normal(position, 0.1 + abs(position - 5)))
    assert light_dark.lower > 4.5
    assert returns.mean() == pytest.approx(light_dark.lower, abs=0.4)


def test_irrelevant_fields_do_not_hide_the_tiger():
    def initial():
        return {"tiger": TIGER.initial(), "noise": coin("noise", torch.full([30], 0.5))}

    model = bb.POMDP(
        initial,
        lambda state, action: {**initial(), "tiger": TIGER.transition(state["tiger"], action)},
        lambda state, action: TIGER.observation(state["tiger"], action),
        lambda state, action: TIGER.reward(state["tiger"], action),
        actions=TIGER.actions,
        discount=0.75,
    )
    solution = bb.solve(model, time_limit=4, trials=ROUNDS)
    belief = bb.initial_belief(model, particles=2000, seed=0)
    assert solution.action(belief) == "listen"
    assert solution.action(belief.update("listen", 1).update("listen", 1)) == "left"
    assert -1 < solution.lower < 2.4  # the optimum is 1.93, and never opening earns -4


def test_many_rocks_are_solved_through_those_that_matter_most(tmp_path, monkeypatch):
    def with_weather():
        return {**rocks.initial(), "weather": pyro.sample("weather", dist.Normal(0.0, 1.0))}

    rocks = bb.models.RockSample(5, 7)
    model = bb.POMDP(
        with_weather,
        lambda state, action: {**state, **rocks.transition(state, action)},
        rocks.observation,
        rocks.reward,
        actions=rocks.actions,
        discount=0.95,
        terminal=rocks.terminal,
    )
    monkeypatch.setattr(PLANNED_SECONDS, 3.0)
    solution, table = (bb.solve(m, "sarsop", time_limit=None, trials=80) for m in (model, rocks))
    assert 0.93 * table.lower < solution.lower < table.upper  # driving east earns a third of it
    solution.save(tmp_path / "rocks.npz")
    loaded = bb.Solution.load(tmp_path / "rocks.npz", model)
    belief = bb.initial_belief(model, particles=5000, seed=0)
    assert loaded.value(belief) == pytest.approx(table.lower, rel=0.05)
    assert loaded.run(seed=0) == solution.run(seed=0)
    with pytest.raises(ValueError, match="pass model="):
        bb.Solution.load(tmp_path / "rocks.npz")


def test_dropped_rocks_are_neither_sampled_nor_mistaken_for_news():
    model, rng = bb.models.RockSample(4, 4), np.random.default_rng(0)
    programs = simulator(model)
    states, columns = wander(programs, 3000, rng), np.arange(4)
    table = projected(programs, states, columns, 100, lambda: False, rng).table
    kept = bb.models.RockSample(4, 2, rocks=[(3, 1), (2, 1)], half_distance=np.log(2))
    assert bb.solve(table).lower == pytest.approx(bb.solve(kept).lower, rel=0.01)


def test_the_bound_allows_for_a_disaster_that_no_episode_met():
    model = bb.POMDP(
        lambda: pyro.sample("x", dist.Normal(0.0, 1.0)),
        lambda state, action: state,
        lambda state, action: 0,
        lambda state, action: 1 - 1000.0 * (state > 3.3),
        actions=["wait"],
        discount=0.0,
    )
    bounds = [bb.solve(model, time_limit=0.2, trials=1, seed=seed).lower for seed in range(8)]
    assert max(bounds) < 1 - 1000 * stats.norm.sf(3.3)


@pytest.mark.parametrize("make", [bb.models.LightDark, lambda: bb.models.Tiger(noise_sd=1.0)])
def test_a_seed_and_trials_fix_the_result(make, monkeypatch):
    monkeypatch.setattr(PLANNED_SECONDS, 0.1)
    first, second = (bb.solve(make(), time_limit=None, trials=6, seed=3) for _ in range(2))
    assert (first.lower, first.upper) == (second.lower, second.upper)
    np.testing.assert_array_equal(first.alphas, second.alphas)


def test_ctrl_c_while_observations_are_drawn_still_gives_a_policy():
    def site(side):
        if next(runs) == 8:
            signal.raise_signal(signal.SIGINT)
        return dist.Laplace(side, 1.0)  # which is not traced, so that it runs each time

    runs = itertools.count()
    solution = bb.solve(tiger_hearing(site), time_limit=None)
    assert solution.stopped == "interrupted"
    assert solution.lower < 33.7 < solution.upper


def test_a_discount_near_1_shortens_the_episodes_and_keeps_the_bound(monkeypatch, capsys):
    model = bb.POMDP(
        lambda: pyro.sample("x", dist.Normal(0.0, 1.0)),
        lambda state, action: state,
        lambda state, action: 0,
        lambda state, action: -1.0,
        actions=["wait"],
        discount=1 - 1e-6,
    )
    monkeypatch.setattr(PLANNED_SECONDS, 0.1)
    solution = bb.solve(model, time_limit=None, trials=1, progress=True)
    assert solution.lower == pytest.approx(-1e6, rel=1e-5)
    assert capsys.readouterr().err.count("100%") == 1


def test_a_stand_in_is_not_exported_as_if_it_were_the_model(light_dark, tmp_path):
    for export in light_dark.write_alpha, light_dark.write_policy_xml:
        with pytest.raises(ValueError, match="cannot be listed"):
            export(tmp_path / "policy")
    dot = light_dark.to_dot(max_nodes=5)
    assert 'n0 [label="right"]' in dot
    assert re.search(r'n0 -> \w+ \[label="[^"]*observation <= -?\d', dot)


@pytest.mark.parametrize("name", ["gaussian_tiger", "light_dark"])
def test_saving_and_loading(name, request, tmp_path):
    solution, path = request.getfixturevalue(name), tmp_path / "policy.npz"
    solution.save(path)
    fresh = bb.models.LightDark() if solution.graph else bb.models.Tiger(noise_sd=1.0)
    loaded = bb.Solution.load(path, fresh)
    assert (loaded.lower, loaded.certain) == (solution.lower, solution.certain)
    if solution.graph:
        assert loaded.graph.next(0, 4.0) == solution.graph.next(0, 4.0)
    belief = bb.initial_belief(fresh, particles=500, seed=0)
    assert loaded.value(belief) == solution.value(belief)
    assert loaded.run(steps=20, seed=0) == solution.run(steps=20, seed=0)
    with pytest.raises(ValueError, match="another model"):
        bb.Solution.load(path, bb.models.MachineMaintenance())


def test_what_sampling_cannot_do_is_refused():
    with pytest.raises(ValueError, match=r"horizon= need a table.*'start'.*continuous"):
        bb.solve(bb.models.LightDark(), horizon=3)
    with pytest.raises(ValueError, match="discount of 1"):
        bb.solve(bb.models.LightDark(discount=1.0))


@given(st.integers(0, 10**6))
def test_a_tree_finds_a_step_and_ignores_noise(seed):
    rng = np.random.default_rng(seed)
    points, edge = rng.random((800, 3)), rng.uniform(0.2, 0.8)
    targets = (points[:, 1:2] > edge) + rng.normal(0, 0.1, (800, 4))
    tree = grow(points, targets, cells=20, noisy=True)
    np.testing.assert_array_equal(tree(points), points[:, 1] > edge)
    with pytest.raises(ValueError, match="do not fit"):
        replace(tree, children=np.zeros_like(tree.children))
