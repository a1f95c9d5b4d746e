"""The quadrature of densities, against sums over SciPy's distribution functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayesbandit.inference.closed_forms.marginals import Betas, Gammas, Students

LEVELS = stats.norm.cdf(np.linspace(-6, 6, 400))[:, None]


def chances_by_cdf(cdf, points):
    """Each step of the maximum's distribution function goes to the arms that cause it."""
    logs = np.log(np.maximum(cdf(np.unique(points)[:, None]), 1e-300))
    steps = np.diff(logs, axis=0)
    return np.diff(np.exp(logs.sum(axis=1))) / np.maximum(steps.sum(axis=1), 1e-300) @ steps


@given(seed=st.integers(0, 10**6), n_arms=st.integers(1, 6), beta=st.booleans())
def test_betas_and_gammas_of_any_width(seed, n_arms, beta):
    rng = np.random.default_rng(seed)
    first = 10 ** rng.uniform(-0.5, rng.uniform(0, 6), n_arms)
    second = 10 ** rng.uniform(0, 2) * first * np.exp(rng.normal(size=n_arms) / np.sqrt(first + 1))
    law = stats.beta(first, second + 0.5) if beta else stats.gamma(first, scale=1 / second)
    found = (Betas(first, second + 0.5) if beta else Gammas(first, second)).contest(None)
    np.testing.assert_allclose(found.chances, chances_by_cdf(law.cdf, law.ppf(LEVELS)), atol=2e-5)


@given(seed=st.integers(0, 10**6), n_arms=st.integers(1, 4))
def test_mixtures_of_heavy_tails_and_unlike_scales(seed, n_arms):
    rng = np.random.default_rng(seed)
    scale, chance = 10 ** rng.uniform(-5, 0, (n_arms, 2)), rng.dirichlet([1, 1], n_arms)
    loc, df = 1e4 + scale * rng.normal(size=scale.shape), 3 + 10 ** rng.uniform(-2, 3, (n_arms, 1))
    law = stats.t(df, loc, scale)
    expected = chances_by_cdf(
        lambda x: (chance * law.cdf(x[..., None])).sum(-1), law.ppf(LEVELS[..., None])
    )
    found = Students(chance, loc, scale, df.repeat(2, axis=1)).contest(None)
    np.testing.assert_allclose(found.chances, expected, atol=5e-5)


def test_a_thousand_arms_against_the_formula_for_powers():
    # The largest of Beta(a, 1) variates is Beta(sum, 1), and each wins in proportion to its a.
    alpha, available = np.linspace(0.01, 30, 1000), np.arange(1000) % 3 > 0
    found, total = Betas(alpha, np.ones(1000)).contest(available), alpha @ available
    np.testing.assert_allclose(found.chances, alpha * available / total, rtol=1e-4)
    assert found.best_value == pytest.approx(total / (total + 1), abs=1e-8)


def test_the_best_value_of_two_normals_and_of_two_exponentials():
    loc, scale = np.array([[1e9], [1e9 + 1]]), np.array([[3.0], [4.0]])
    found = Students(np.ones((2, 1)), loc, scale, np.full((2, 1), np.inf)).contest(None)
    assert found.chances[1] == pytest.approx(stats.norm.cdf(0.2), abs=1e-6)
    lead = stats.norm.cdf(0.2) + 5 * stats.norm.pdf(0.2)
    assert found.best_value == pytest.approx(1e9 + lead, abs=2e-5)
    found = Gammas(np.ones(2), np.array([2.0, 3.0])).contest(None)
    assert found.best_value == pytest.approx(1 / 2 + 1 / 3 - 1 / 5, abs=1e-6)


def test_what_rounding_hides_is_left_to_draws():
    assert Betas(np.array([1e14, 1.0]), np.array([1e14, 1.0])).contest(None) is None
    loc, scale = np.array([[0.0], [-1.0]]), np.array([[1.0], [1e-18]])
    assert Students(np.ones((2, 1)), loc, scale, np.full((2, 1), 5.0)).contest(None) is None
