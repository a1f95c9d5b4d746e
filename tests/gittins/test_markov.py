import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bayesbandit import gittins_index, gittins_table
from bayesbandit.gittins import MarkovArm
from tests.gittins import oracles


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0, 0.5, 0.9, 0.99999]))
def test_indices_are_the_best_over_all_stopping_sets(seed, states, discount):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.full(states, 0.2), states), rng.integers(-3, 4, states)
    table = gittins_table(MarkovArm(transitions, rewards), discount=discount)
    expected = oracles.markov_indices(transitions, rewards, discount)
    np.testing.assert_allclose(table["gittins"], expected, atol=1e-8)


def test_a_sparse_chain_of_several_blocks_is_indifferent_at_each_index():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.full(250, 0.01), 250), rng.normal(size=250)
    indices = MarkovArm(sparse.csr_array(transitions), rewards).indices(0.95)
    for state in range(0, 250, 10):
        going = indices > indices[state]
        gains = np.linalg.solve(np.eye(250) - 0.95 * transitions * going, rewards - indices[state])
        assert gains[state] == pytest.approx(0, abs=1e-9)
        assert (gains[going] > -1e-9).all()
        assert (gains[~going] < 1e-9).all()


def test_a_job_that_pays_at_its_end():
    arm = MarkovArm([[0, 1, 0], [0, 0, 1], [0, 0, 1]], [0, 10, 0])
    assert gittins_index(arm, discount=0.9).value == pytest.approx(9 / 1.9)
    assert gittins_index(arm, state=1, discount=0.9).value == 10
    with pytest.raises(ValueError, match="0 to 2, not 3"):
        gittins_index(arm, state=3, discount=0.9)
    with pytest.raises(ValueError, match="no rewards"):
        gittins_index(arm, [1], discount=0.9)


@pytest.mark.parametrize(
    ("transitions", "rewards", "message"),
    [
        ([[1, 0], [0.5, 0.4]], [0, 1], "row 1 .* sums to 0.9"),
        ([[1.5, -0.5], [0, 1]], [0, 1], "row 0 .* -0.5"),
        ([[1, 0], [np.nan, 1]], [0, 1], "row 1"),
        ([[1, 0]], [0, 1], "2 x 2"),
        (sparse.eye_array(10**6), [0, 1], "2 x 2"),
        ([[1]], [np.inf], "state 0"),
        ([[1]], np.zeros(10**5), "5000 states"),
    ],
)
def test_bad_chains(transitions, rewards, message):
    with pytest.raises(ValueError, match=message):
        MarkovArm(transitions, rewards)
