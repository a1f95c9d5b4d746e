"""Posteriors that break plain SMC, held against quadrature under default settings."""

import functools
import math

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy import linspace
from scipy import stats

from tests.inference.oracles import assert_close, draws, fit, quadrature, weighted_moments
from tests.inference.programs import heavy_tailed, known_noise


def total(log_pdf, values):
    return sum(log_pdf(value) for value in values)


def log_normal(x, loc, scale):
    return -0.5 * ((x - loc) / scale) ** 2 - np.log(scale * math.sqrt(2 * math.pi))


def normal_case(rewards, loc_sd, scale_sd):
    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, loc_sd))
        scale = pyro.sample("scale", dist.HalfCauchy(scale_sd))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(loc, scale), obs=reward)

    n, mean, sd = len(rewards), rewards.mean(), rewards.std()

    def log_density(loc, scale):
        prior = log_normal(loc, 0, loc_sd) + stats.halfcauchy.logpdf(scale, 0, scale_sd)
        return prior + n * (log_normal(mean, loc, scale) - 0.5 * (sd / scale) ** 2)

    reach = linspace(-7, 7, 201) / math.sqrt(n)
    oracle = quadrature(log_density, loc=mean + sd * reach, scale=sd * (1 + 0.9 * reach))
    return model, {"reward": rewards}, oracle


def wide_priors(rng):
    return normal_case(rng.normal(37.0, 0.5, 200), 1000.0, 1000.0)


def gross_outlier(rng):
    return normal_case(np.insert(rng.normal(size=100), 60, 1e5), 1e4, 1.0)


def outlier_under_known_noise(rng):
    """The posterior jumps by 100,000 of its sds."""
    rewards = np.insert(rng.normal(size=100), 60, 1e6)

    def log_density(loc):
        return log_normal(loc, 0, 10) + total(lambda r: log_normal(r, loc, 1), rewards)

    axis = rewards.sum() / (len(rewards) + 0.01) + linspace(-1, 1, 401)
    return known_noise, {"reward": rewards}, quadrature(log_density, loc=axis)


def heavy_tailed_case(rewards, loc, scale):
    def log_density(loc, scale):
        prior = log_normal(loc, 0, 5) + stats.halfnorm.logpdf(scale, 0, 2)
        return prior + total(lambda r: stats.t.logpdf(r, 3, loc, scale), rewards)

    return heavy_tailed, {"reward": rewards}, quadrature(log_density, loc=loc, scale=scale)


def level_shift(rng):
    rewards = np.append(rng.normal(0, 0.1, 100), rng.normal(3, 0.1, 260))
    return heavy_tailed_case(rewards, linspace(-0.5, 3.5, 161), linspace(0.05, 2, 61))


def sorted_rows(rng):
    rewards = np.sort(1 + 2 * rng.standard_t(3, 300))
    return heavy_tailed_case(rewards, linspace(0, 2, 61), linspace(1.2, 3, 61))


def mode_swap(rng):
    """The later rows' mode is 500 sds from the first, with a deep valley between."""

    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 100.0))
        pyro.deterministic("value", loc)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Cauchy(loc, 1.0), obs=reward)

    rewards = np.append(rng.normal(0, 1, 100), rng.normal(50, 1, 125))

    def log_density(loc):
        return log_normal(loc, 0, 100) + total(lambda r: stats.cauchy.logpdf(r, loc), rewards)

    return model, {"reward": rewards}, quadrature(log_density, loc=linspace(-5, 55, 3001))


def two_modes(rng):
    def model(reward):
        root = pyro.sample("root", dist.Normal(0.5, 2.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(root**2, 1.0), obs=reward)

    rewards = rng.normal(9, 1, 300)

    def log_density(root):
        return log_normal(root, 0.5, 2) + total(lambda r: log_normal(r, root**2, 1), rewards)

    return model, {"reward": rewards}, quadrature(log_density, root=linspace(-4, 4, 8001))


def funnel(rng):
    """Neal's funnel in ten dimensions, of which the rows see one."""

    def model(reward):
        log_variance = pyro.sample("log_variance", dist.Normal(0.0, 3.0))
        with pyro.plate("effects", 9):
            effect = pyro.sample("effect", dist.Normal(0.0, (log_variance / 2).exp()))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(effect[0], 1.0), obs=reward)

    rewards = rng.normal(0.1, 1, 30)

    def log_density(log_variance):
        spreads = [np.eye(30) + variance for variance in np.exp(log_variance)]
        marginal = [stats.multivariate_normal.logpdf(rewards, cov=spread) for spread in spreads]
        return log_normal(log_variance, 0, 3) + marginal

    return model, {"reward": rewards}, quadrature(log_density, log_variance=linspace(-16, 12, 141))


def censoring(rng):
    def model(reward, censored):
        rate = pyro.sample("rate", dist.Gamma(0.001, 0.001))
        pyro.deterministic("value", rate)
        with pyro.plate("rows", len(reward)):
            with pyro.poutine.mask(mask=~censored):
                pyro.sample("reward", dist.Exponential(rate), obs=reward)
            pyro.factor("survived", torch.where(censored, -rate * reward, 0.0))

    times = rng.exponential(40, 150)
    columns = {"reward": np.minimum(times, 10), "censored": times > 10}

    def log_density(rate):
        events = (times <= 10).sum() * np.log(rate) - rate * columns["reward"].sum()
        return stats.gamma.logpdf(rate, 0.001, scale=1000) + events

    return model, columns, quadrature(log_density, rate=linspace(1e-4, 0.1, 1001))


def latent_per_row(rng):
    def model(reward):
        share = pyro.sample("share", dist.Beta(1.0, 1.0))
        lift = pyro.sample("lift", dist.Normal(0.0, 10.0))
        with pyro.plate("rows", len(reward)):
            keen = pyro.sample("keen", dist.Bernoulli(share))
            pyro.sample("reward", dist.Normal(keen * lift, 1.0), obs=reward)

    rewards = np.sort(rng.normal(3 * (rng.random(200) < 0.2), 1))

    def log_density(share, lift):
        def row(r):
            return np.log(share * stats.norm.pdf(r, lift) + (1 - share) * stats.norm.pdf(r))

        return log_normal(lift, 0, 10) + total(row, rewards)

    oracle = quadrature(log_density, share=linspace(0.01, 0.5, 61), lift=linspace(1, 5, 61))
    return model, {"reward": rewards}, oracle


def moving_support(rng):
    """The largest reward lies beyond every draw of the prior."""

    def model(reward):
        top = pyro.sample("top", dist.LogNormal(0.0, 1.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Uniform(0.0, top), obs=reward)

    rewards = rng.uniform(0, 200, 150)

    def log_density(top):
        return stats.lognorm.logpdf(top, 1) - len(rewards) * np.log(top)

    axis = rewards.max() + 0.005 + np.arange(3000) * 0.01
    return model, {"reward": rewards}, quadrature(log_density, top=axis)


def prior_factor(rng):
    """An observed site outside the plate is prior, and counts once."""

    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
        pyro.sample("pilot", dist.Normal(loc, 0.2), obs=torch.tensor(2.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)

    rewards = rng.normal(1, 1, 25)

    def log_density(loc):
        prior = log_normal(loc, 0, 10) + log_normal(2, loc, 0.2) - log_normal(2, 0, 10.002)
        return prior + total(lambda r: log_normal(r, loc, 1), rewards)

    return model, {"reward": rewards}, quadrature(log_density, loc=linspace(0, 3, 601))


CASES = [
    *(wide_priors, gross_outlier, outlier_under_known_noise, level_shift, sorted_rows, mode_swap),
    *(two_modes, funnel, censoring, latent_per_row, moving_support, prior_factor),
]


@functools.cache
def prepared(case):
    return case(np.random.default_rng(0))


@pytest.mark.parametrize("how", ["bulk", "streamed"])
@pytest.mark.parametrize("case", CASES)
def test_draws_and_evidence(case, how):
    model, columns, (expected, log_evidence) = prepared(case)
    posterior = fit(model, how, **columns)
    assert posterior.program.untraced_because is None
    assert_close(draws(posterior), expected)
    assert posterior.log_evidence() == pytest.approx(log_evidence, abs=0.5)


@pytest.mark.parametrize("case", [level_shift, sorted_rows, mode_swap, outlier_under_known_noise])
def test_the_particles_that_decide_have_followed_too(case):
    model, columns, (expected, _) = prepared(case)
    particles = fit(model, "streamed", **columns).particles(0)
    mean, sd = weighted_moments(particles.values, particles.weights)
    assert mean == pytest.approx(expected["loc"][0], abs=0.2 * expected["loc"][1])
    assert sd == pytest.approx(expected["loc"][1], rel=0.15)


def test_a_hundred_thousand_rows_at_once():
    model, columns, (expected, log_evidence) = normal_case(
        np.random.default_rng(0).normal(5, 2, 100_000), 100.0, 100.0
    )
    posterior = fit(model, "bulk", **columns)
    assert_close(draws(posterior, 2000), expected)
    assert posterior.log_evidence() == pytest.approx(log_evidence, abs=0.2)


@pytest.mark.parametrize("how", ["bulk", "streamed"])
def test_a_finite_latent_that_early_rows_rule_out_comes_back(how):
    def model(reward):
        good = pyro.sample("good", dist.Bernoulli(0.3))
        rate = pyro.sample("rate", dist.Beta(1.0 + 299.0 * good, 100.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Bernoulli(rate), obs=reward)

    rewards = np.repeat([0.0, 1.0], [60, 42])
    odds = 0.3 * stats.betabinom.pmf(42, 102, 300, 100) / 0.7 / stats.betabinom.pmf(42, 102, 1, 100)
    assert odds > 1e3
    assert draws(fit(model, how, reward=rewards))["good"].mean() > 0.99

    rewards = np.repeat([0.0, 1.0], [60, 33])
    odds = 0.3 * stats.betabinom.pmf(33, 93, 300, 100) / 0.7 / stats.betabinom.pmf(33, 93, 1, 100)
    assert 0.05 < odds < 20
    found = draws(fit(model, how, reward=rewards))["good"].mean()
    assert found == pytest.approx(odds / (1 + odds), abs=0.04)


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda shape: dist.NegativeBinomial(shape, logits=-shape.log()),
        lambda shape: dist.GammaPoisson(shape, shape),
        lambda shape: dist.BetaBinomial(shape, shape, 5.0),
        lambda shape: dist.StudentT(shape + 1, 0.0, 1.0),
    ],
)
def test_rounding_noise_at_huge_shapes_is_no_mode(likelihood):
    def model(reward):
        shape = pyro.sample("shape", dist.LogNormal(0.0, 20.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", likelihood(shape), obs=reward)

    posterior = fit(model, "bulk", reward=np.tile([0.0, 1.0, 2.0], 100))
    assert posterior.program.untraced_because is None
    assert (
        posterior.log_evidence() < -300
    )  # no likelihood here gives a row more than 1 / e on average
