"""Bayes-UCB, top-two Thompson and information-directed sampling."""

import numpy as np
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.models import Linear
from bayesbandit.policies import situation

POLICIES = [bb.BayesUCB(), bb.TopTwoThompson(), bb.InformationDirected()]
WINS, TRIALS = np.array([6, 2, 20]), np.array([10, 6, 45])


def bandit_with(policy, wins=WINS, trials=TRIALS, **options):
    bandit = bb.Bandit(len(wins), policy=policy, seed=0, **options)
    bandit.observe(range(len(wins)), wins, trials=trials)
    return bandit


def shares(decisions, n_arms=3):
    return np.bincount([decision.arm for decision in decisions], minlength=n_arms) / len(decisions)


def quadrature():
    """The rates, and each arm's prior mass at them, [arms, rates]."""
    edges = np.linspace(0, 1, 4001)
    cdfs = stats.beta.cdf(edges, 1 + WINS[:, None], 1 + (TRIALS - WINS)[:, None])
    return (edges[1:] + edges[:-1]) / 2, np.diff(cdfs)


def chances_of_winning_at(masses):
    below = masses.cumsum(axis=1) - masses / 2 + 1e-300
    return masses * below.prod(axis=0) / below, below


def test_bayes_ucb_raises_its_quantile_with_time():
    wins, trials = [60, 1], [100, 4]
    assert bandit_with(bb.BayesUCB(), wins, trials).choose().arm == 1
    posteriors = stats.beta([61, 2], [41, 4])
    for level in 0.5, 0.95, 0.99:
        chosen = bandit_with(bb.BayesUCB(level), wins, trials).choose().arm
        assert chosen == posteriors.ppf(level).argmax() == (level > 0.95)


def test_top_two_plays_with_russos_chances():
    best = chances_of_winning_at(quadrature()[1])[0].sum(axis=1)
    odds = best / (1 - best)
    expected = best * (0.3 + 0.7 * (odds.sum() - odds))
    bandit = bandit_with(bb.TopTwoThompson(0.3))
    np.testing.assert_allclose(shares(bandit.choose_many(10_000)), expected, atol=0.017)
    np.testing.assert_allclose(bandit.probabilities(), expected, atol=0.015)


def test_top_two_still_challenges_a_sure_leader():
    bandit = bandit_with(bb.TopTwoThompson(), [900, 700, 100], [1000] * 3)
    np.testing.assert_allclose(shares(bandit.choose_many(2000)), [0.5, 0.5, 0], atol=0.04)
    np.testing.assert_allclose(bandit.probabilities(), [0.5, 0.5, 0])
    np.testing.assert_allclose(bandit.probabilities(among=[0, 2]), [0.5, 0, 0.5])
    assert {decision.arm for decision in bandit.choose_top(2)} == {0, 1}


def test_information_directed_minimises_the_information_ratio():
    rates, masses = quadrature()
    winning, below = chances_of_winning_at(masses)
    best, means, partial = winning.sum(axis=1), masses @ rates, (masses * rates).cumsum(axis=1)
    joint = winning @ (partial / below).T.clip(0, 1)  # [best arm, arm]
    np.fill_diagonal(joint, winning @ rates)
    regrets, information = np.trace(joint) - means, best @ (joint / best[:, None] - means) ** 2
    mixtures = np.random.default_rng(0).dirichlet([0.3] * 3, 50_000)
    least = ((mixtures @ regrets) ** 2 / (mixtures @ information)).min()
    ours = bandit_with(bb.InformationDirected(20_000)).probabilities().to_numpy()
    assert (ours @ regrets) ** 2 / (ours @ information) == pytest.approx(least, rel=0.01)


def test_information_directed_mixes_a_safe_arm_with_an_informative_one():
    # With one arm known, the ratio is least at the chance regret(known) / (difference in regret).
    bandit = bandit_with(bb.InformationDirected(100_000), [7 * 10**6, 0], [10**7, 0])
    expected = 0.045 / 0.2
    assert bandit.probabilities()[1] == pytest.approx(expected, abs=0.015)
    assert shares(bandit.choose_many(10_000), 2)[1] == pytest.approx(expected, abs=0.02)


def test_each_does_what_it_is_for():
    earning = bb.simulate(
        6, [bb.Thompson(), bb.BayesUCB(), bb.InformationDirected(64)], steps=150, runs=150
    )
    regret = earning.summary()["regret"]
    assert (regret.drop("Thompson") < 0.9 * regret["Thompson"]).all()
    finding = bb.simulate([0.9, 0.8], [bb.Thompson(), bb.TopTwoThompson()], steps=400, runs=300)
    errors = finding.summary()["simple_regret"]
    assert errors["TopTwoThompson"] < errors["Thompson"]


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_subsets_propensities_and_saving(policy, tmp_path):
    bandit = bandit_with(policy, propensities=True)
    assert all(d.arm != 0 and 0 < d.propensity <= 1 for d in bandit.choose_many(20, among=[1, 2]))
    assert bandit_with(policy).choose(among=[1]).arm == 1
    assert bb.Bandit(1, policy=policy).choose().arm == 0
    bandit.save(tmp_path / "bandit")
    assert bb.Bandit.load(tmp_path / "bandit").choose_many(30) == bandit.choose_many(30)


@pytest.mark.parametrize("policy", [bb.TopTwoThompson(1), *POLICIES[::2]], ids=repr)
def test_contexts_of_a_large_batch_keep_their_order(policy, monkeypatch):
    monkeypatch.setattr(situation, "MOST_VALUES", 2000)
    rng = np.random.default_rng(0)
    features, arms = rng.choice([-1.0, 1.0], (200, 1)), rng.integers(2, size=200)
    bandit = bb.Bandit(2, Linear(), policy, seed=0)
    bandit.observe(arms, features[:, 0] * arms + 0.1 * rng.normal(size=200), features)
    assert [d.arm for d in bandit.choose_many(features[:40])] == list(features[:40, 0] > 0)


@pytest.mark.parametrize(
    ("kind", "setting"),
    [(bb.BayesUCB, 1), (bb.TopTwoThompson, 0), (bb.InformationDirected, 1), (bb.BayesUCB, "x")],
)
def test_bad_settings(kind, setting):
    with pytest.raises(ValueError, match=kind.__name__):
        kind(setting)
