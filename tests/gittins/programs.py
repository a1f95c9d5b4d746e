"""One-arm programs, as users would write them."""

import pyro
import pyro.distributions as dist
import torch


def _bernoulli_rows(rate, reward):
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Bernoulli(rate), obs=reward)


def beta_bernoulli(reward):
    _bernoulli_rows(pyro.sample("rate", dist.Beta(1.0, 1.0)), reward)


def logit_normal(reward):
    _bernoulli_rows(torch.sigmoid(pyro.sample("logit", dist.Normal(-1.0, 1.5))), reward)


def useless_or_excellent(reward):
    excellent = pyro.sample("excellent", dist.Bernoulli(0.1))
    _bernoulli_rows(0.05 + 0.85 * excellent, reward)


def good_or_bad(reward):
    _bernoulli_rows(0.3 + 0.4 * pyro.sample("good", dist.Bernoulli(0.5)), reward)


def normal(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)


def two_point_normal(reward):
    excellent = pyro.sample("excellent", dist.Bernoulli(0.1))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(2.0 * excellent, 1.5), obs=reward)


def jackpot(reward):
    """Pays about 500, rarely. The amounts say nothing about the chance."""
    chance = pyro.sample("chance", dist.Beta(0.5, 20.0))
    pyro.deterministic("value", 500 * chance)
    with pyro.plate("rows", len(reward)):
        pyro.sample("paid", dist.Bernoulli(chance), obs=(reward > 0).float())
        with pyro.poutine.mask(mask=reward > 0):
            pyro.sample("amount", dist.Gamma(25.0, 0.05), obs=reward.clamp(min=1e-9))


def fixed_payout(reward):
    chance = pyro.sample("chance", dist.Beta(0.5, 20.0))
    pyro.deterministic("value", 137.3 * chance)
    with pyro.plate("rows", len(reward)):
        pyro.sample("paid", dist.Bernoulli(chance), obs=reward / 137.3)


def log_scale(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    pyro.deterministic("value", loc)
    with pyro.plate("rows", len(reward)):
        pyro.sample("log_reward", dist.Normal(loc, 1.0), obs=reward.log())


def heavy_tailed(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 5.0))
    scale = pyro.sample("scale", dist.HalfNormal(2.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.StudentT(3.0, loc, scale), obs=reward)


def unknown_noise(reward):
    """The closed form `Normal(0, 2, noise_guess=1)`, whose value has Student's tails."""
    precision = pyro.sample("precision", dist.Gamma(1.5, 0.5))
    loc = pyro.sample("loc", dist.Normal(0.0, 2 * precision.rsqrt()))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc, precision.rsqrt()), obs=reward)


def rare_counts(reward):
    rate = pyro.sample("rate", dist.Gamma(0.5, 0.25))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Poisson(rate), obs=reward)


def long_shot(reward):
    _bernoulli_rows(0.05 + 0.85 * pyro.sample("excellent", dist.Bernoulli(2e-4)), reward)
