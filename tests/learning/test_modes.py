"""Posteriors with separate modes, where the particles leap to them."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import bayesbandit as bb
from tests.pomdp.programs import coin, pomdp, uniform

pytestmark = pytest.mark.filterwarnings("error")

GRID = np.linspace(-3, 3, 60_001)
SHAPES = [lambda x: x**2, lambda x: x**3 - 2 * x]
LEVELS = [1.5, 0.7]


def ambiguous(actions):
    """Two readings, each explained by two or three values, beside a coin for each action."""
    roots = pyro.sample("roots", dist.Normal(torch.tensor([0.4, -0.3]), 1.0).to_event(1))
    chances = pyro.sample("chances", dist.Beta(torch.ones(actions), 1.0).to_event(1))

    def observation(state, action):
        means = torch.stack([shape(root) for shape, root in zip(SHAPES, roots, strict=True)])
        readings = pyro.sample("y", dist.Normal(means, 0.5).to_event(1))
        return {"y": readings, "heads": coin("heads", chances[action])}

    return pomdp(observation=observation, actions=range(actions))


def ambiguous_log(actions, episodes):
    rng = np.random.default_rng(0)
    readings, heads = rng.normal(LEVELS, 0.5, (episodes, 40, 2)), rng.random((episodes, 40)) < 0.3
    log = [
        [(step % actions, {"y": y[step], "heads": h[step]}) for step in range(40)]
        for y, h in zip(readings, heads, strict=True)
    ]
    return log, readings.reshape(-1, 2), heads


def by_quadrature(readings, heads, actions):
    """Each root's weights on the grid, and the log evidence."""
    weights, evidence = [], 0.0
    for shape, prior_mean, y in zip(SHAPES, (0.4, -0.3), readings.T, strict=True):
        logs = stats.norm.logpdf(GRID, prior_mean) + stats.norm.logpdf(y, y.mean(), 0.5).sum()
        logs -= len(y) * (shape(GRID) - y.mean()) ** 2 / (2 * 0.25)
        weights.append(special.softmax(logs))
        evidence += special.logsumexp(logs) + np.log(GRID[1] - GRID[0])
    for action in range(actions):
        own = heads[:, action::actions]
        evidence += special.betaln(1 + own.sum(), 1 + (~own).sum())
    return weights, evidence


@pytest.mark.parametrize(("actions", "first"), [(24, 60), (24, 50), (1, 60)])
def test_six_modes_have_the_weights_that_quadrature_gives(actions, first, tmp_path):
    log, readings, heads = ambiguous_log(actions, 60)
    bb.learn(lambda: ambiguous(actions), log[:first]).save(tmp_path / "modes")
    posterior = bb.POMDPPosterior.load(tmp_path / "modes", lambda: ambiguous(actions))
    posterior.update(log[first:])
    assert posterior.fit.warp.has_jumps
    weights, evidence = by_quadrature(readings, heads, actions)
    edges = [-3, -0.8, 0.8, 3]
    for roots, own in zip(posterior.draws(2000)["roots"].T, weights, strict=True):
        expected = np.histogram(GRID, edges, weights=own)[0]
        np.testing.assert_allclose(np.histogram(roots, edges)[0] / 2000, expected, atol=0.05)
        mean = np.average(GRID[GRID < -0.8], weights=own[GRID < -0.8])
        sd = np.average((GRID - mean)[GRID < -0.8] ** 2, weights=own[GRID < -0.8]) ** 0.5
        assert roots[roots < -0.8].std() == pytest.approx(sd, rel=0.15)
    assert posterior.log_evidence() == pytest.approx(evidence, abs=0.4)


def test_two_namings_of_hidden_states_are_weighed_by_their_priors():
    """The likelihood cannot tell them apart, so their odds are the prior's, at levels of +-2."""

    def program():
        stays = pyro.sample("stays", dist.Beta(torch.ones(13, 2), 1.0).to_event(2))
        levels = pyro.sample("levels", dist.Normal(torch.tensor([-0.15, 0.15]), 1.0).to_event(1))
        return pomdp(
            uniform(2),
            lambda s, a: torch.where(coin("stay", stays[a, s]) == 1, s, 1 - s),
            lambda s, a: pyro.sample("y", dist.Normal(levels[s], 1.0)),
            actions=range(13),
        )

    rng, log = np.random.default_rng(0), []
    stays = rng.uniform(0.2, 0.9, (13, 2))
    for state in rng.integers(2, size=40):
        log.append([])
        for action in rng.integers(13, size=40).tolist():
            state = state if rng.random() < stays[action, state] else 1 - state
            log[-1].append((action, rng.normal(4 * state - 2)))
    posterior = bb.learn(program, log)
    levels = posterior.draws(2000)["levels"]
    assert np.mean(levels[:, 1] > 0) == pytest.approx(special.expit(0.3 * 4), abs=0.05)
    assert bb.initial_belief(posterior.mean_model()).update(0, 2.0).probs[1] > 0.99
