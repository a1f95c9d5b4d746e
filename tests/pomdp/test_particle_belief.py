import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.pomdp import ParticleCollapseWarning, simulator
from tests.pomdp.programs import (
    as_table,
    coin,
    dense_filter,
    from_arrays,
    kalman_filter,
    linear_gaussian,
    pomdp,
    random_arrays,
)

pytestmark = pytest.mark.filterwarnings("error")


def moments(belief, field=None):
    values = (belief.states if field is None else belief.states[field]).numpy()
    mean = belief.probs @ values
    return mean, np.sqrt(belief.probs @ (values - mean) ** 2)


@pytest.mark.parametrize("make", [from_arrays, as_table])
@pytest.mark.parametrize("seed", range(3))
def test_matches_the_exact_filter(make, seed):
    arrays = random_arrays(seed)
    model = make(*arrays)
    belief = bb.initial_belief(model, particles=20_000, seed=seed)
    for action, observation, probs, log_evidence in dense_filter(*arrays[:3], seed, 12):
        belief = belief.update(action, observation)
        found = np.bincount(*belief.sparse(bb.tabulate(model)), minlength=4)
        np.testing.assert_allclose(found, probs, atol=0.02)
        assert belief.log_evidence == pytest.approx(log_evidence, abs=0.08)


def test_matches_a_kalman_filter():
    belief = bb.initial_belief(linear_gaussian(1, 1.0, 1.0, 2.0), particles=20_000, seed=0)
    for reading, mean, sd, log_evidence in kalman_filter(1, 1.0, 1.0, 20, 2.0):
        belief = belief.update("go", reading)
        np.testing.assert_allclose(moments(belief), [mean, [sd]], atol=0.04 * sd)
        assert belief.log_evidence == pytest.approx(log_evidence, abs=0.12)


@pytest.mark.parametrize(
    ("size", "motion_sd", "noise_sd"), [(1, 1, 1e-4), (3, 0, 1e-3), (2, 1e-3, 0.05), (4, 0.1, 0.1)]
)
def test_sharp_readings_keep_the_posterior_and_the_evidence(size, motion_sd, noise_sd):
    belief = bb.initial_belief(linear_gaussian(size, motion_sd, noise_sd), particles=2000, seed=0)
    for reading, mean, sd, log_evidence in kalman_filter(size, motion_sd, noise_sd, 5):
        belief = belief.update("go", reading)
        np.testing.assert_allclose(moments(belief), [mean, np.full(size, sd)], atol=0.2 * sd)
        assert belief.log_evidence == pytest.approx(log_evidence, abs=0.6)


def test_a_reading_far_in_the_tail():
    belief = bb.initial_belief(linear_gaussian(1, 1.0, 1.0, 1.0), particles=2000, seed=0)
    belief = belief.update("go", [16.0])
    gain = 1.81 / 2.81
    np.testing.assert_allclose(moments(belief), [[1 + 15 * gain], [gain**0.5]], atol=0.08)
    assert belief.log_evidence == pytest.approx(stats.norm.logpdf(16, 1, 2.81**0.5), abs=0.5)


def test_moves_keep_both_modes_and_the_support():
    model = pomdp(
        lambda: pyro.sample("x", dist.Uniform(-1.0, 5.0)),
        observation=lambda x, action: pyro.sample("y", dist.Normal(x.abs(), 1e-3)),
    )
    belief = bb.initial_belief(model, particles=4000, seed=0).update("go", 1.0)
    states = belief.states.numpy()
    assert states.min() >= -1
    assert belief.probs[states < 0].sum() == pytest.approx(1 / 3, abs=0.08)


def test_a_narrow_window_that_no_particle_is_in():
    model = pomdp(
        lambda: pyro.sample("x", dist.Normal(0.0, 1.0)),
        observation=lambda x, action: pyro.sample("y", dist.Uniform(x - 1e-3, x + 1e-3)),
    )
    belief = bb.initial_belief(model, particles=200, seed=0).update("go", 0.5)
    np.testing.assert_allclose(moments(belief), [0.5, 1e-3 / 3**0.5], atol=2e-4)
    assert belief.log_evidence == pytest.approx(stats.norm.logpdf(0.5), abs=0.5)


def test_a_constant_among_moving_fields_does_not_wear_out():
    def transition(state, action):
        return {**state, "x": pyro.sample("x", dist.Normal(state["drift"], 1.0))}

    model = pomdp(
        lambda: {"drift": pyro.sample("drift", dist.Normal(0.0, 10.0)), "x": 0.0},
        transition,
        lambda state, action: pyro.sample("y", dist.Normal(state["x"], 1.0)),
    )
    readings = np.random.default_rng(0).normal(3, 2**0.5, 25)
    belief = bb.initial_belief(model, particles=500, seed=0)
    for reading in readings:
        belief = belief.update("go", reading)
    variance = 1 / (0.01 + len(readings) / 2)
    expected = [variance * readings.sum() / 2, variance**0.5]
    np.testing.assert_allclose(moments(belief, "drift"), expected, atol=0.1)
    assert len(belief.states["drift"].unique()) > 40


def test_a_failure_too_rare_to_draw_is_not_missed():
    model = pomdp(
        transition=lambda state, action: torch.maximum(state, coin("fails", 1e-7)),
        observation=lambda state, action: coin("alarm", 1e-7 + 0.9 * state),
    )
    belief = bb.initial_belief(model, particles=1000, seed=0).update("go", 1)
    assert float(belief.mean()) == pytest.approx(0.9 / 1.9, abs=0.002)
    assert belief.log_evidence == pytest.approx(np.log(1.9e-7), abs=1e-3)


def test_a_state_that_no_particle_started_in_is_found():
    model = pomdp(
        lambda: coin("bits", torch.full([12], 0.5)),
        observation=lambda state, action: state[action],
        actions=range(12),
    )
    belief = bb.initial_belief(model, particles=200, seed=0)
    for bit in range(12):
        belief = belief.update(bit, bit % 2)
    np.testing.assert_allclose(belief.mean(), np.arange(12) % 2)
    assert belief.log_evidence == pytest.approx(-12 * np.log(2), abs=0.7)


def test_a_collapse_beyond_repair_is_reported():
    model = pomdp(
        lambda: pyro.sample("n", dist.Poisson(torch.full([4], 1e4))),
        observation=lambda n, action: pyro.sample("y", dist.Normal(n, 0.1)),
    )
    with pytest.warns(ParticleCollapseWarning, match="distinct particles"):
        bb.initial_belief(model, particles=100, seed=0).update("go", [1e4] * 4)


def test_a_seed_fixes_every_update():
    first, second, other = (
        bb.initial_belief(bb.models.LightDark(), particles=300, seed=seed) for seed in (1, 1, 2)
    )
    means = [b.update("left", 0.3).mean()["position"] for b in (first, first, second, other)]
    assert means[0] == means[1] == means[2] != means[3]


@pytest.mark.parametrize(
    "site",
    [
        lambda x: dist.Beta(x, 2.0),
        lambda x: dist.Exponential(x),
        lambda x: dist.Gamma(x, 2.0),
        lambda x: dist.Uniform(-x, x**2),
        lambda x: dist.Poisson(x),
        lambda x: dist.Binomial(3 * x, 0.2),
        lambda x: dist.Bernoulli(logits=torch.stack([x - 2, -x / 3])),
        lambda x: dist.MultivariateNormal(x.expand(2), torch.tensor([[1.0, 1.0], [1.0, 4.0]])),
        lambda x: dist.StudentT(9.0, x, 1.0),
        lambda x: dist.LogNormal(x, 0.3),
        lambda x: dist.Geometric(1 / (1 + x)),
        lambda x: dist.NegativeBinomial(x, 0.5),
        lambda x: dist.Dirichlet(torch.stack([x, x**2])),
        lambda x: dist.MultivariateNormal(torch.stack([x, -x]), x * torch.eye(2)),
        lambda x: dist.MultivariateNormal(x.expand(3, 2), torch.eye(2)),
    ],
)
def test_each_state_gets_its_own_draw(site):
    model = pomdp(lambda: 1.0, observation=lambda state, action: pyro.sample("y", site(state)))
    states = np.tile([[1.0], [3.0]], (1000, 1))
    seen = simulator(model).step(states, 0, np.random.default_rng(0)).observations
    for first, state in enumerate([1.0, 3.0]):
        law = site(torch.tensor(state))
        mean, sd = law.mean.flatten().numpy(), law.stddev.flatten().numpy()
        assert (np.abs(seen[first::2].mean(axis=0) - mean) < 4 * sd / 1000**0.5).all()
        np.testing.assert_allclose(seen[first::2].std(axis=0), sd, rtol=0.15)


@pytest.mark.parametrize("make", [from_arrays, as_table])
def test_simulated_steps_have_the_joint_law(make):
    _, moves, sensors, rewards = arrays = random_arrays(5)
    model = simulator(make(*arrays))
    states = np.full((20_000, 1), 2.0) if make is from_arrays else np.full(20_000, 2)
    step = model.step(states, 1, np.random.default_rng(0))
    counts = np.bincount((3 * step.states + step.observations).astype(int).ravel(), minlength=12)
    np.testing.assert_allclose(
        counts / 20_000, (moves[1, 2, :, None] * sensors[1]).flat, atol=0.012
    )
    np.testing.assert_allclose(step.rewards, rewards[1, 2])
