"""Bounds are true, and policies earn the lower one, whenever a solver stops."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.initial_bounds import blind_bound, fast_informed_bound, qmdp_bound
from bayesbandit.solvers.lower import extraction
from bayesbandit.solvers.point_based.sarsop import sarsop
from bayesbandit.solvers.search import Search
from tests.formats.samples import dense, random_model, tiger
from tests.solvers import samples

METHODS = ["sarsop", "pbvi", "perseus"]
seeds = st.integers(0, 10**6)


def assert_sound(model, solution, interval=None):
    slack = 1e-10 * np.abs(model.rewards).max() / (1 - model.discount)
    low, high = samples.value_interval(model) if interval is None else interval
    assert solution.history[:, 1].max() <= high + slack
    assert solution.history[:, 2].min() >= low - slack
    chances, starts = model.starts
    values = [solution.value(start) for start in starts.toarray()]
    assert chances @ values == pytest.approx(solution.lower, abs=slack)
    assert samples.broken_promise(model, solution, samples.wandering_beliefs(model, 40)) <= slack


def searched(model, trials, threads=1):
    with ThreadPoolExecutor(threads) as helpers:
        search = Search(model, Run("sarsop", 0.0, math.inf), 0, helpers, threads)
        sarsop(search, trials)
    return search


def node_beliefs(search):
    beliefs = np.zeros((len(search.nodes), search.model.n_states))
    for belief, node in zip(beliefs, search.nodes, strict=True):
        entries = slice(node["start"], node["start"] + node["size"])
        states = search.blocks.states[search.blocks.starts[node["block"]] :][
            search.graph.positions[entries]
        ]
        belief[states] = search.graph.probs[entries]
    return beliefs


@pytest.mark.parametrize("method", METHODS)
@given(seed=seeds, trials=st.sampled_from([1, 3, 12]), discount=st.sampled_from([0, 0.2, 0.5]))
def test_random_models_against_every_history(method, seed, trials, discount):
    model = random_model(seed, discount)
    assert_sound(model, bb.solve(model, method, precision=0, trials=trials, seed=seed))


@given(seed=seeds, discount=st.sampled_from([0.5, 0.9, 0.999]))
def test_sarsop_closes_the_gap_on_random_models(seed, discount):
    model = random_model(seed, discount)
    precision = 1e-4 * np.abs(model.rewards).max() / (1 - discount)
    solution = bb.solve(model, precision=precision)
    assert solution.stopped == "precision"
    assert solution.gap <= precision
    assert_sound(model, solution)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("make", [samples.rooms_model, samples.labelled_model])
def test_models_that_split_into_blocks(make, method, threads):
    model = make(seed=threads)
    solution = bb.solve(model, method, precision=1e-4, trials=12, threads=threads)
    assert len(list(solution.stages[0].blocks())) > 3
    assert solution.gap < 0.05
    assert_sound(model, solution)


def test_rooms_are_found_in_shuffled_states():
    blocks = searched(samples.rooms_model(0), trials=1).blocks
    assert np.diff(blocks.starts).tolist() == [4] * 12


@pytest.mark.parametrize(("seed", "discount"), [(0, 0.9), (1, 0.95), (2, 0.999)])
def test_every_stored_q_value_is_above_what_a_good_policy_earns(seed, discount):
    model = samples.noisy_model(seed, states=3, discount=discount)
    good = bb.solve(model, trials=300, seed=1).alphas
    search = searched(model, trials=200, threads=1 + seed % 2)
    beliefs = np.vstack([np.eye(3), node_beliefs(search)])
    after = np.einsum("bs,azst->bazt", beliefs, samples.joint_tables(model))
    earned = beliefs @ model.rewards.T + discount * (after @ good.T).max(axis=-1).sum(axis=-1)
    margins = search.graph.q[: len(beliefs)] - earned
    assert margins.min() > -1e-9
    # The check has teeth only if the bounds are close.
    assert np.median(margins.min(axis=1)) < 0.003 / (1 - discount)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_pruning_keeps_the_promise(method, seed):
    model = samples.noisy_model(seed)
    solution = bb.solve(model, method, trials=40 if method == "sarsop" else 8)
    assert samples.broken_promise(model, solution, samples.wandering_beliefs(model, 150)) < 1e-10


def test_a_policy_with_many_losers_shrinks_and_keeps_its_promise(monkeypatch):
    model = samples.noisy_model(1, states=12, observations=4)
    monkeypatch.setattr(extraction, "_BLOATED", math.inf)
    whole = bb.solve(model, trials=100)
    monkeypatch.setattr(extraction, "_MANY_LOSERS", 0)
    small = bb.solve(model, trials=100)
    assert len(small.alphas) < len(whole.alphas) / 2
    assert small.lower >= whole.lower - 0.02 * whole.gap
    assert samples.broken_promise(model, small, samples.wandering_beliefs(model, 50)) < 1e-10


@pytest.mark.parametrize("discount", [0.95, 0.999, 0.99999])
def test_tiger_matches_its_closed_form(discount):
    # The best policy listens until one side leads by two, as its value equations say.
    agree, right = 0.85**2 + 0.15**2, 0.85**2
    opening = 10 * right - 100 * (agree - right)
    g = discount
    value = (-1 - g + g**2 * opening) / (1 - g**2 * (1 - agree) - g**3 * agree)
    solution = bb.solve(tiger(discount=discount))
    assert solution.stopped == "precision"
    assert solution.lower <= value * (1 + 1e-9)
    assert solution.upper >= value * (1 - 1e-9)


@given(seed=seeds, discount=st.sampled_from([0.3, 0.99]))
def test_initial_bounds_solve_their_equations(seed, discount):
    model = random_model(seed, discount)
    tolerance = 1e-8 * np.abs(model.rewards).max()
    bounds = [f(model, tolerance) for f in (blind_bound, fast_informed_bound, qmdp_bound)]
    blind, informed, qmdp = bounds
    moves, joint = dense(model.transitions), samples.joint_tables(model)
    backups = [
        np.einsum("ast,at->as", moves, blind),
        (joint @ informed.T).max(axis=-1).sum(axis=1),
        moves @ qmdp.max(axis=0),
    ]
    for bound, backup, side in zip(bounds, backups, [1, -1, -1], strict=True):
        residual = side * (model.rewards + discount * backup - bound)
        assert -1e-3 * tolerance <= residual.min() <= residual.max() <= 4 * tolerance


@pytest.mark.parametrize("tolerance", [1e3, 10.0])
def test_initial_bounds_hold_when_cut_short(tolerance):
    model = samples.noisy_model(0)
    assert (blind_bound(model, tolerance) <= blind_bound(model, 1e-10) + 1e-9).all()
    for bound in qmdp_bound, fast_informed_bound:
        assert (bound(model, tolerance) >= bound(model, 1e-10) - 1e-9).all()


@pytest.mark.parametrize("reward", [0.0, -3.0])
@pytest.mark.parametrize("method", METHODS)
def test_constant_rewards(method, reward):
    model = bb.TabularPOMDP([[[1.0]]], [[[1.0]]], [[reward]], discount=0.9)
    solution = bb.solve(model, method, precision=0)
    assert (solution.lower, solution.upper) == pytest.approx((10 * reward, 10 * reward))


def test_a_huge_penalty_on_a_needless_action_changes_nothing():
    plain = tiger()
    moves, sensors = [*plain.transitions, np.eye(2)], [*plain.emissions, plain.emissions[0]]
    rewards = np.vstack([plain.rewards, [-1e12, -1e12]])
    solution = bb.solve(bb.TabularPOMDP(moves, sensors, rewards, discount=0.95))
    assert (solution.lower, solution.upper) == pytest.approx((19.3714, 19.3714), abs=1.1e-3)
    with pytest.raises(ValueError, match="scale the rewards down"):
        bb.solve(bb.TabularPOMDP(moves, sensors, rewards * 1e30, discount=0.95))
