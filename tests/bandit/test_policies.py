import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayesbandit as bb
from bayesbandit.inference import Rows
from bayesbandit.inference.closed_forms.beta import BetaPosterior
from bayesbandit.policies import Situation
from bayesbandit.policies.selection import best, inclusion, top
from tests.bandit.helpers import play, shares

WINS, TRIES = np.array([6, 9, 2, 1]), np.array([14, 18, 4, 10])


class Optimist(bb.Policy):
    deterministic = True

    def scores(self, situation):
        return situation.quantiles(0.9)


def trained(policy, **options):
    bandit = bb.Bandit(4, policy=policy, seed=0, **options)
    bandit.observe(range(4), WINS, trials=TRIES)
    return bandit


def chance_of_best():
    grid = np.linspace(0, 1, 4001)[1:-1, None]
    law = stats.beta(1 + WINS, 1 + TRIES - WINS)
    others_below = law.cdf(grid).prod(1, keepdims=True) / law.cdf(grid)
    return integrate.trapezoid(law.pdf(grid) * others_below, grid, axis=0)


@pytest.mark.parametrize("propensities", [False, True])
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (bb.Thompson(), chance_of_best()),
        (bb.EpsilonGreedy(0.4), [0.1, 0.4, 0.4, 0.1]),
        (bb.EpsilonGreedy(1.0, decay_after=4.7), [0.025, 0.475, 0.475, 0.025]),
        (bb.EpsilonGreedy(lambda t: 9.4 / t), [0.05, 0.45, 0.45, 0.05]),
    ],
)
def test_every_way_of_choosing_has_the_policys_distribution(policy, expected, propensities):
    bandit = trained(policy, propensities=propensities)
    np.testing.assert_allclose(bandit.probabilities(), expected, atol=0.013)
    np.testing.assert_allclose(shares(bandit.choose_many(20_000), bandit), expected, atol=0.013)
    singly = [bandit.choose() for _ in range(2000)]
    np.testing.assert_allclose(shares(singly, bandit), expected, atol=0.04)


def test_ucb1_follows_its_formula_after_trying_every_arm():
    bandit, rng = bb.Bandit(5, policy=bb.UCB1(), seed=0), np.random.default_rng(0)
    wins, tries = np.zeros(5), np.zeros(5)
    for step in range(300):
        arm = bandit.choose().arm
        if step < 5:
            assert tries[arm] == 0
        else:
            bounds = wins / tries + np.sqrt(2 * np.log(step) / tries)
            assert bounds[arm] == pytest.approx(bounds.max(), rel=1e-12)
        bandit.update(arm, reward := rng.random() < arm / 5)
        wins[arm], tries[arm] = wins[arm] + reward, tries[arm] + 1


@pytest.mark.parametrize(("policy", "regret"), [(bb.Thompson(), 28.2), (bb.UCB1(), 130.4)])
def test_regret_on_ten_bernoulli_arms(policy, regret):
    rng, runs = np.random.default_rng(0), np.arange(600)
    rates, posterior = rng.random((600, 10)), BetaPosterior(bb.models.BetaBernoulli(), 6000, 600)
    situation = Situation(posterior, np.zeros((600, 10)), rng)
    for _ in range(1000):
        arms = best(policy.scores(situation), rng)
        situation.counts[runs, arms] += 1
        posterior.update(Rows.of(10 * runs + arms, reward=rng.random(600) < rates[runs, arms]))
    found = ((rates.max(1, keepdims=True) - rates) * situation.counts).sum(1)
    assert abs(found.mean() - regret) < 3 * stats.sem(found)


@pytest.mark.parametrize("policy", [bb.UCB1(), bb.EpsilonGreedy(0.0), Optimist()])
def test_ties_break_at_random_among_available_arms(policy):
    bandit = bb.Bandit(4, policy=policy, seed=0)
    chosen = [bandit.choose(among=[0, 2, 3]) for _ in range(1500)]
    np.testing.assert_allclose(shares(chosen, bandit), [1 / 3, 0, 1 / 3, 1 / 3], atol=0.045)
    np.testing.assert_allclose(bandit.probabilities(among=[0, 2, 3]), [1 / 3, 0, 1 / 3, 1 / 3])


@pytest.mark.parametrize("policy", [bb.UCB1(), Optimist()])
def test_deterministic_policies_spread_a_batch(policy):
    fresh = bb.Bandit(4, policy=policy, seed=0)
    np.testing.assert_allclose(shares(fresh.choose_many(100), fresh), 0.25)
    bandit = trained(policy)
    found = shares(bandit.choose_many(200), bandit)
    assert found.max() < 0.6
    assert found[1] > found[0] > found[3]


def test_a_new_arm_does_not_take_the_whole_batch_of_ucb1():
    bandit = bb.Bandit(3, policy=bb.UCB1(), seed=0)
    bandit.observe(range(3), [3, 4, 5], trials=100)
    bandit.add_arm()
    assert 0.2 < shares(bandit.choose_many(1000), bandit)[3] < 0.4


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("policy", [bb.Thompson(), bb.EpsilonGreedy(0.5)])
def test_inverse_propensities_are_unbiased(policy, k):
    bandit = trained(policy, propensities=True)
    inverses = np.zeros((1500, 3))
    for row in inverses:
        slate = bandit.choose_top(k, among=[0, 1, 2])
        assert len({decision.arm for decision in slate}) == k
        for decision in slate:
            row[decision.arm] = 1 / decision.propensity
    assert (np.abs(inverses.mean(0) - 1) < 3.5 * stats.sem(inverses)).all()


def test_thompsons_propensities_are_exact_even_for_rare_arms():
    stated = {
        d.arm: d.propensity for d in trained(bb.Thompson(), propensities=True).choose_many(9999)
    }
    np.testing.assert_allclose([stated[arm] for arm in range(4)], chance_of_best(), rtol=1e-4)
    crowd = bb.Bandit(3000, propensities=True, seed=0)
    assert crowd.choose().propensity == pytest.approx(1 / 3000)
    assert crowd.choose(among=range(7)).propensity == pytest.approx(1 / 7)


@pytest.mark.parametrize("arm_features", [None, [0.0, 1.0, 3.0]])
def test_contextual_propensities_are_the_shares_of_plain_choices(arm_features):
    rng, pair = np.random.default_rng(0), []
    rewards, features = rng.normal(size=14), rng.normal(size=(14, 2))
    for propensities in False, True:
        options = {"arm_features": arm_features, "propensities": propensities}
        pair.append(bb.Bandit(3, bb.models.Linear(), seed=0, half_life=500, **options))
        pair[-1].observe([0] * 11 + [1] * 3, rewards, features)
    expected = shares(pair[0].choose_many(40_000, [0.5, -1.0]), pair[0])
    stated = {d.arm: d.propensity for d in pair[1].choose_many(10_000, [0.5, -1.0])}
    np.testing.assert_allclose([stated.get(arm, 0) for arm in range(3)], expected, atol=0.01)


def test_a_subclass_of_thompson_keeps_its_own_chances():
    class Contrary(bb.Thompson):
        def scores(self, situation):
            return -situation.draw()

    assert trained(Contrary()).probabilities()[3] > 0.7


def test_a_batch_is_drawn_from_the_propensities_that_it_states():
    bandit = trained(bb.Thompson(), propensities=True)
    stated = {decision.arm: decision.propensity for decision in bandit.choose_many(20_000)}
    assert sum(stated.values()) == pytest.approx(1.0, abs=1e-9)


@given(st.lists(st.sampled_from([-np.inf, 0.0, 1.0, np.inf]), min_size=3, max_size=6), st.data())
def test_inclusion_is_the_frequency_of_the_top_k(scores, data):
    scores, rng = np.array(scores), np.random.default_rng(0)
    available, k = np.arange(len(scores)) != 1, data.draw(st.integers(1, len(scores) - 1))
    picks = np.concatenate([top(scores, k, rng, available) for _ in range(400)])
    expected = inclusion(scores[None], np.ones(1), k, available)
    np.testing.assert_allclose(np.bincount(picks, minlength=len(scores)) / 400, expected, atol=0.1)
    assert expected.sum() == pytest.approx(k)


def test_a_users_policy_may_be_loose_about_types():
    class LeastTried(bb.Policy):
        def scores(self, situation):
            return [-int(count) for count in situation.counts[0]]

    bandit = bb.Bandit(3, policy=LeastTried(), seed=0)
    assert sorted(play(bandit, lambda *_: 1, 6)) == [0, 0, 1, 1, 2, 2]
    assert len(bandit.choose_many(5)) == 5


@pytest.mark.parametrize(
    ("scores", "message"), [(np.array([[0, np.nan, 1]]), "NaN"), (np.zeros(2), "runs, arms")]
)
def test_faulty_scores_are_named(scores, message):
    policy = type("Faulty", (bb.Policy,), {"scores": lambda *_: scores})()
    with pytest.raises(ValueError, match=message):
        bb.Bandit(3, policy=policy).choose()


def test_a_policy_can_refuse_a_model():
    class Picky(bb.Thompson):
        def check(self, posterior):
            raise ValueError("no contexts, please")

    with pytest.raises(ValueError, match="no contexts"):
        bb.Bandit(2, bb.models.Linear(), Picky())
