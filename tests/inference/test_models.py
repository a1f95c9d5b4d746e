"""The built-in models without a closed form, and their distributions."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import bayesbandit as bb
from bayesbandit.models import Censored, Hurdle
from tests.inference.oracles import assert_close, draws, fit, quadrature

M = bb.models


def test_hurdle_is_a_distribution():
    hurdle = Hurdle(torch.tensor(0.2), dist.LogNormal(1.0, 0.5))
    expected = np.log([0.8, 0.2 * stats.lognorm.pdf(3.0, 0.5, scale=np.e)])
    np.testing.assert_allclose(hurdle.log_prob(torch.tensor([0.0, 3.0])), expected, rtol=1e-5)
    torch.manual_seed(0)
    sample = hurdle.sample((100_000,)).numpy()
    assert sample.mean() == pytest.approx(float(hurdle.mean), rel=0.03)
    assert sample.var() == pytest.approx(float(hurdle.variance), rel=0.05)


@pytest.mark.parametrize(
    ("base", "reference"),
    [
        (dist.Exponential(2.0), stats.expon(scale=0.5)),
        (dist.Weibull(0.5, 2.0), stats.weibull_min(2, scale=0.5)),
        (dist.LogNormal(0.0, 0.2), stats.lognorm(0.2)),
        (dist.Gamma(3.0, 0.5), stats.gamma(3, scale=2)),
    ],
)
def test_censored_rows_count_by_their_survival_far_in_the_tail(base, reference):
    found = Censored(base, torch.tensor([0.0, 1.0])).log_prob(torch.tensor([1.0, 12.0]))
    np.testing.assert_allclose(found, [reference.logpdf(1), reference.logsf(12)], rtol=1e-4)


def test_revenue_against_quadrature():
    rng = np.random.default_rng(0)
    purchases = rng.lognormal(3, 0.8, 12)

    def log_density(log_median, log_sd):
        rows = sum(stats.norm.logpdf(np.log(p), log_median, log_sd) for p in purchases)
        return stats.norm.logpdf(log_median, np.log(50), 1.5) + rows

    axes = {"log_median": np.linspace(1, 5, 101), "log_sd": np.linspace(0.1, 2, 101)}
    expected = {
        **quadrature(log_density, **axes)[0],
        "conversion": (13 / 402, stats.beta.std(13, 389)),
    }
    found = draws(fit(M.Revenue(50.0), "bulk", reward=np.append(purchases, np.zeros(388))))
    assert_close(found, expected)
    mean = found["conversion"] * np.exp(found["log_median"] + found["log_sd"] ** 2 / 2)
    np.testing.assert_allclose(found["value"], mean)


def test_waiting_time_against_quadrature():
    times = 30 * np.random.default_rng(0).weibull(1.5, 80)

    def log_density(log_mean, shape):
        weibull = stats.weibull_min(shape, scale=np.exp(log_mean) / special.gamma(1 + 1 / shape))
        rows = (
            sum(weibull.logpdf(t) for t in times[times < 25])
            + weibull.logsf(25) * (times >= 25).sum()
        )
        return (
            stats.norm.logpdf(log_mean, np.log(10), 1.5) + stats.lognorm.logpdf(shape, 0.75) + rows
        )

    axes = {"log_mean": np.linspace(2.5, 5.5, 81), "shape": np.linspace(0.4, 3, 81)}
    posterior = fit(M.WaitingTime(10.0), "bulk", reward=np.minimum(times, 25), censored=times >= 25)
    assert_close(draws(posterior), quadrature(log_density, **axes)[0])


def test_negative_binomial_against_quadrature():
    counts = np.random.default_rng(0).negative_binomial(1.5, 0.1, 60)

    def log_density(log_mean, concentration):
        chance = concentration / (concentration + np.exp(log_mean))
        prior = stats.norm.logpdf(log_mean, 0, 2) + stats.lognorm.logpdf(
            concentration, 2, scale=np.e
        )
        return prior + sum(stats.nbinom.logpmf(count, concentration, chance) for count in counts)

    axes = {"log_mean": np.linspace(1.8, 3.4, 61), "concentration": np.linspace(0.3, 5, 81)}
    posterior = fit(M.NegativeBinomial(1.0), "streamed", reward=counts)
    assert_close(draws(posterior), quadrature(log_density, **axes)[0])


def test_hierarchical_clicks_against_quadrature():
    trials = np.array([40.0, 300, 20, 150, 80, 5, 60, 200])
    successes = np.array([2.0, 40, 0, 9, 12, 1, 3, 11])
    axes = np.linspace(-5, 0, 51), np.linspace(0.02, 3, 75), np.linspace(-5, 5, 81), [0]
    base, spread, lift, _ = np.meshgrid(*axes, indexing="ij", sparse=True)
    rate = special.expit(base + spread * lift)
    # Given base and spread the arms are independent, so each lift is integrated on its own.
    each = stats.norm.pdf(lift) * stats.binom.pmf(successes, trials, rate)
    marginal = each.sum(2, keepdims=True)
    shared = stats.norm.pdf(base, 0, 3) * stats.norm.pdf(spread) * marginal.prod(3, keepdims=True)
    weights = shared / shared.sum() * each / marginal
    mean, square = ((weights * rate**power).sum((0, 1, 2)) for power in (1, 2))
    columns = {"arm": range(8), "reward": successes, "trials": trials}
    posterior = fit(M.HierarchicalClicks(), "streamed", n_arms=8, **columns)
    assert_close(draws(posterior), {"value": (mean, np.sqrt(square - mean**2))})


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (M.Revenue(), lambda rng, arm: (rng.random() < 0.2) * rng.lognormal(3 + 0.2 * arm)),
        (M.StudentT(), lambda rng, arm: 20 + 0.3 * arm + rng.standard_t(3)),
        (M.StudentT(), lambda rng, arm: (rng.random() < 0.2) * rng.lognormal(3 + 0.2 * arm)),
        (M.WaitingTime(), lambda rng, arm: rng.exponential(1 + 0.2 * arm)),
    ],
)
def test_cents_and_dollars_give_the_same_choices(model, draw):
    def play(unit):
        bandit, rng, arms = bb.Bandit(3, model, seed=0), np.random.default_rng(0), []
        for _ in range(400):
            arms.append(bandit.choose().arm)
            bandit.update(arms[-1], unit * draw(rng, arms[-1]))
        return arms

    assert play(1.0) == play(100.0)


@pytest.mark.parametrize("usual", [0.0, 5.0])
def test_student_t_tells_arms_apart_although_most_rewards_are_equal(usual):
    rng, arms = np.random.default_rng(0), np.repeat([0, 1], 1000)
    others = rng.lognormal(3, 0.5, 2000) if usual == 0 else rng.integers(6, 9, 2000)
    bandit = bb.Bandit(2, M.StudentT(), seed=0)
    bandit.observe(arms, np.where(rng.random(2000) < 0.05 + 0.15 * arms, others, usual))
    assert bandit.summary()["p_best"][1] > 0.95


def test_a_reward_too_large_to_set_a_unit_is_refused():
    with pytest.raises(ValueError, match=r"1e\+300 in row 1 is refused"):
        bb.Bandit(2, M.StudentT()).observe([0, 1], [1.0, 1e300])
    for model in M.Linear(), M.Normal():
        with pytest.raises(ValueError, match=r"1e\+300 sets no unit"):
            model.scaled_to([1.0, 1e300])


def test_open_units_do_not_depend_on_which_row_came_first():
    rewards = np.sort(np.random.default_rng(0).lognormal(3, 1.5, 40))
    rewards[0] = 1e-6
    bulk = draws(fit(M.Revenue(), "bulk", reward=rewards))
    expected = {name: (bulk[name].mean(), bulk[name].std()) for name in ("log_median", "log_sd")}
    assert_close(draws(fit(M.Revenue(), "streamed", reward=rewards)), expected)
