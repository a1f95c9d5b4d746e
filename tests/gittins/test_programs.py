import functools
import itertools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import bayesbandit as bb
from bayesbandit.gittins import MarkovArm
from bayesbandit.gittins.particles import programs as indices
from tests.gittins import oracles, programs
from tests.gittins.cases import CASES, HEAVY_TAILS, normal


@pytest.mark.parametrize(("program", "rewards", "truth"), CASES, ids=[c[0].__name__ for c in CASES])
def test_programs_come_within_a_twentieth_of_an_sd(program, rewards, truth):
    expected, sd = truth(rewards, 0.9)
    found = bb.gittins_index(program, rewards, discount=0.9)
    assert abs(found.value - expected) < found.error < 0.05 * sd


def test_a_gaussian_summary_would_miss_useless_or_excellent():
    found = bb.gittins_index(programs.useless_or_excellent, discount=0.99)
    sd, noise = 0.85 * 0.3, np.sqrt(0.9 * 0.0475 + 0.1 * 0.09)
    summary = bb.gittins_index(bb.models.Normal(0.135, sd, noise), discount=0.99)
    assert abs(found.value - CASES[4][2]([], 0.99)[0]) < found.error
    assert found.value - summary.value > 0.8 * sd


@pytest.mark.parametrize(
    ("program", "rewards", "truth", "discount"),
    [(*HEAVY_TAILS[0], 0.99), (*HEAVY_TAILS[1], 0.999), (programs.normal, [1] * 99, normal, 0.99)],
)
def test_heavy_tails_and_slow_learning_over_long_horizons(program, rewards, truth, discount):
    expected, sd = truth(rewards, discount)
    found = bb.gittins_index(program, rewards, discount=discount)
    assert abs(found.value - expected) < found.error < 0.06 * sd


def test_a_chance_too_small_for_the_first_particles_is_not_missed():
    found = bb.gittins_index(programs.long_shot, discount=0.99)
    expected = oracles.quadrature_index(np.array([0.05, 0.9]), np.array([0.9998, 2e-4]), 0.99)
    assert abs(found.value - expected) < found.error < 0.5 * (expected - 0.05)


def test_without_a_future_the_index_is_the_mean():
    found = bb.gittins_index(programs.normal, [1.0], discount=0)
    assert found.value == pytest.approx(0.5, abs=found.error)


def walk(reach=30):
    """The arm of `good_or_bad` as a chain over successes minus failures."""
    good = 1 / (1 + (3 / 7) ** np.arange(-reach, reach + 1.0))
    rate, states = 0.3 + 0.4 * good, np.arange(2 * reach + 1)
    transitions = np.zeros((len(states),) * 2)
    transitions[states, np.minimum(states + 1, states[-1])] += rate
    transitions[states, np.maximum(states - 1, 0)] += 1 - rate
    return MarkovArm(transitions, rate)


def test_a_bandit_solved_as_a_pomdp_has_the_value_of_the_gittins_policy():
    rates = np.array(list(itertools.product([0.3, 0.7], repeat=2))).T  # [arm, hidden state]
    pomdp = bb.TabularPOMDP(
        transitions=np.array([np.eye(4)] * 2),
        emissions=np.stack([1 - rates, rates], axis=-1),
        rewards=rates,
        initial=np.full(4, 0.25),
        discount=0.8,
    )
    solution, arm = bb.solve(pomdp, precision=1e-4, time_limit=60), walk()
    assert solution.upper - solution.lower <= 1e-4

    @functools.cache
    def program_score(lead):
        bandit = bb.Bandit(1, programs.good_or_bad, seed=0)
        bandit.observe([0] * abs(lead), [lead > 0] * abs(lead))
        return indices.program_scores(bandit.posterior, np.zeros(1), 0.8, {}, {})[0]

    from_particles = np.array([program_score(lead) for lead in np.arange(-30, 31).clip(-4, 4)])
    for scores, slack in (arm.indices(0.8), 1e-9), (from_particles + 1e-9 * arm.rewards, 1e-4):
        value, first = np.zeros((61, 61)), scores[:, None] >= scores
        for _ in range(120):
            pulled = arm.rewards[:, None] + 0.8 * arm.transitions @ value
            value = np.where(first, pulled, arm.rewards + 0.8 * value @ arm.transitions.T)
        assert solution.lower - slack <= value[30, 30] <= solution.upper + slack


def test_the_policy_searches_again_only_for_an_arm_that_changed(monkeypatch):
    searches, search = [], indices.quick_index
    monkeypatch.setattr(indices, "quick_index", lambda *a: searches.append(1) or search(*a))
    bandit, rng = bb.Bandit(3, programs.normal, bb.Gittins(0.9), seed=0), np.random.default_rng(0)
    bandit.update(bandit.choose(), 2.0)
    bandit.choose(), bandit.choose()
    assert len(searches) == 4
    cache, rewards = {}, {0: [], 1: [], 2: []}
    bandit = bb.Bandit(3, programs.normal, seed=0)
    for arm in rng.choice(3, 150, p=[0.85, 0.12, 0.03]):
        rewards[arm].append(rng.normal(arm))
        bandit.update(arm, rewards[arm][-1])
        tries = np.array([len(own) for own in rewards.values()])
        score = indices.program_scores(bandit.posterior, tries, 0.9, {}, cache)[arm]
        exact = bb.gittins_index(bb.models.Normal(0, 1, 1), rewards[arm], discount=0.9)
        assert score == pytest.approx(exact.value, abs=0.2 / np.sqrt(1 + tries[arm]))
    assert len(searches) < 110


def test_a_saved_bandit_continues_exactly(tmp_path):
    def play(bandit, steps):
        for reward in np.random.default_rng(0).standard_t(3, steps):
            bandit.update(decision := bandit.choose(), reward)
            yield decision.arm

    bandit = bb.Bandit(3, programs.heavy_tailed, bb.Gittins(0.9), seed=0)
    list(play(bandit, 20))
    bandit.save(tmp_path / "bandit")
    loaded = bb.Bandit.load(tmp_path / "bandit", programs.heavy_tailed)
    loaded.probabilities()
    assert list(play(loaded, 40)) == list(play(bandit, 40))


def joint(arm, n_arms, reward):
    base = pyro.sample("base", dist.Normal(0.0, 1.0))
    with pyro.plate("arms", n_arms):
        loc = pyro.sample("loc", dist.Normal(base, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc[arm], 1.0), obs=reward)


def exposed(reward, exposure):
    rate = pyro.deterministic("value", pyro.sample("rate", dist.Gamma(1.0, 1.0)))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Poisson(rate * exposure), obs=reward)


def by_factor(prior, log_likelihood):
    def program(reward):
        value = pyro.deterministic("value", pyro.sample("x", prior))
        with pyro.plate("rows", len(reward)):
            pyro.factor("fit", log_likelihood(value, reward))

    return program


no_factorial = by_factor(dist.Gamma(2.0, 1.0), lambda rate, y: y * torch.log(rate) - rate)


@pytest.mark.parametrize(
    ("program", "closed_form"),
    [
        (
            by_factor(dist.Beta(1.0, 1.0), lambda p, y: y * p.log() + (1 - y) * (1 - p).log()),
            bb.models.BetaBernoulli(),
        ),
        (
            by_factor(dist.Normal(1000.0, 1.0), lambda loc, y: -((y - loc) ** 2) / 2),
            bb.models.Normal(1000, 1, 1),
        ),
    ],
)
def test_a_factor_that_is_a_distribution_has_its_index(program, closed_form):
    found = bb.gittins_index(program, discount=0.8, tolerance=0.06)
    assert abs(found.value - bb.gittins_index(closed_form, discount=0.8).value) < found.error < 0.06


def test_future_columns_decide_how_much_a_pull_teaches():
    found = bb.gittins_index(exposed, [3], exposure=2, future={"exposure": 5}, discount=0.8)
    # The count of five units of exposure is Poisson with a Gamma(4, 3 / 5) rate.
    expected = bb.gittins_index(bb.models.GammaPoisson(4, 3 / 5), discount=0.8).value / 5
    assert abs(found.value - expected) < found.error < 0.04
    with pytest.raises(ValueError, match="no such column"):
        bb.gittins_index(exposed, future={"exposure": 1, "exposur": 2}, discount=0.8)
    with pytest.raises(ValueError, match="one trial"):
        bb.gittins_index(bb.models.BetaBernoulli(), future={"trials": 9}, discount=0.8)


def test_the_policy_is_told_the_future_too(tmp_path):
    def choice(exposure):
        bandit = bb.Bandit(2, exposed, bb.Gittins(0.8, future={"exposure": exposure}), seed=0)
        bandit.update(0, 1200, exposure=1000)
        bandit.save(tmp_path / "bandit")
        return bb.Bandit.load(tmp_path / "bandit", exposed).choose().arm

    # The untried arm has the lower mean, and is worth a try only if a pull teaches enough.
    assert (choice(0.01), choice(5)) == (0, 1)


@pytest.mark.parametrize(
    ("program", "message"),
    [(joint, "needs independent arms"), (exposed, "'exposure'"), (no_factorial, "simulated")],
)
def test_models_without_an_index_are_refused_with_the_reason(program, message):
    with pytest.raises(ValueError, match=message):
        bb.gittins_index(program, discount=0.9)
    with pytest.raises(ValueError, match=message):
        bb.Bandit(2, program, bb.Gittins()).choose()
