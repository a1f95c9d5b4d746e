"""Regressions with many weights, against their closed forms."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest

from tests.inference.oracles import assert_close, draws, fit
from tests.inference.programs import regression


def correlated(rng, rows, dim):
    return (rng.normal(size=(rows, dim)) + 2 * rng.normal(size=(rows, 1))) * rng.lognormal(size=dim)


def known_noise(rng, rows, dim):
    features = correlated(rng, rows, dim)
    rewards = features @ rng.normal(size=dim) + rng.normal(size=rows)
    covariance = np.linalg.inv(features.T @ features + np.eye(dim) / 4)
    expected = {"weights": (covariance @ features.T @ rewards, np.sqrt(np.diag(covariance)))}
    return regression, {"features": features, "reward": rewards}, expected


def unknown_noise(rng, rows, dim):
    """Under wide priors, "it is all noise" is a broad phase that tempering does not leave."""

    def model(features, reward):
        weights = pyro.sample("weights", dist.Normal(0.0, 1e3).expand([dim]).to_event(1))
        variance = pyro.sample("variance", dist.InverseGamma(0.1, 0.1))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ weights, variance.sqrt()), obs=reward)

    features = correlated(rng, rows, dim)
    rewards = features @ rng.normal(size=dim) + rng.normal(size=rows)
    best, (squares,), *_ = np.linalg.lstsq(features, rewards)
    shape = 0.1 + (rows - dim) / 2  # the weights' prior is as good as flat
    variance = (0.1 + squares / 2) / (shape - 1)
    expected = {
        "weights": (best, np.sqrt(variance * np.diag(np.linalg.inv(features.T @ features)))),
        "variance": (variance, variance / np.sqrt(shape - 2)),
    }
    return model, {"features": features, "reward": rewards}, expected


@pytest.mark.parametrize(
    ("case", "dim", "how"),
    [
        (known_noise, 30, "streamed"),
        (known_noise, 120, "bulk"),
        (unknown_noise, 20, "bulk"),
        (unknown_noise, 12, "streamed"),
    ],
)
def test_regression(case, dim, how):
    model, columns, expected = case(np.random.default_rng(0), 200, dim)
    assert_close(draws(fit(model, how, **columns), 2000), expected)
