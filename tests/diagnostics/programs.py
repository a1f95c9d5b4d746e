"""Users' programs, and data for them."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch

import bayesbandit as bb


def fitted(model, rewards, arms=("a", "b"), **columns):
    bandit = bb.Bandit(arms, model, seed=0, arm_features=columns.pop("arm_features", None))
    bandit.observe([arms[row % len(arms)] for row in range(len(rewards))], rewards, **columns)
    return bandit


def revenue(count, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random(count) < 0.3) * rng.lognormal(1, 0.5, count)


def known_noise(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)


def masked_hurdle(reward):
    rate = pyro.sample("rate", dist.Beta(1.0, 1.0))
    loc = pyro.sample("loc", dist.Normal(0.0, 2.0))
    pyro.deterministic("value", rate * torch.exp(loc + 0.125))
    paid = reward > 0
    with pyro.plate("rows", len(reward)):
        pyro.sample("bought", dist.Bernoulli(rate), obs=paid.double())
        amount = dist.LogNormal(loc, 0.5).mask(paid)
        pyro.sample("amount", amount, obs=torch.where(paid, reward, 1.0))


def on_log_scale(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 2.0))
    pyro.deterministic("value", loc.exp())
    with pyro.plate("rows", len(reward)):
        pyro.sample("log_reward", dist.Normal(loc, 0.5), obs=reward.log())


def censored_by_factor(reward, censored):
    rate = pyro.sample("rate", dist.Gamma(1.0, 1.0))
    pyro.deterministic("value", 1 / rate)
    with pyro.plate("rows", len(reward)):
        pyro.sample("time", dist.Exponential(rate).mask(censored == 0), obs=reward)
        pyro.factor("survived", -rate * reward * censored)


def mixture(reward):
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(2)))
    low = pyro.sample("low", dist.Normal(-2.0, 1.0))
    high = pyro.sample("high", dist.Normal(2.0, 1.0))
    with pyro.plate("rows", len(reward)):
        kind = pyro.sample("kind", dist.Categorical(shares))
        pyro.sample("reward", dist.Normal(torch.where(kind == 0, low, high), 0.5), obs=reward)
