"""The design's example programs."""

import pyro
import pyro.distributions as dist


def heavy_tailed(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 5.0))
    scale = pyro.sample("scale", dist.HalfNormal(2.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.StudentT(3.0, loc, scale), obs=reward)


def clicks(arm, n_arms, reward):
    base = pyro.sample("base", dist.Normal(-3.0, 1.0))
    spread = pyro.sample("spread", dist.HalfNormal(1.0))
    with pyro.plate("arms", n_arms):
        lift = pyro.sample("lift", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Bernoulli(logits=base + spread * lift[arm]), obs=reward)


def known_noise(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)


def regression(features, reward):
    weights = pyro.sample("weights", dist.Normal(0.0, 2.0).expand([features.shape[1]]).to_event(1))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(features @ weights, 1.0), obs=reward)
