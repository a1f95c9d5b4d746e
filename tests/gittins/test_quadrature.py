import numpy as np
import pytest
from scipy import stats

from bayesbandit.gittins.particles.quadrature import draw_by_quadrature


@pytest.mark.parametrize(
    ("family", "centre", "spread"),
    [
        (lambda top: stats.uniform(0, top), 1.0, 0.002),
        (lambda loc: stats.norm(loc, 1), 1e6, 1.0),
        (lambda loc: stats.norm(loc, 1), 0.0, 10.0),
        (lambda scale: stats.lognorm(1, scale=scale), 1e-4, 1e-5),
        (stats.poisson, 3.0, 0.3),
        (stats.geom, 0.3, 0.03),
    ],
)
def test_draws_follow_each_particles_own_distribution(family, centre, spread):
    rng = np.random.default_rng(0)
    parameters, chosen = rng.normal(centre, spread, 300), rng.integers(300, size=5000)
    is_whole = hasattr(truth := family(parameters[chosen]), "logpmf")

    def log_likelihood(particles, rewards):
        each = family(parameters[particles, None])
        return (each.logpmf if is_whole else each.logpdf)(rewards)

    drawn = draw_by_quadrature(log_likelihood, np.zeros(300), chosen, rng)
    ranks = truth.cdf(drawn) - (rng.random(5000) * truth.pmf(drawn) if is_whole else 0)
    assert stats.kstest(ranks, "uniform").statistic < 0.03
