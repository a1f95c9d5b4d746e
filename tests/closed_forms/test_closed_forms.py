from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

from bayesbandit.inference import Rows, make_posterior
from bayesbandit.inference.engines import CLOSED_FORMS
from bayesbandit.models import BetaBernoulli, GammaPoisson, Linear, Normal
from tests.closed_forms.cases import (
    ARM_FEATURES,
    ARMS,
    CONTEXT,
    MODELS,
    assert_same,
    context_of,
    fitted,
    prior_of,
    rows_for,
    scaled,
    unweighted,
)

every_model = pytest.mark.parametrize("name", MODELS)


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (BetaBernoulli(1, 1), stats.beta(1, 1)),
        (BetaBernoulli(0.1, 3), stats.beta(0.1, 3)),
        (BetaBernoulli(40, 9000), stats.beta(40, 9000)),
        (GammaPoisson(0.4, 2), stats.gamma(0.4, scale=0.5)),
        (GammaPoisson(1, 1), stats.gamma(1)),
        (Normal(3, 2, 1), stats.norm(3, 2)),
        (Normal(3, 2, noise_guess=5), stats.t(3, 3, 2 / 3**0.5)),
    ],
)
def test_draws_follow_the_law_into_its_tails(model, law):
    draws = make_posterior(model, 2).draw_values(500_000, None, np.random.default_rng(0))
    tails = np.array([2e-5, 1e-4, 1e-3, 0.01])
    levels = np.concatenate([[0], tails, np.linspace(0.02, 0.98, 49), 1 - tails[::-1], [1]])
    found = np.bincount(np.searchsorted(law.ppf(levels[1:-1]), draws.ravel()))
    assert stats.chisquare(found, np.diff(levels) * draws.size).pvalue > 1e-3
    ranks = law.cdf(draws[:50_000])
    neighbours = np.corrcoef([ranks[1:, 0], ranks[1:, 1], ranks[:-1, 0], ranks[:-1, 1]])
    assert np.abs(neighbours - np.eye(4)).max() < 0.02


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "known noise", "unknown noise"])
def test_against_quadrature(name):
    rows = rows_for(name)
    rows = replace(rows, arm=np.zeros_like(rows.arm))
    model, reward = scaled(MODELS[name], rows), rows.columns["reward"][:, None, None]
    ends = {"bernoulli": (1e-6, 1 - 1e-6), "poisson": (1e-6, 12)}.get(name, (46, 56))
    grid, width = np.linspace(*ends, 1500, retstep=True)
    if name == "bernoulli":
        prior = stats.beta.logpdf(grid, 0.5, 2.0)
        each = stats.binom.logpmf(reward, rows.columns["trials"][:, None, None], grid)
    elif name == "poisson":
        prior = stats.gamma.logpdf(grid, model.shape, scale=1 / model.rate)
        each = stats.poisson.logpmf(reward, grid)
    elif name == "known noise":
        prior = stats.norm.logpdf(grid, model.mean, model.sd)
        each = stats.norm.logpdf(reward, grid, 2.0)
    else:
        variance, step = np.linspace([0.5], [25], 80, retstep=True)
        prior = stats.invgamma.logpdf(variance, 1.5, scale=0.5 * model.noise_guess**2) + np.log(
            step
        )
        prior = prior + stats.norm.logpdf(grid, model.mean, 2 * variance**0.5)
        each = stats.norm.logpdf(reward, grid, variance**0.5)
    density = logsumexp(prior + np.tensordot(rows.weight, each, 1), axis=0)
    posterior = fitted(name, rows, model)
    assert posterior.log_evidence() == pytest.approx(logsumexp(density) + np.log(width), abs=1e-4)
    assert posterior.mean_values(None)[0] == pytest.approx(softmax(density) @ grid, rel=1e-5)
    upper = np.interp(0.95, softmax(density).cumsum(), grid + width / 2)
    assert posterior.value_quantiles(0.95, None)[0] == pytest.approx(upper, rel=1e-4)


@pytest.mark.parametrize("name", ["linear", "shared linear"])
def test_linear_against_its_marginal_t_distribution(name):
    rows = unweighted(rows_for(name))
    rows = rows if name == "shared linear" else replace(rows, arm=np.zeros_like(rows.arm))
    reward, features = rows.columns["reward"], np.vstack([rows.columns["features"], CONTEXT])
    seen = features[:-1]
    design = (features - [0, seen[:, 1].min()]) / [np.abs(seen[:, 0]).max(), np.ptp(seen[:, 1])]
    if name == "shared linear":
        of_arm = (ARM_FEATURES[[*rows.arm, 0]] - 1) / 3
        design = np.hstack([design, of_arm, of_arm * design])
    evidences, means = [], []
    for spread in Linear().spreads:
        covariance = 4 * (1 + spread**2) + spread**2 * design @ design.T + np.eye(len(design))
        shape = covariance[:-1, :-1] * reward.var() / (1 + spread**2) / 3
        root = np.linalg.cholesky(shape)  # SciPy would take the shape of a large spread as singular
        white = stats.multivariate_t(np.zeros(len(reward)), df=3)
        whitened = np.linalg.solve(root, reward - reward.mean())
        evidences.append(white.logpdf(whitened) - np.log(root.diagonal()).sum())
        means.append(
            covariance[-1, :-1] @ np.linalg.solve(covariance[:-1, :-1], reward - reward.mean())
        )
    posterior = fitted(name, rows)
    assert posterior.log_evidence() == pytest.approx(
        logsumexp(evidences, b=1 / len(evidences)), abs=1e-6
    )
    expected = reward.mean() + softmax(evidences) @ means
    assert posterior.mean_values(CONTEXT)[0] == pytest.approx(expected, rel=1e-8)


def test_linear_finds_precise_weights_in_any_units():
    rng = np.random.default_rng(1)
    units = np.logspace(-4, 5, 10)
    features, slopes = rng.normal(3, 1, (400, 10)) * units, rng.normal(size=10) / units
    posterior = make_posterior(Linear(), 1)
    posterior.update(
        Rows.of(0, reward=rng.normal(1e6 + features @ slopes, 0.05), features=features)
    )
    draws = posterior.sample(4000, None, rng)
    assert draws["noise_variance"].mean() ** 0.5 == pytest.approx(0.05, rel=0.12)
    assert (np.abs(draws["slopes"][:, 0].mean(0) - slopes) * units < 0.01).all()


@pytest.mark.parametrize("noise", [1.0, 1e-3, 1e-4, 1e-5])
def test_linear_agrees_with_least_squares_however_precise_and_collinear(noise):
    rng = np.random.default_rng(0)
    one_hots = np.eye(4)[rng.integers(4, size=(20_000, 8))].reshape(-1, 32)
    reward = rng.normal(one_hots @ rng.normal(size=32), noise)
    posterior = make_posterior(Linear(), 1)
    posterior.update(Rows.of(0, rng.uniform(0.99, 1.01, 20_000), reward=reward, features=one_hots))
    hat = one_hots[0] @ np.linalg.pinv(one_hots, 1e-8)
    sd = noise * hat[0] ** 0.5
    assert posterior.mean_values(one_hots[0])[0] == pytest.approx(hat @ reward, abs=0.05 * sd)
    assert posterior.marginals(one_hots[0]).sds()[0] == pytest.approx(sd, rel=0.05)


def test_vast_weights_are_not_taken_for_rounding():
    posterior = make_posterior(Linear(), 1)
    posterior.update(Rows.of(0, 1e40, reward=[1, 3, 8], features=[[0], [1], [2]]))
    assert posterior.mean_values(np.array([2.0]))[0] == pytest.approx(7.5)


def test_a_growing_range_gives_what_a_refit_does():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(90, 6)) * np.linspace(1, 3, 90)[:, None] + [0, 0, 0, 0, 0, 50]
    rows = Rows.of(np.arange(90) % 3, reward=rng.normal(features[:, 0]), features=features)
    streamed = prior_of("linear")
    for arm, reward, context in zip(rows.arm, rows.columns["reward"], features, strict=True):
        streamed.update_one(arm, {"reward": reward, "features": context})
    assert_same(streamed, fitted("linear", rows), features[0])


@every_model
def test_draws_means_and_quantiles_agree(name):
    posterior, context, rng = (
        fitted(name, rows_for(name)),
        context_of(name),
        np.random.default_rng(0),
    )
    each = None if context is None else np.tile(context, (20_000, 1))
    for draws in (
        posterior.draw_values(20_000, context, rng),
        posterior.draw_values(20_000, each, rng),
        posterior.sample(20_000, context, rng)["value"],
    ):
        assert (np.abs(draws.mean(0) - posterior.mean_values(context)) < 0.03 * draws.std(0)).all()
        np.testing.assert_allclose(draws.std(0), posterior.marginals(context).sds(), rtol=0.03)
        below = (draws < posterior.value_quantiles(0.9, context)).mean(0)
        np.testing.assert_allclose(below, 0.9, atol=0.009)


@every_model
@given(seed=st.integers(0, 1000), count=st.integers(2, 25))
def test_order_and_batching_do_not_matter(name, seed, count):
    rows, streamed = rows_for(name, count, seed), prior_of(name)
    for row in np.random.default_rng(seed).permutation(count):
        columns = {key: column[row] for key, column in rows.columns.items()}
        streamed.update_one(int(rows.arm[row]), columns, rows.weight[row])
    # While an arm's rows can be fitted without noise, rounding shows in the largest spreads.
    tolerance = 1e-2 if "linear" in name and count < 18 else 1e-7
    assert_same(streamed, fitted(name, rows), context_of(name), tolerance)


@every_model
def test_open_units_are_those_of_scaled_to(name):
    rows = replace(rows_for(name), arm=np.array([0] * 27 + [1, 1, 2]))
    rows.columns["reward"][-1] *= 3 if "noise" in name or "linear" in name else 1
    rows = unweighted(rows) if name == "poisson" else rows
    model = scaled(MODELS[name], rows)
    assert scaled(model, rows[:5]) is model
    assert_same(fitted(name, rows), fitted(name, rows, model), context_of(name))


@every_model
def test_a_weight_is_a_count_and_decay_is_a_weight(name):
    rows, context = unweighted(rows_for(name)), context_of(name)
    posterior = fitted(name, rows[np.tile(np.arange(len(rows)), 4)])
    posterior.decay(0.5)
    assert_same(posterior, fitted(name, replace(rows, weight=2 * rows.weight)), context)


@every_model
def test_state_carries_over_and_other_models_refuse_it(name):
    posterior, other = fitted(name, rows_for(name)), prior_of(name)
    other.restore(posterior.state())
    assert_same(posterior, other, context_of(name))
    with pytest.raises(ValueError, match="different model"):
        make_posterior(BetaBernoulli(), ARMS).restore(posterior.state())


@pytest.mark.parametrize("model", [GammaPoisson(), Normal()])
def test_runs_of_a_study_do_not_share_units(model):
    study, alone = CLOSED_FORMS[type(model)](model, 4, runs=2), make_posterior(model, 2)
    study.update(Rows.of([0, 1, 2, 3], reward=[1, 5, 700, 900]))
    alone.update(Rows.of([0, 1], reward=[1, 5]))
    np.testing.assert_allclose(study.parameters()[:, :2], alone.parameters())


@pytest.mark.parametrize(
    "make",
    [
        lambda: BetaBernoulli(0, 1),
        lambda: GammaPoisson(rate=np.nan),
        lambda: Normal(sd=-1),
        lambda: BetaBernoulli(None, 1),
        lambda: BetaBernoulli(np.ones(3), 1),
        lambda: Normal(mean="0"),
        lambda: Linear(spreads=()),
    ],
)
def test_improper_priors_are_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()


@pytest.mark.parametrize(
    ("model", "apart"), [(Normal(), 1), (Normal(), 1e6), (Linear(), 1), (Linear(), 1e4)]
)
def test_the_distance_between_arms_is_not_noise(model, apart):
    rng, arm = np.random.default_rng(0), np.arange(600) % 3
    columns = {"reward": rng.normal(apart * np.array([0, 10, 100])[arm], 1.0)}
    context = np.zeros(2) if isinstance(model, Linear) else None
    if context is not None:
        columns["features"] = rng.normal(size=(600, 2))
    posterior = make_posterior(model, 3)
    posterior.update(Rows.of(arm, **columns))
    sds = posterior.draw_values(20_000, context, rng).std(axis=0)
    expected = columns["reward"].reshape(-1, 3).std(axis=0) / 200**0.5
    np.testing.assert_allclose(sds, expected, rtol=0.1)


def test_one_bad_reward_does_not_bury_a_risky_arm_behind_a_safe_one():
    posterior = make_posterior(Normal(), 2)
    posterior.update(Rows.of([0] * 1000 + [1], reward=[0.0] * 1000 + [-5.0]))
    draws = posterior.draw_values(20_000, None, np.random.default_rng(0))
    assert (draws[:, 1] > draws[:, 0]).mean() > 0.005


def test_a_quiet_arm_does_not_narrow_the_prior_of_the_others():
    rng = np.random.default_rng(0)
    reward, features = np.append(rng.normal(0, 0.01, 500), -1.0), rng.uniform(-1, 1, (501, 1))
    posterior = make_posterior(Linear(), 3)
    posterior.update(Rows.of([0] * 500 + [1], reward=reward, features=features))
    # The unit is about 0.7, where the sd of all rewards is 0.05.
    assert 1.0 < posterior.value_quantiles(0.9, np.zeros(1))[2] < 2.0
