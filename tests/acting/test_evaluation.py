import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayesbandit as bb
from tests.exact.oracle import scale, tree_value
from tests.formats.samples import random_model, tiger


@pytest.fixture(scope="module")
def solution():
    return bb.solve(tiger(), method="exact")


@given(st.integers(0, 10**6))
def test_the_mean_return_is_the_policys_value(seed):
    model = random_model(seed, discount=0.8)
    solution = bb.solve(model, horizon=4)
    estimate = solution.evaluate(episodes=20_000, seed=seed)
    error = abs(estimate.mean - tree_value(model, 4, solution.action))
    assert error <= 4 * estimate.standard_error + 1e-9 * scale(model)


def test_the_interval_covers_at_its_level():
    solution = bb.solve(random_model(3, seen=False), horizon=2)
    estimates = [solution.evaluate(episodes=200, seed=seed, level=0.8) for seed in range(300)]
    covered = np.mean([e.lower <= solution.lower <= e.upper for e in estimates])
    assert covered == pytest.approx(0.8, abs=3 * np.sqrt(0.8 * 0.2 / 300))


def test_an_endless_policy_reaches_its_lower_bound(solution):
    estimate = solution.evaluate(episodes=20_000, seed=0, level=0.999)
    assert estimate.lower <= solution.lower <= estimate.upper < estimate.lower + 1.5


def test_the_interval_allows_for_the_steps_cut_off():
    model = bb.TabularPOMDP([[[1]]], [[[1]]], [[1]], discount=0.5)
    estimate = bb.solve(model, method="exact").evaluate(episodes=2)
    assert estimate.mean < 2 <= estimate.upper < 2.00001


def test_steps_that_noise_would_hide_are_not_simulated():
    model = bb.TabularPOMDP([np.full((2, 2), 0.5)], [np.eye(2)], [[0, 1]], discount=0.9)
    estimate = bb.solve(model).evaluate(episodes=200, seed=0, level=0.99)
    assert estimate.steps == 66
    assert estimate.lower < 5 < estimate.upper < estimate.lower + 0.5


def test_a_start_that_no_episode_has_is_skipped():
    model = bb.TabularPOMDP(
        [np.eye(2)] * 2, [np.ones((2, 1))] * 2, np.eye(2), discount=0.5, visible=[0, 1]
    )
    solution = bb.solve(model)
    assert {solution.run(steps=1, seed=seed)[0] for seed in range(8)} == {(0, 0, 1.0), (1, 0, 1.0)}


def test_another_world_is_matched_by_name(solution):
    true = tiger(accuracy=1.0)
    world = bb.TabularPOMDP(
        true.transitions[::-1],
        [matrix[:, [1, 0]] for matrix in true.emissions[::-1]],
        true.rewards[::-1],
        discount=0.95,
        actions=true.actions[::-1],
        observations=true.observations[::-1],
    )
    # The agent does not know that its hearing is perfect, so it still listens twice.
    expected = (-1 - 0.95 + 10 * 0.95**2) / (1 - 0.95**3)
    assert solution.evaluate(world, episodes=50, seed=0).mean == pytest.approx(expected, rel=1e-5)


def test_an_episode_replays_through_the_filter(solution):
    episode, belief = solution.run(steps=40, seed=1), bb.initial_belief(solution.model)
    assert len(episode) == 40 and episode == solution.run(steps=40, seed=1)
    for action, observation, reward in episode:
        assert action == solution.action(belief)
        assert (reward == -1) == (action == "listen")
        belief = belief.update(action, observation)


def test_a_policy_runs_against_the_programs_themselves():
    programs = bb.models.Tiger()
    solution = bb.solve(programs, horizon=5)
    estimate = solution.evaluate(programs, episodes=5000, seed=0, level=0.999)
    assert estimate.lower <= solution.lower <= estimate.upper < estimate.lower + 2


def test_bad_requests_name_their_cause(solution):
    sure = bb.solve(tiger(accuracy=1.0, initial=[1, 0]), horizon=2)
    deaf = bb.solve(tiger(accuracy=1.0, observations=["hear-right", "hear-left"]), horizon=3)
    stuck = bb.TabularPOMDP([[[1]]], [[[1, 0]]], [[0]], discount=0.5)
    noisy = bb.TabularPOMDP([[[1]]], [[[0, 1]]], [[1]], discount=0.5)
    for call, message in [
        (lambda: solution.evaluate(episodes=1), "episodes"),
        (lambda: solution.evaluate(level=95), "level"),
        (lambda: solution.run(steps=0), "steps"),
        (lambda: solution.run(tiger(discount=1)), "pass steps="),
        (lambda: solution.run(tiger(actions=["a", "b", "c"])), "has the action 'listen'"),
        (lambda: deaf.run(tiger(observations=["x", "y"])), "unknown observation"),
        (lambda: sure.run(steps=3), "horizon of 2"),
        (lambda: bb.solve(stuck, horizon=2).run(noisy), "own model rules out"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_an_episode_ends_with_no_observation_on_a_table_as_on_programs():
    model = bb.models.RockSample(2, 1)
    solution = bb.solve(model, precision=0.01)
    for episode in solution.run(seed=0), solution.run(model, seed=0):
        assert [seen is None for _, seen, _ in episode] == [False] * (len(episode) - 1) + [True]


def test_certainty_of_one_state_is_never_taken_for_that_of_another():
    """A probability of 1 has few bits set, which a weak hash of beliefs cannot tell apart."""
    count = 30_000
    stay = sparse.eye_array(count, format="csr")
    model = bb.TabularPOMDP([stay], [np.ones((count, 1))], np.ones((1, count)), discount=0.5)
    beliefs, rows = bb.solve(model, horizon=1).rollout()._distinct(sparse.vstack([stay, stay]))
    assert beliefs.shape[0] == count
    np.testing.assert_array_equal(beliefs.indices[rows], np.tile(np.arange(count), 2))
