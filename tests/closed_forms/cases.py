"""Each closed form with rows that suit it."""

from dataclasses import replace

import numpy as np

from bayesbandit.inference import Rows, make_posterior
from bayesbandit.models import BetaBernoulli, GammaPoisson, Linear, Normal

ARMS = 3
CONTEXT = np.array([0.5, 2021.0])
ARM_FEATURES = np.array([[1.0], [4.0], [2.5]])
MODELS = {
    "bernoulli": BetaBernoulli(0.5, 2.0),
    "poisson": GammaPoisson(),
    "known noise": Normal(noise_sd=2.0),
    "unknown noise": Normal(),
    "linear": Linear(),
    "shared linear": Linear(),
}


def rows_for(name, count=30, seed=0):
    rng = np.random.default_rng(seed)
    arm, weight = np.arange(count) % ARMS, rng.uniform(0.3, 2.0, count)
    if name == "bernoulli":
        trials = rng.integers(1, 5, count)
        return Rows.of(arm, weight, reward=rng.binomial(trials, 0.2 + 0.2 * arm), trials=trials)
    if name == "poisson":
        return Rows.of(arm, weight, reward=rng.poisson(3.0 + arm))
    if "linear" not in name:
        return Rows.of(arm, weight, reward=rng.normal(50.0 + arm, 2.0))
    features = np.column_stack([rng.normal(size=count), rng.integers(2015, 2025, count)])
    reward = rng.normal(arm * features[:, 0] + 0.3 * (features[:, 1] - 2000), 0.7)
    return Rows.of(arm, weight, reward=reward, features=features)


def unweighted(rows):
    return replace(rows, weight=np.ones(len(rows)))


def prior_of(name, model=None):
    arm_features = ARM_FEATURES if name == "shared linear" else None
    return make_posterior(model or MODELS[name], ARMS, arm_features)


def fitted(name, rows, model=None):
    posterior = prior_of(name, model)
    posterior.update(rows)
    return posterior


def context_of(name):
    return CONTEXT if "linear" in name else None


def scaled(model, rows):
    reward = rows.columns["reward"]
    if isinstance(model, Normal):
        return model.scaled_to(reward, rows.arm, rows.weight)
    if isinstance(model, Linear):
        arms = None if model is MODELS["shared linear"] else rows.arm
        return model.scaled_to(reward, rows.columns["features"], arms, rows.weight)
    return model.scaled_to(reward)


def assert_same(posterior, other, context, tolerance=1e-7):
    means = (each.mean_values(context) for each in (posterior, other))
    np.testing.assert_allclose(*means, tolerance)
    uppers = (each.value_quantiles(0.9, context) for each in (posterior, other))
    np.testing.assert_allclose(*uppers, tolerance if context is None else max(tolerance, 1e-3))
    np.testing.assert_allclose(posterior.log_evidence(), other.log_evidence(), tolerance, tolerance)
