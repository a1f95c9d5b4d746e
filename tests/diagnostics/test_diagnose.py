import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit import models
from bayesbandit.inference.diagnostics import nuts
from bayesbandit.inference.diagnostics.arviz_versions import arviz, inference_data, leave_one_out
from bayesbandit.inference.diagnostics.conflict import prior_conflict
from bayesbandit.inference.diagnostics.health import sampler_health
from bayesbandit.inference.particles.posterior import ProgramPosterior
from tests.diagnostics import programs
from tests.diagnostics.programs import fitted, known_noise, revenue


def rng(seed=0):
    return np.random.default_rng(seed)


TIMES = 30 * rng().weibull(1.5, 400)
TWO_KINDS = rng().normal(np.where(rng(1).random(200) < 0.3, -2, 2), 0.5)


@pytest.mark.parametrize(
    ("model", "rewards", "columns"),
    [
        (models.BetaBernoulli(), [1, 2], {"trials": 100_000}),
        (models.BetaBernoulli(), np.zeros(300), {}),
        (models.BetaBernoulli(), rng().binomial(900, 0.1, 80), {"trials": 900, "arms": range(80)}),
        (models.Revenue(), revenue(400), {}),
        (models.WaitingTime(), np.minimum(TIMES, 25), {"censored": TIMES > 25}),
        (models.Linear(), TIMES + rng(1).normal(size=400), {"features": TIMES[:, None]}),
        (programs.masked_hurdle, revenue(400), {}),
        (programs.on_log_scale, rng().lognormal(1, 0.5, 100), {}),
        (programs.mixture, TWO_KINDS, {}),
    ],
)
def test_the_right_model_passes(model, rewards, columns):
    diagnosis = fitted(model, rewards, **columns).diagnose()
    assert diagnosis.ok and str(diagnosis).startswith("No problems"), diagnosis
    assert diagnosis["fit"].skipped == (len(rewards) < 5)


def test_healthy_runs_seldom_fail():
    makers = {
        models.BetaBernoulli(): lambda r: r.random(100) < 0.05,
        models.GammaPoisson(): lambda r: r.poisson(2, 100),
        models.Normal(): lambda r: r.normal(9, 2, 100),
    }
    runs = [
        fitted(m, make(rng(seed))).diagnose() for m, make in makers.items() for seed in range(10)
    ]
    assert sum(not run.ok for run in runs) <= 2


@pytest.mark.parametrize(
    ("model", "rewards", "check", "words"),
    [
        (models.Normal(), revenue(400), "fit", "are zero"),
        (models.GammaPoisson(), rng().negative_binomial(4, 0.2, 400), "fit", "scatter"),
        (models.Normal(), rng().exponential(1, 400), "fit", "another shape"),
        (models.Normal(), np.append(rng().normal(size=400), 9), "fit", "lies"),
        (programs.masked_hurdle, revenue(400) ** 3, "fit", "site 'amount'"),
        (known_noise, rng().normal(6, 1, 400), "prior", "loc of arm '.' much higher"),
        (models.BetaBernoulli(100, 100), np.zeros(60), "prior", "rate of arm '.' much lower"),
    ],
)
def test_planted_faults_are_flagged_with_a_remedy(model, rewards, check, words):
    diagnosis = fitted(model, rewards).diagnose()
    assert not diagnosis.ok and not diagnosis and diagnosis[check].remedy
    assert pd.Series([diagnosis[check].finding]).str.contains(words).all(), diagnosis


def test_real_revenue_fits_revenue_and_not_a_normal(shared_data):
    log = pd.read_csv(shared_data / "logs" / "hillstrom.csv.gz")
    for model, fits in (models.Normal(), False), (models.Revenue(), True):
        bandit = bb.Bandit(set(log.segment), model, seed=0)
        bandit.observe(log.segment, log.spend)
        assert bandit.diagnose().ok == fits


def test_a_starved_sampler_is_flagged():
    bandit = bb.Bandit(1, known_noise)
    bandit.state.learner.posterior = ProgramPosterior(known_noise, 1, particles=32)
    bandit.observe([0] * 20, rng().normal(size=20))
    assert "only 32 particles" in bandit.diagnose().problems[0].finding


def test_health_of_plain_chains():
    draws = rng().normal(size=(4, 500, 2))
    assert sampler_health({"x": draws, "constant": np.ones((4, 500))}).ok
    assert not sampler_health({"x": draws[:, :25].repeat(20, axis=1)}).ok
    assert not sampler_health({"x": draws}, memory=0.9).ok
    draws[0, :, 1] += 0.7
    assert "x[1]" in sampler_health({"x": draws}).finding


def test_the_surprise_of_a_normal_model_is_its_prior_predictive_score():
    rows, mean = 3, 2.5
    posterior = rng().normal(rows * mean / (rows + 1), (rows + 1) ** -0.5, (20_000, 1))
    check = prior_conflict(["x"], rng(1).normal(size=(100_000, 1)), posterior)
    assert check.figures["surprise"] == pytest.approx(mean / (1 + 1 / rows) ** 0.5, rel=0.03)


def test_strong_slopes_on_few_rows_are_no_conflict_with_a_heavy_tailed_prior():
    features = rng().normal(size=(400, 3))
    rewards = rng(1).normal(2 * features[:, 0])
    assert fitted(models.Linear(), rewards, range(80), features=features).diagnose()["prior"].ok


def test_what_cannot_be_checked_is_said_and_not_failed():
    ended = np.minimum(TIMES / 30, 0.5)
    diagnosis = fitted(programs.censored_by_factor, ended, censored=ended == 0.5).diagnose()
    assert diagnosis.ok and diagnosis["fit"].status == "not checked"
    assert all(check.skipped for check in bb.Bandit(2).diagnose().checks)


def test_looking_leaves_a_seeded_run_alone():
    watched, alone = (fitted(known_noise, rng().normal(size=20)) for _ in range(2))
    watched.diagnose(), watched.should_stop(), watched.to_arviz(20)
    assert watched.choose_many(50) == alone.choose_many(50)


def test_nuts_agrees_with_a_sound_posterior_and_not_with_a_shifted_one(monkeypatch):
    monkeypatch.setattr(nuts, "WARM_UP", 30)
    monkeypatch.setattr(nuts, "DRAWS", 200)
    bandit = fitted(known_noise, rng().normal(size=20), arms=["a"], weight=0.5)
    assert bandit.diagnose(audit=True)["audit"].status == "ok"
    bandit.posterior.update(bb.inference.rows.Rows.of(0, reward=[5.0]))
    assert "disagrees on loc" in bandit.diagnose(audit=True)["audit"].finding


def test_comparison_matches_exact_evidence_and_exact_leave_one_out():
    rewards = rng().normal(0.5, 1, 30).round(1)
    table = bb.compare_models(
        {
            "wide": fitted(models.Normal(0, 1, 3), rewards, arms=["a"]),
            "right": fitted(known_noise, rewards, arms=["a"]),
        }
    )
    evidence = stats.multivariate_normal.logpdf(rewards, cov=np.eye(30) + 1)
    loo = stats.norm.logpdf(rewards, (rewards.sum() - rewards) / 30, (31 / 30) ** 0.5).sum()
    assert list(table.index) == ["right", "wide"] and table.probability["right"] > 0.99
    assert table.log_evidence["right"] == pytest.approx(evidence, abs=0.05)
    assert table.loo["right"] == pytest.approx(loo, abs=0.15)
    assert table.loo_gap["wide"] > 3 * table.gap_se["wide"] > 0


def test_rows_without_a_tail_get_the_scores_that_arviz_gives():
    sizes = np.geomspace(0.01, 2, 12)
    rows = stats.norm.logpdf(2.0, rng().normal(size=(2000, 1)) * sizes)
    data = inference_data({"posterior": {"x": rows[None]}, "log_likelihood": {"y": rows[None]}})
    with warnings.catch_warnings(action="ignore"):
        theirs = arviz.loo(data, pointwise=True, reff=1.0)
    scores, shapes = leave_one_out(rows)
    assert scores == pytest.approx(
        np.asarray(getattr(theirs, "loo_i", getattr(theirs, "elpd_i", 0))), abs=1e-3
    )
    assert (
        shapes[0] == 0
        and shapes[-1] == pytest.approx(float(theirs.pareto_k[-1]))
        and shapes[-1] > 0.7
    )


def test_comparisons_that_would_mislead_are_refused():
    amounts = rng().lognormal(size=20)
    normal = fitted(models.Normal(), amounts)
    with pytest.raises(ValueError, match="other rows"):
        bb.compare_models({"a": normal, "b": fitted(models.Normal(), amounts[1:])})
    with pytest.raises(ValueError, match="transformed reward"):
        bb.compare_models({"a": normal, "b": fitted(programs.on_log_scale, amounts)})


def test_a_narrow_density_does_not_beat_the_chances_of_clicks():
    clicks, counts = rng().random(400) < 0.05, rng().poisson(9, 400)
    rates = fitted(models.BetaBernoulli(), clicks)
    with pytest.raises(ValueError, match="'normal' is the wrong model"):
        bb.compare_models({"rates": rates, "normal": fitted(models.Normal(), clicks)})
    with pytest.raises(ValueError, match="other rows"):
        bb.compare_models({"one": rates, "ten": fitted(models.BetaBernoulli(), clicks, trials=10)})
    both = {
        "poisson": fitted(models.GammaPoisson(), counts),
        "normal": fitted(models.Normal(), counts),
    }
    assert bb.compare_models(both)["loo_gap"].max() < 15


def test_rare_clicks_are_no_misfit_but_a_prior_that_expects_many_is():
    bandit = fitted(models.BetaBernoulli(), np.zeros(400))
    assert all(bandit.diagnose(seed=seed).ok for seed in range(8))
    assert not fitted(models.BetaBernoulli(30, 70), np.zeros(400)).diagnose()["fit"].ok
