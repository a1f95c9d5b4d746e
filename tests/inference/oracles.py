"""Posterior moments by quadrature, from densities written with SciPy alone."""

import numpy as np
from scipy.special import logsumexp, softmax

from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.rows import Rows


def quadrature(log_density, **axes):
    """{name: (mean, sd)} over a grid of evenly spaced `axes`, and the log of the integral."""
    grid = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    log_mass = log_density(**grid)
    total = logsumexp(log_mass)
    weights = softmax(log_mass)
    found = {name: weighted_moments(values, weights) for name, values in grid.items()}
    return found, total + sum(np.log(axis[1] - axis[0]) for axis in axes.values())


def weighted_moments(values, weights):
    mean = np.sum(weights * values)
    return mean, np.sqrt(np.sum(weights * (values - mean) ** 2))


def fit(model, how, seed=0, n_arms=1, arm=0, **columns):
    """A posterior fed in "bulk", or "streamed" row by row."""
    posterior = ProgramPosterior(model, n_arms, seed=seed)
    rows = Rows.of(arm, **columns)
    if how == "bulk":
        posterior.update(rows)
    else:
        for index in range(len(rows)):
            row = {name: column[index] for name, column in rows.columns.items()}
            posterior.update_one(int(rows.arm[index]), row)
    return posterior


def draws(posterior, count=4000, seed=1):
    found = posterior.sample(count, None, np.random.default_rng(seed))
    return {name: x[:, 0] if posterior.independent else x for name, x in found.items()}


def assert_close(found, expected, mean_sds=0.15, sd_share=0.15):
    for name, (mean, sd) in expected.items():
        assert np.abs((found[name].mean(0) - mean) / sd).max() < mean_sds, name
        assert np.abs(found[name].std(0) / sd - 1).max() < sd_share, name
