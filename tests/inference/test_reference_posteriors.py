"""Posteriors of posteriordb, against its 10,000 Stan draws of each."""

import json

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from tests.inference.oracles import assert_close, draws, fit


def linear(beta_sd, noise_prior):
    def model(features, reward):
        beta = pyro.sample(
            "beta", dist.Normal(0.0, beta_sd).expand([features.shape[1]]).to_event(1)
        )
        sigma = pyro.sample("sigma", noise_prior)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ beta, sigma), obs=reward)

    return model


def kidiq(data):
    features = np.column_stack([np.ones(data["N"]), data["mom_iq"]])
    return linear(1e4, dist.HalfCauchy(2.5)), {"features": features, "reward": data["kid_score"]}


def mesquite(data):
    sizes = ["diam1", "diam2", "canopy_height", "total_height", "density"]
    features = np.column_stack(
        [np.ones(data["N"]), *np.log([data[s] for s in sizes]), data["group"]]
    )
    columns = {"features": features, "reward": np.log(data["weight"])}
    return linear(1000.0, dist.Uniform(0.0, 1000.0)), columns


def sblri(data):
    return linear(10.0, dist.HalfNormal(10.0)), {"features": data["X"], "reward": data["y"]}


def low_dim_gauss_mix(data):
    def model(reward):
        mu = pyro.sample("mu", dist.Normal(0.0, 2.0).expand([2]).to_event(1))
        pyro.factor("ordered", torch.where(mu[0] < mu[1], 0.0, -torch.inf))
        sigma = pyro.sample("sigma", dist.HalfNormal(2.0).expand([2]).to_event(1))
        theta = pyro.sample("theta", dist.Beta(5.0, 5.0))
        with pyro.plate("rows", len(reward)):
            which = pyro.sample("which", dist.Categorical(torch.stack([theta, 1 - theta])))
            pyro.sample("reward", dist.Normal(mu[which], sigma[which]), obs=reward)

    return model, {"reward": data["y"]}


def eight_schools(data):
    """Centred, which makes a funnel."""

    def model(arm, n_arms, reward, error):
        mu = pyro.sample("mu", dist.Normal(0.0, 5.0))
        tau = pyro.sample("tau", dist.HalfCauchy(5.0))
        with pyro.plate("schools", n_arms):
            theta = pyro.sample("theta", dist.Normal(mu, tau))
        pyro.deterministic("value", theta)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(theta[arm], error), obs=reward)

    return model, {"n_arms": 8, "arm": range(8), "reward": data["y"], "error": data["sigma"]}


def load(folder, case):
    found = json.loads((folder / "posteriors" / f"{case.__name__}.json").read_text())
    expected = {}
    for label, summary in found["reference"].items():
        expected.setdefault(label.split("[")[0], []).append((summary["mean"], summary["sd"]))
    return *case(found["data"]), {name: np.array(pairs).T for name, pairs in expected.items()}


@pytest.mark.parametrize("how", ["bulk", "streamed"])
@pytest.mark.parametrize("case", [kidiq, mesquite, sblri, low_dim_gauss_mix, eight_schools])
def test_posteriordb(shared_data, case, how):
    model, columns, expected = load(shared_data, case)
    assert_close(draws(fit(model, how, **columns)), expected)
