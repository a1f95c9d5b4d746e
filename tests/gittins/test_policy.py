import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit.inference import Rows, make_posterior
from bayesbandit.models import BetaBernoulli, GammaPoisson, Linear, Normal
from bayesbandit.policies import Situation, gittins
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


def test_only_the_arm_that_changed_is_looked_up(monkeypatch):
    bandit, asked = bb.Bandit(5, policy=bb.Gittins(0.9), seed=0), []
    decision, look_up = bandit.choose(), gittins._look_up
    monkeypatch.setattr(gittins, "_look_up", lambda s, d: asked.extend(s) or look_up(s, d))
    bandit.update(decision, 1)
    assert bandit.choose().arm == decision.arm
    assert asked == [2 + 1j]


def test_an_index_does_not_depend_on_those_computed_with_it():
    states = [1 + 1j, 300 + 7j, 0.1 + 40j, 5 + 5j]
    together = gittins._look_up(states, 0.97)
    gittins._remembered.cache_clear()
    assert [gittins._look_up([state], 0.97)[0] for state in states] == together


def test_equal_arms_tie_and_a_batch_is_spread():
    bandit = bb.Bandit(4, policy=bb.Gittins(), seed=0)
    np.testing.assert_allclose(bandit.probabilities(), 0.25)
    assert {decision.arm for decision in bandit.choose_many(4)} == {0, 1, 2, 3}


def test_a_contextual_model_and_a_bad_discount_are_refused():
    with pytest.raises(ValueError, match="theorem needs independent arms"):
        bb.Bandit(2, Linear(), bb.Gittins())
    with pytest.raises(ValueError, match="below 1"):
        bb.Gittins(1)
