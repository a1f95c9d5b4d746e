import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.diagnostics.arviz_versions import arviz
from tests.diagnostics.programs import fitted, known_noise, masked_hurdle, revenue

REWARDS = np.random.default_rng(0).normal(0.5, 1, 40)


def loo_of(data):
    result = arviz.loo(data)
    return float(result.elpd_loo if hasattr(result, "elpd_loo") else result.elpd)


@pytest.mark.parametrize("model", [known_noise, bb.models.Normal(0, 1, 1)])
def test_every_group_matches_the_conjugate_formulas(model):
    data = fitted(model, REWARDS, arms=["007", "NA"]).to_arviz()
    loc, centres = data.posterior["loc"], REWARDS.reshape(-1, 2).sum(axis=0) / 21
    assert loc.dims == ("chain", "draw", "arm") and list(loc["arm"].values) == ["007", "NA"]
    assert loc.mean(("chain", "draw")).values == pytest.approx(centres, abs=0.025)
    assert float(data.prior["loc"].std()) == pytest.approx(1, abs=0.08)
    assert float(data.prior_predictive["reward"].std()) == pytest.approx(2**0.5, abs=0.08)
    of_rows = np.tile(loc.values, 20)
    assert np.std(data.posterior_predictive["reward"].values - of_rows) == pytest.approx(
        1, abs=0.01
    )
    assert np.allclose(data.log_likelihood["reward"], stats.norm.logpdf(REWARDS, of_rows))
    assert np.array_equal(data.observed_data["reward"], REWARDS)
    assert list(data.constant_data["arm_of_row"].values[:3]) == ["007", "NA", "007"]
    without = (np.tile(centres * 21, 20) - REWARDS) / 20
    assert loo_of(data) == pytest.approx(
        stats.norm.logpdf(REWARDS, without, 1.05**0.5).sum(), abs=0.2
    )
    table = arviz.summary(data, round_to=4)
    assert "value[007]" in table.index and table["r_hat"].astype(float).max() < 1.01


def test_arviz_compares_and_plots():
    from matplotlib import pyplot

    models = {"right": known_noise, "wrong": bb.models.Normal(noise_sd=4)}
    data = {name: fitted(model, REWARDS).to_arviz(200) for name, model in models.items()}
    assert list(arviz.compare(data).index) == ["right", "wrong"]
    arviz.plot_forest(data["right"], var_names=["value"])
    (getattr(arviz, "plot_ppc_dist", None) or arviz.plot_ppc)(data["right"])
    assert len(pyplot.get_fignums()) >= 2
    pyplot.close("all")


def test_chains_are_separate_runs_so_a_broken_posterior_shows():
    bandit = fitted(known_noise, REWARDS)
    bandit.posterior.update(bb.inference.rows.Rows.of(0, reward=np.full(10, 3.0)))
    assert float(arviz.rhat(bandit.to_arviz())["loc"].max()) > 1.2
    assert "disagree on loc[a]" in bandit.diagnose()["sampler"].finding


@pytest.mark.parametrize("arm_features", [None, [[0.0], [2.0]]])
def test_a_regression_has_its_own_likelihood_in_the_features_units(arm_features):
    rng = np.random.default_rng(1)
    features = rng.normal(100, 10, (200, 2))
    rewards = features @ [3, -1] + rng.normal(0, 2, 200)
    bandit = fitted(bb.models.Linear(), rewards, features=features, arm_features=arm_features)
    data = bandit.to_arviz(100, features[0])
    noise = np.sqrt(data.posterior["noise_variance"].values).reshape(4, 100, -1)[..., 0]
    expected = stats.norm.logpdf(rewards[0], data.posterior["value"].values[..., 0], noise)
    assert np.allclose(data.log_likelihood["reward"].values[..., 0], expected)


def test_joint_models_masks_weights_and_no_rows():
    joint = fitted(bb.models.HierarchicalClicks(), [3, 5, 0], trials=10, weight=[2, 1, 0])
    data = joint.to_arviz(50, chains=2)
    assert data.posterior["lift"].dims[2:] == ("arm",) and data.posterior["base"].shape == (2, 50)
    assert data.observed_data["reward"].values.tolist() == [3, 3, 5]
    rewards = revenue(30)
    data = fitted(masked_hurdle, rewards).to_arviz(50)
    assert np.array_equal(np.isnan(data.posterior_predictive["amount"][0, 0]), rewards == 0)
    for model in known_noise, bb.models.BetaBernoulli():
        assert bb.Bandit([(1, 2), "b"], model).to_arviz(20).posterior["value"].shape == (4, 20, 2)


def test_arms_that_are_simulated_together_keep_their_own_rates(monkeypatch):
    monkeypatch.setattr("bayesbandit.diagnostics.fit._BLOCK", 1000)
    arms, trials = np.array([3, 0, 1, 2, 1, 0, 3]), np.array([1, 1, 1, 1, 2, 4, 3]) * 10_000
    bandit = bb.Bandit(4, seed=0)
    bandit.observe(arms, (1 + arms) * trials // 5, trials=trials)
    data = bandit.to_arviz(100)
    errors = (
        data.posterior_predictive["reward"].values / trials
        - data.posterior["rate"].values[..., arms]
    )
    assert np.abs(errors).max() < 0.03


def test_too_many_rows_are_sampled_with_a_warning(monkeypatch):
    monkeypatch.setattr("bayesbandit.diagnostics.arviz_export._NUMBERS", 4000)
    with pytest.warns(UserWarning, match="a random 10 of the 40 rows"):
        data = fitted(bb.models.Normal(), REWARDS).to_arviz(100)
    assert data.log_likelihood["reward"].shape == (4, 100, 10)


def test_sizes_past_a_limit_are_refused():
    bandit = fitted(bb.models.BetaBernoulli(), [0, 1], weight=1e6)
    for options in {"rows": 10**7}, {"draws": 10**8}:
        with pytest.raises(ValueError, match="the limit is"):
            bandit.to_arviz(**options)


def test_names_that_clash_are_kept_apart():
    def football(reward):
        draw = pyro.sample("draw", dist.Beta(1.0, 1.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Bernoulli(draw), obs=reward)

    data = fitted(football, [1, 0] * 4, arms=[1, "1"]).to_arviz(chains=2)
    means = arviz.summary(data, round_to=4)["mean"].astype(float)
    assert means[["draw_[1]", "draw_['1']"]].tolist() == pytest.approx([5 / 6, 1 / 6], abs=0.03)
