import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from bayesbandit.gittins.conjugate import interpolation
from bayesbandit.inference import Rows, make_posterior
from bayesbandit.models import BetaBernoulli, GammaPoisson, Linear, Normal
from bayesbandit.policies import Situation
from tests.gittins import oracles


def scores_of(posterior, discount):
    situation = Situation(posterior, np.zeros((1, posterior.n_arms)), np.random.default_rng(0))
    return bb.Gittins(discount).scores(situation)[0]


@pytest.fixture(scope="module")
def optimum():
    return oracles.two_arm_value(0.9, 70)


def test_two_bernoulli_arms_earn_the_optimum_exactly(optimum):
    pulls, wins = np.tril_indices(71)
    posterior = make_posterior(BetaBernoulli(), len(pulls))
    posterior.update(Rows.of(np.arange(len(pulls)), reward=wins, trials=pulls))
    for scores, optimal in (scores_of(posterior, 0.9), True), (scores_of(posterior, 0.8), False):
        earned = oracles.two_arm_value(0.9, 70, np.split(scores, np.flatnonzero(wins == 0)[1:]))
        assert (earned == pytest.approx(optimum, abs=1e-5)) == optimal


def test_no_other_policy_earns_more(optimum):
    others = [bb.Thompson(), bb.UCB1(), bb.EpsilonGreedy(), bb.EpsilonGreedy(0), bb.BayesUCB()]
    study = bb.simulate(2, [bb.Gittins(0.9), *others], steps=80, runs=6000, discount=0.9)
    earned = study.runs.pivot(index="run", columns="policy", values="discounted_reward")
    ours = earned.pop("Gittins(discount=0.9)")
    assert ours.mean() == pytest.approx(optimum, abs=3.5 * ours.sem())
    lead = earned.rsub(ours, axis=0)
    assert (lead.mean() > -2 * lead.sem()).all()
    assert (lead.mean() > 5 * lead.sem())[["Thompson", "UCB1", "EpsilonGreedy"]].all()


@pytest.mark.parametrize(
    "model", [GammaPoisson(0.7, 0.4), Normal(1, 3, 2), Normal(1, 3, noise_guess=2)]
)
def test_interpolated_scores_are_the_indices(model):
    rng = np.random.default_rng(0)
    rewards = [rng.poisson(2, count) for count in (0, 1, 5, 37, 400)]
    posterior = make_posterior(model, len(rewards))
    for arm, own in enumerate(rewards):
        posterior.update(Rows.of(arm, reward=own))
    for score, own in zip(scores_of(posterior, 0.95), rewards, strict=True):
        index = bb.gittins_index(model, own, discount=0.95)
        assert score - index.mean == pytest.approx(index.value - index.mean, rel=0.01)


def test_a_score_does_not_depend_on_what_was_computed_with_it():
    alpha, beta = np.array([[1, 300, 0.1, 5, 1e-20], [1, 7, 40, 5, 1e20]])
    together = interpolation.bernoulli_scores(alpha, beta, 0.97)
    interpolation._grid.cache_clear()
    for at, expected in enumerate(together):
        assert interpolation.bernoulli_scores(alpha[at, None], beta[at, None], 0.97) == expected


@given(st.floats(-2, 3), st.floats(-2, 3))
def test_bernoulli_scores_miss_by_under_a_hundredth_of_an_sd(log_alpha, log_beta):
    alpha, beta = 10.0 ** np.array([[log_alpha], [log_beta]])
    miss = interpolation.bernoulli_scores(alpha, beta, 0.8) - oracles.beta_index(*alpha, *beta, 0.8)
    assert abs(miss) < 0.01 * stats.beta.std(alpha, beta)


def test_equal_arms_tie_and_a_batch_is_spread():
    bandit = bb.Bandit(4, policy=bb.Gittins(), seed=0)
    np.testing.assert_allclose(bandit.probabilities(), 0.25)
    assert {decision.arm for decision in bandit.choose_many(4)} == {0, 1, 2, 3}


def test_a_contextual_model_and_a_bad_discount_are_refused():
    with pytest.raises(ValueError, match="theorem needs independent arms"):
        bb.Bandit(2, Linear(), bb.Gittins())
    with pytest.raises(ValueError, match="below 1"):
        bb.Gittins(1)


def test_another_thread_may_fill_the_grid_first(monkeypatch):
    alpha, beta, missing = np.array([3.0]), np.array([7.0]), interpolation._missing

    def overtaken(*arguments):
        monkeypatch.undo()
        theirs.append(interpolation.bernoulli_scores(alpha, beta, 0.8125))
        return missing(*arguments)

    theirs = []
    monkeypatch.setattr(interpolation, "_missing", overtaken)
    assert [interpolation.bernoulli_scores(alpha, beta, 0.8125)] == theirs
