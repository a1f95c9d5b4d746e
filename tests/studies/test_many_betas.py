import numpy as np
from scipy import stats

from bayesbandit.inference.closed_forms.many_betas import draw_betas


def test_draws_are_independent_betas():
    alpha, beta = np.array([[1, 1], [1, 2], [1, 1e6], [1.01, 1], [3, 4], [4e8, 5e8], [500, 1.5]]).T
    values = np.empty((50_000, len(alpha)))
    assert draw_betas(alpha.copy(), beta.copy(), 0.123, values.ravel())
    levels = stats.beta.cdf(values, alpha, beta)
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
    correlations = np.corrcoef(np.hstack([levels[1:], levels[:-1]]).T)
    assert abs(correlations - np.eye(14)).max() < 4 / np.sqrt(len(values))


def test_parameters_out_of_range_are_left_to_the_caller():
    for alpha in 0.99, 2e9:
        assert not draw_betas(np.array([alpha]), np.ones(1), 0.5, np.empty(10))
