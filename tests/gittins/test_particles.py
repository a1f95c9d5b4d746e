"""The particle methods on exact draws, apart from any inference."""

import numpy as np
import pytest
from scipy import stats

from bayesbandit import gittins_index
from bayesbandit.gittins.particles.finite_arm import FiniteArm, Guess, Particles
from bayesbandit.gittins.particles.outcome_counts import recursive_index
from bayesbandit.gittins.particles.search import careful_index, quick_index
from bayesbandit.gittins.particles.stopping import Rule, Schedule
from bayesbandit.models import BetaBernoulli, GammaPoisson, Normal
from tests.gittins import oracles


def particles_of(family, rng, values, *parameters, weights=None):
    log_chance = getattr(family, "logpmf", None) or family.logpdf
    return Particles(
        np.ones(len(values)) if weights is None else weights,
        values,
        lambda chosen, rewards: log_chance(rewards, *(p[chosen, None] for p in parameters)),
        lambda chosen: 1.0 * family.rvs(*(p[chosen] for p in parameters), random_state=rng),
    )


def ever(draw):
    """Batches that ignore the emphasis, which is only more noisy."""
    return lambda _: iter(draw, None)


def quick(particles, rng):
    return particles.mean + particles.sd * quick_index(particles, 0.9, rng)[0]


def unknown_noise(rng, count):
    noise = np.sqrt(11 / rng.chisquare(11, count))
    loc = noise * rng.normal(size=count) / np.sqrt(8.25)
    return particles_of(stats.norm, rng, loc, loc, noise)


def counts(rng, count):
    rate = rng.gamma(9, 1 / 3, count)
    return particles_of(stats.poisson, rng, rate, rate)


def weighted_rates(rng, count):
    rate = rng.random(count)
    return particles_of(stats.bernoulli, rng, rate, rate, weights=rate * (1 - rate) ** 4)


def narrow_support(rng, count):
    loc = rng.normal(size=count)
    return particles_of(stats.uniform, rng, loc, loc - 1e-3, np.full(count, 2e-3))


@pytest.mark.parametrize(
    ("draw", "model", "rewards"),
    [
        (unknown_noise, Normal(0, 2, noise_guess=1), np.sqrt(10 / 8) * np.array([1, -1] * 4)),
        (counts, GammaPoisson(9, 3), []),
        (weighted_rates, BetaBernoulli(2, 5), []),
        (narrow_support, Normal(0, 1, 1e-3), []),
    ],
)
def test_particles_give_the_closed_forms_index(draw, model, rewards):
    rng, truth = np.random.default_rng(0), gittins_index(model, rewards, discount=0.9).value
    sd = draw(rng, 10**5).sd
    careful = careful_index(ever(lambda: draw(rng, 4096)), 0.9, 0.06 * sd, rng)
    assert abs(careful.value - truth) < careful.error < 0.06 * sd
    misses = np.array([quick(draw(rng, 1000), rng) - truth for _ in range(30)]) / sd
    assert abs(misses.mean()) < 0.04
    assert misses.std() < 0.08


def test_the_quick_index_of_a_slow_learner_over_a_long_horizon():
    rng, expected = np.random.default_rng(0), gittins_index(Normal(0, 1, 17), discount=0.999).value
    for _ in range(10):
        loc = rng.normal(size=1000)
        particles = particles_of(stats.norm, rng, loc, loc, np.full(1000, 17.0))
        assert quick_index(particles, 0.999, rng)[0] == pytest.approx(expected, abs=0.35)


def test_outcome_counts_are_exact():
    rates, weights = np.array([0.1, 0.45, 0.9]), np.array([0.6, 0.3, 0.1])
    values = np.array([-0.5, 0.2, 2.4])
    expected = oracles.quadrature_index(rates, weights, 0.9, values)
    # Splitting an outcome by a coin tells nothing more.
    for split in [1.0], [0.3, 0.7]:
        chances = np.column_stack([np.outer(rates, split), 1 - rates])
        index, _ = recursive_index(FiniteArm(weights, values, chances), 0.9, 60)
        assert index == pytest.approx(expected, abs=1e-3)


def test_simulated_stopping_agrees_with_outcome_counts():
    rng, values = np.random.default_rng(0), np.linspace(-1.7, 1.7, 30)
    chances = np.exp(np.outer(values, [-0.5, 0.1, 0.3, 0.9]))
    arm = FiniteArm(np.full(30, 1 / 30), values, chances / chances.sum(axis=1, keepdims=True))
    exact, exact_time = recursive_index(arm, 0.85, 30)
    schedule = Schedule.of(0.85, 30, 1.05, 1e-3)
    rule = Rule(arm, Guess(exact + 0.1), schedule)
    promised = rule.fit(30_000, schedule.no_gains(), rng).rate
    earned, time = rule.score(arm, 30_000, rng)
    assert promised == pytest.approx(exact, abs=0.012)
    assert earned == pytest.approx(exact, abs=0.015)
    assert time == pytest.approx(exact_time, rel=0.1)


def test_an_arm_with_nothing_to_learn_has_its_mean_as_index():
    rng = np.random.default_rng(0)
    known = particles_of(stats.norm, rng, np.full(100, 0.1), np.full(100, 0.1))
    assert quick(known, rng) == pytest.approx(0.1)
    assert careful_index(ever(lambda: known), 0.9, None, rng).value == pytest.approx(0.1)
    mute = particles_of(stats.norm, rng, np.linspace(-1, 1, 1000), np.zeros(1000))
    assert quick(mute, rng) == pytest.approx(0, abs=0.005)


def test_a_few_particles_keep_the_upper_tail_of_many():
    rng = np.random.default_rng(0)
    weights, values = rng.random(30_000), rng.lognormal(size=30_000)
    many = particles_of(stats.norm, rng, values, values, weights=weights)
    guess = many.guess(5.0, 0.999)
    few = many.arm(guess, 1000, many.outcomes(guess, 2000, 20, rng), rng)
    assert len(few.values) <= 1000
    expected = np.average((values - 20).clip(0), weights=weights)
    excess = (many.mean + many.sd * few.values - 20).clip(0)
    assert few.weights @ excess == pytest.approx(expected, rel=0.03)
