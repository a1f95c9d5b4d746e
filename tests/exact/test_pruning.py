import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from bayesbandit.solvers.exact.pruning import Pruner
from bayesbandit.solvers.exact.simplex import advantage, work_space


def margin(vector, others):
    """By HiGHS: the most by which `vector` beats all columns of `others` at one belief."""
    n, k = others.shape
    beats, sums_to_one = np.c_[others.T - vector, np.ones(k)], [[1] * n + [0]]
    bounds = [(0, 1)] * n + [(None, None)]
    return -linprog([0] * n + [-1], beats, np.zeros(k), sums_to_one, [1], bounds).fun


def random_vectors(rng, n_states, count):
    """Half of these sets are small whole numbers, full of ties and duplicates."""
    vectors = rng.normal(size=(n_states, count))
    return vectors.round() if rng.random() < 0.5 else vectors


@given(st.integers(0, 10**6), st.integers(1, 30) | st.just(90), st.integers(1, 60))
def test_the_simplex_agrees_with_highs(seed, n_states, count):
    vectors = random_vectors(np.random.default_rng(seed), n_states, count + 1)
    vector, others = vectors[:, 0].copy(), vectors[:, 1:].copy()
    lower, upper, _ = advantage(vector, others, count, -np.inf, np.inf, work_space(*others.shape))
    assert [lower, upper] == pytest.approx([margin(vector, others)] * 2, abs=1e-9)


@given(st.integers(0, 10**6), st.integers(1, 5) | st.just(70))
def test_pruning_keeps_exactly_the_vectors_that_win_somewhere(seed, n_states):
    vectors = random_vectors(np.random.default_rng(seed), n_states, 12)
    vectors = np.c_[vectors, vectors[:, :2], vectors[:, 2:4].mean(axis=1) - 0.01]
    pruner, distinct = Pruner(1.0, lambda _: None), np.unique(vectors, axis=1)
    others = [np.delete(distinct, i, axis=1) for i in range(distinct.shape[1])]
    wins = [not o.size or margin(v, o) > 1e-9 for v, o in zip(distinct.T, others, strict=True)]
    kept = vectors[:, pruner.minimal(vectors)]
    assert sorted(kept.T.tolist()) == sorted(distinct.T[wins].tolist())
    assert pruner.loss < 1e-12


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_the_useful_sums_have_the_envelope_of_all_sums(seed, n_states):
    rng = np.random.default_rng(seed)
    left, right = random_vectors(rng, n_states, 30), random_vectors(rng, n_states, 9)
    i, j = Pruner(1.0, lambda _: None).useful_sums(left, right)
    beliefs = rng.dirichlet(np.full(n_states, 0.5), 2000)
    expected = (beliefs @ left).max(axis=1) + (beliefs @ right).max(axis=1)
    found = (beliefs @ (left[:, i] + right[:, j])).max(axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-10)
    assert len(i) < 30 * 9
