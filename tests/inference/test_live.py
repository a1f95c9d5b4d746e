"""Particles in use: renewal, forgetting, new arms, saving and background refreshes."""

import io
from concurrent.futures import Future
from itertools import islice

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.smc.surrogate import cheapened
from tests.inference.oracles import assert_close, draws, fit, weighted_moments
from tests.inference.programs import clicks, heavy_tailed, known_noise, regression


def exact_normal(rewards, weights=1.0):
    weights = np.broadcast_to(weights, np.shape(rewards))
    precision = weights.sum() + 0.01
    return weights @ rewards / precision, precision**-0.5


def assert_particles_match(posterior, arm, expected):
    particles = posterior.particles(arm)
    mean, sd = weighted_moments(particles.values, particles.weights)
    assert mean == pytest.approx(expected[0], abs=0.2 * expected[1])
    assert sd == pytest.approx(expected[1], rel=0.12)


def test_an_idle_arm_gets_as_many_lucky_draws_as_under_exact_sampling():
    """Each of 100 arms has 4,000 chances to pass 3.5 sd, which 61% should take."""
    posterior, rng = ProgramPosterior(known_noise, 100), np.random.default_rng(0)
    posterior.update(Rows.of(np.arange(100), weight=20.0, reward=np.zeros(100)))
    bar = 3.5 * exact_normal([0.0], 20.0)[1]
    lucky = sum(posterior.draw_values(1, None, rng)[0] > bar for _ in range(4000))
    expected = 4000 * stats.norm.sf(3.5)
    assert np.mean(lucky > 0) == pytest.approx(1 - np.exp(-expected), abs=0.15)
    assert lucky.mean() == pytest.approx(expected, abs=0.3)


def test_draws_are_independent_across_arms_and_across_a_batch():
    values = ProgramPosterior(known_noise, 3).draw_values(20_000, None, np.random.default_rng(0))
    series = np.column_stack([values[1:], values[:-1, 0]])
    assert np.abs(np.corrcoef(series.T) - np.eye(4)).max() < 0.03
    assert stats.kstest(values[:, 0], stats.norm(0, 10).cdf).statistic < 0.02


@settings(max_examples=8)
@given(st.lists(st.tuples(st.floats(-30, 30), st.floats(0, 5), st.floats(0.2, 1)), min_size=1))
def test_any_mix_of_weights_and_forgetting_gives_the_exact_posterior(steps):
    posterior, weights = ProgramPosterior(known_noise, 1), np.empty(0)
    for reward, weight, factor in steps:
        posterior.update_one(0, {"reward": reward}, weight)
        posterior.decay(factor)
        weights = np.append(weights, weight) * factor
    assert_close(draws(posterior), {"loc": exact_normal([step[0] for step in steps], weights)})


@pytest.mark.parametrize("steps", [1, 500])
def test_after_ten_idle_half_lives_the_particles_have_widened(steps):
    rewards = np.random.default_rng(0).normal(2, 1, 2000)
    posterior = fit(known_noise, "bulk", reward=rewards)
    for _ in range(steps):
        posterior.decay(2 ** (-10 / steps))
    assert_particles_match(posterior, 0, exact_normal(rewards, 2.0**-10))


def test_forgotten_rows_are_dropped():
    posterior, rng = ProgramPosterior(known_noise, 1), np.random.default_rng(0)
    for reward in rng.normal(size=1500):
        posterior.update_one(0, {"reward": reward})
        posterior.decay(2**-0.1)
    assert len(posterior.state()["streams.rows"]) <= 210


def correlated_arms(arm, n_arms, reward):
    covariance = 0.5 * (torch.eye(n_arms) + 1)
    loc = pyro.sample("loc", dist.MultivariateNormal(torch.zeros(n_arms), covariance))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc[arm], 1.0), obs=reward)


def pooled_arms(arm, n_arms, reward):
    base = pyro.sample("base", dist.Normal(0.0, 0.5**0.5))
    with pyro.plate("arms", n_arms):
        loc = pyro.sample("loc", dist.Normal(base, 0.5**0.5))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc[arm], 1.0), obs=reward)


@pytest.mark.parametrize("model", [correlated_arms, pooled_arms])
def test_a_new_arm_starts_from_what_the_others_taught(model):
    posterior = fit(model, "bulk", n_arms=3, arm=[0, 1, 2], reward=[2.0, 3.0, 2.5])
    posterior.add_arm()
    covariance = np.linalg.inv(np.linalg.inv(0.5 * (np.eye(4) + 1)) + np.diag([1.0, 1, 1, 0]))
    mean, sd = covariance @ [2.0, 3.0, 2.5, 0], np.sqrt(np.diag(covariance))
    assert_particles_match(posterior, 3, (mean[3], sd[3]))
    assert_close(draws(posterior), {"value": (mean, sd)})


def play(bandit, steps, contextual):
    rng, arms = np.random.default_rng(0), []
    for _ in range(steps):
        decision = bandit.choose(rng.normal(size=2) if contextual else None)
        bandit.update(decision, float(rng.random() < 0.3 + 0.1 * decision.arm))
        arms.append(decision.arm)
    return arms


@pytest.mark.parametrize("model", [heavy_tailed, clicks, regression, bb.models.StudentT()])
def test_a_loaded_bandit_continues_exactly_and_reads_leave_no_trace(model):
    bandit, contextual = bb.Bandit(3, model, seed=0, half_life=300), model is regression
    play(bandit, 60, contextual)
    bandit.save(file := io.BytesIO())
    loaded = bb.Bandit.load(io.BytesIO(file.getvalue()), model=model)
    loaded.summary([1.0, 0.0] if contextual else None)
    assert play(loaded, 150, contextual) == play(bandit, 150, contextual)
    np.testing.assert_equal(loaded.posterior.state(), bandit.posterior.state())


def test_a_read_does_not_depend_on_earlier_reads_and_sees_every_change():
    watched, twin = (bb.Bandit(3, heavy_tailed, seed=0, half_life=1000) for _ in range(2))
    for reward in (0.3, 2.0, 1.1):
        before = watched.draws(100)
        for bandit in (watched, twin):
            bandit.update(1, reward)
        assert not np.array_equal(before["loc"][:, 1], watched.draws(100)["loc"][:, 1])
    np.testing.assert_equal(watched.draws(100), twin.draws(100))


@pytest.mark.parametrize(("noise", "is_smooth"), [(dist.Gumbel, True), (dist.Laplace, False)])
def test_a_polynomial_stands_in_for_many_rows_only_where_it_is_accurate(noise, is_smooth):
    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 3.0))
        scale = pyro.sample("scale", dist.LogNormal(0.0, 1.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", noise(loc, scale), obs=reward)

    rng = np.random.default_rng(0)
    posterior = fit(model, "bulk", reward=rng.gumbel(size=300))
    exact, (known, others) = posterior.density(0), islice(posterior.generations(0, rng), 2)
    stand_in = cheapened(exact, known, 300)
    assert (stand_in is not exact) == is_smooth
    found = stand_in(others.position, False).log_density
    np.testing.assert_allclose(found, others.log_density, atol=0.05)


def test_a_program_with_one_number_changed_is_a_different_model():
    def changed(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 10.1))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)

    state = ProgramPosterior(known_noise, 2).state()
    for model in (changed, heavy_tailed, bb.models.Revenue()):
        with pytest.raises(ValueError, match="different model"):
            ProgramPosterior(model, 2).restore(state)


class LateExecutor:
    """Runs its jobs only when told to."""

    def __init__(self):
        self.jobs, self.finished = [], 0

    def submit(self, function, *arguments):
        self.jobs.append((Future(), function, arguments))
        return self.jobs[-1][0]

    def finish(self):
        while self.jobs:
            future, function, arguments = self.jobs.pop()
            future.set_result(function(*arguments))
            self.finished += 1


def test_rows_that_arrive_during_a_background_refresh_count_once():
    rewards = np.random.default_rng(0).normal(1, 1, 400)
    posterior, executor = ProgramPosterior(known_noise, 1), LateExecutor()
    posterior.refresh_in(executor)
    for index, reward in enumerate(rewards):
        posterior.update_one(0, {"reward": reward})
        posterior.decay(0.995)
        if index % 25 == 0:
            executor.finish()
    assert executor.finished > 4
    weights = 0.995 ** np.arange(400, 0, -1)
    assert_particles_match(posterior, 0, exact_normal(rewards, weights))
    assert posterior.log_evidence() == pytest.approx(
        fit(known_noise, "bulk", reward=rewards, weight=weights).log_evidence(), abs=0.05
    )


def test_a_posterior_that_the_moves_cannot_cross_is_reported():
    def signless(features, reward):
        with pyro.plate("axes", 40):
            roots = pyro.sample("roots", dist.Normal(0.0, 1.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(features @ roots**2, 0.1), obs=reward)

    posterior = fit(signless, "bulk", features=np.eye(40), reward=np.ones(40))
    with pytest.warns(bb.AccuracyWarning, match="mixes slowly"):
        draws(posterior, 256)


def test_decisions_change_mode_as_soon_as_the_posterior_does():
    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 100.0))
        pyro.deterministic("value", loc)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Cauchy(loc, 1.0), obs=reward)

    rng = np.random.default_rng(0)
    early, late = rng.normal(0, 1, 1000), rng.normal(50, 1, 1030)
    posterior = fit(model, "streamed", reward=early)
    # The modes are equally wide, so their heights decide.
    gains = np.diff(stats.cauchy.logpdf(np.append(early, late)[:, None], [0, 50])).cumsum()[1000:]
    for reward, gain in zip(late, gains, strict=True):
        posterior.update_one(0, {"reward": reward})
        if abs(gain) > 30:
            assert posterior.mean_values(None)[0] == pytest.approx(50 * (gain > 0), abs=1)
    assert gains[-1] > 100
