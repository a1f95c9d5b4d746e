"""Regressions with many weights, against their closed forms."""

import functools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_ndtr, softmax

from bayesbandit.inference.smc.funnel import fit_funnel
from tests.inference.oracles import assert_close, draws, fit, weighted_moments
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


def marginal_regression(features, rewards, weight_sd, noise_sd, log_prior):
    """Moments of the logs of both sds over a grid of them, with the weights integrated out."""
    values, vectors = np.linalg.eigh(features @ features.T)
    variances = weight_sd[..., None] ** 2 * values.clip(0) + noise_sd[..., None] ** 2
    fits = -0.5 * (np.log(2 * np.pi * variances) + (vectors.T @ rewards) ** 2 / variances).sum(-1)
    weights = softmax(log_prior + fits)
    return [weighted_moments(np.log(sd), weights) for sd in (weight_sd, noise_sd)]


@pytest.mark.parametrize("rows", [6, 24, 36])
@pytest.mark.parametrize("learns_spread", [False, True])
def test_decisions_reach_the_neck_of_the_funnel_while_rows_are_few(rows, learns_spread):
    def model(features, reward):
        noise = pyro.sample("noise", dist.HalfNormal(5.0))
        spread = pyro.sample("spread", dist.LogNormal(1.0, 1.0)) if learns_spread else 10.0
        weights = pyro.sample("weights", dist.Normal(0.0, spread).expand([30]).to_event(1))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ weights, noise), obs=reward)

    rng = np.random.default_rng(0)
    features = correlated(rng, rows, 30)
    rewards = features @ rng.normal(size=30) + rng.normal(size=rows)
    spreads = np.exp(np.linspace(-3, 5, 81)) if learns_spread else [10.0]
    spread, noise = np.meshgrid(spreads, np.exp(np.linspace(-9, 4, 131)))
    log_prior = np.log(noise) - noise**2 / 50 - (np.log(spread) - 1) ** 2 / 2
    expected = marginal_regression(features, rewards, spread, noise, log_prior)

    posterior = fit(model, "streamed", features=features, reward=rewards)
    particles = posterior.particles(0, features[0])
    mean, sd = weighted_moments(particles.position[0], particles.weights)
    assert mean == pytest.approx(expected[1][0], abs=0.3 * expected[1][1])
    assert sd == pytest.approx(expected[1][1], rel=0.3)
    found = {name: np.log(x) for name, x in draws(posterior).items() if name != "weights"}
    assert_close(found, {"noise": expected[1]} | ({"spread": expected[0]} if learns_spread else {}))


def test_a_laplace_prior_does_not_close_the_neck():
    """Each row measures one weight, so the noise's posterior is a product of convolutions."""

    def model(features, reward):
        noise = pyro.sample("noise", dist.HalfNormal(5.0))
        weights = pyro.sample("weights", dist.Laplace(0.0, 1.0).expand([30]).to_event(1))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ weights, noise), obs=reward)

    rewards, noise = np.random.default_rng(0).laplace(size=20), np.exp(np.linspace(-9, 4, 400))
    sd = noise / 3
    both_sides = [y + log_ndtr(-y / sd - sd) for y in (rewards[:, None], -rewards[:, None])]
    fits = (np.logaddexp(*both_sides) + sd**2 / 2).sum(0)
    expected = weighted_moments(np.log(noise), softmax(fits + np.log(noise) - noise**2 / 50))

    posterior = fit(model, "bulk", features=3 * np.eye(30)[:20], reward=3 * rewards)
    assert_close({"log": np.log(draws(posterior)["noise"])}, {"log": expected})


@pytest.mark.parametrize("n_arms", [2, 4])
def test_a_noise_for_each_arm_has_a_neck_each(n_arms):
    def model(features, arm, n_arms, reward):
        noise = pyro.sample("noise", dist.HalfNormal(5.0).expand([n_arms]).to_event(1))
        weights = pyro.sample("weights", dist.Normal(0.0, 1.5).expand([30]).to_event(1))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ weights, noise[arm]), obs=reward)

    rng = np.random.default_rng(0)
    features, arm = rng.normal(size=(20, 30)), np.arange(20) % n_arms
    rewards = features @ rng.normal(size=30) + rng.normal(size=20) / 2
    noise = 5 * np.abs(rng.normal(size=(10_000, n_arms)))  # to be weighted by the evidence
    covariance = 1.5**2 * features @ features.T + noise[:, arm, None] ** 2 * np.eye(20)
    squares = np.linalg.solve(covariance, rewards) @ rewards
    weights = softmax(-(np.linalg.slogdet(covariance)[1] + squares) / 2)
    expected = np.transpose([weighted_moments(each, weights) for each in noise.T])

    posterior = fit(model, "bulk", 0, n_arms, arm, features=features, reward=rewards)
    assert_close(draws(posterior), {"noise": expected})
    particles = posterior.particles(0, features[0])
    mean = np.exp(particles.position[:n_arms]) @ particles.weights
    assert np.abs((mean - expected[0]) / expected[1]).max() < 0.3


@functools.cache
def charts():
    """Of a regression with a learnt sd, a density in them, and positions that it likes."""

    def model(features, reward):
        noise = pyro.sample("noise", dist.LogNormal(0.0, 0.7))
        spread = pyro.sample("spread", dist.Exponential(0.1))
        prior = dist.MultivariateNormal(torch.zeros(8), spread**2 * (torch.eye(8) + 1))
        weights = pyro.sample("weights", prior)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ weights, noise), obs=reward)

    rng = np.random.default_rng(0)
    posterior = fit(model, "bulk", features=rng.normal(size=(4, 8)), reward=20 * rng.normal(size=4))
    program, density = posterior.program, posterior.density(0)
    population = next(posterior.generations(0, rng))
    return (program.chart, fit_funnel(program, population, density)), density, population.position


@given(which=st.integers(0, 1), particle=st.integers(0, 255))
def test_a_chart_has_the_jacobian_and_the_gradient_that_it_claims(which, particle):
    both, density, position = charts()
    chart, position = both[which], position[:, [particle]].copy()
    coordinates, log_jacobian = chart.enter(position)
    np.testing.assert_allclose(chart.leave(coordinates)[0], position, atol=1e-7)

    nudged = [coordinates + nudge * np.eye(len(position)) for nudge in (-1e-4, 1e-4)]
    below, above = (chart.leave(each)[0] for each in nudged)
    assert np.linalg.slogdet((above - below) / 2e-4)[1] == pytest.approx(log_jacobian[0], abs=1e-3)
    below, above = (chart.evaluate(density, each, False).log_density for each in nudged)
    slope = chart.evaluate(density, coordinates, True).gradient[:, 0]
    np.testing.assert_allclose(slope, (above - below) / 2e-4, rtol=0.02, atol=0.02)


def horseshoe_by_gibbs(features, rewards, rng, steps=8000):
    """Draws of the noise, with half-Cauchy scales as inverse gammas (Makalic and Schmidt 2016)."""
    (rows, dim), grid = features.shape, np.exp(np.linspace(-10, 4, 150))
    local, shared, noises = np.ones(dim), 1.0, []

    def inverse_gamma(shape, scale):
        return scale / rng.gamma(shape, size=np.shape(scale))

    for _ in range(steps):
        prior = local * shared
        signal, axes = np.linalg.eigh(features * prior @ features.T)
        variances = signal.clip(0) + grid[:, None] ** 2
        fits = -(np.log(variances) + (axes.T @ rewards) ** 2 / variances).sum(1) / 2
        at = rng.choice(len(grid), p=softmax(fits + np.log(grid) - grid**2 / 50))
        weights = rng.normal(0, np.sqrt(prior))
        misfit = axes.T @ (rewards - features @ weights - rng.normal(0, grid[at], rows))
        squares = (weights + prior * (features.T @ axes @ (misfit / variances[at]))) ** 2 / 2
        local = inverse_gamma(1, 1 / inverse_gamma(1, 1 + 1 / local) + squares / shared)
        own = 1 / inverse_gamma(1, 1 + 1 / shared)
        shared = inverse_gamma((dim + 1) / 2, own + (squares / local).sum())
        noises.append(grid[at])
    return np.array(noises[1000:])


def test_a_horseshoe_does_not_stay_where_all_is_noise():
    def model(features, reward):
        noise = pyro.sample("noise", dist.HalfNormal(5.0))
        shared = pyro.sample("shared", dist.HalfCauchy(1.0))
        local = pyro.sample("local", dist.HalfCauchy(1.0).expand([25]).to_event(1))
        weights = pyro.sample("weights", dist.Normal(0.0, shared * local).to_event(1))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ weights, noise), obs=reward)

    rng = np.random.default_rng(0)
    features = rng.normal(size=(15, 25))
    rewards = features[:, :3] @ [4, -3, 2] + rng.normal(size=15) / 2
    expected = horseshoe_by_gibbs(features, rewards, rng)
    posteriors = [fit(model, "bulk", seed, features=features, reward=rewards) for seed in range(4)]
    found = np.concatenate([draws(posterior, 1000)["noise"] for posterior in posteriors])
    assert np.mean(found > 2) == pytest.approx(np.mean(expected > 2), abs=0.03)
    assert np.median(found) == pytest.approx(np.median(expected), rel=0.15)
