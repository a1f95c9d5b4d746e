import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from bayesbandit.offline import METHODS
from bayesbandit.offline.intervals import mean_interval


def confounded(seed=0, count=3000):
    """Arm "b" pays 5 + 3x and "a" pays 5; the log prefers "b" where x is 1."""
    rng = np.random.default_rng(seed)
    x = rng.choice([-1.0, 1.0], count)
    is_b = rng.random(count) < 0.5 + 0.3 * x
    chances = np.where(is_b, 0.5 + 0.3 * x, 0.5 - 0.3 * x)
    return np.where(is_b, "b", "a"), rng.normal(5 + 3 * x * is_b), chances, x[:, None]


@pytest.mark.parametrize(("clicks", "count"), [(0, 200), (3, 1000), (40, 100), (998, 1000)])
def test_for_clicks_the_interval_is_clopper_and_pearsons(clicks, count):
    exact = stats.binomtest(clicks, count).proportion_ci()
    found = mean_interval(1.0 * (np.arange(count) < clicks), 0.0, 1.0, 0.95)
    assert found == pytest.approx(tuple(exact), abs=0.01 * (exact.high - exact.low))


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=30))
def test_intervals_hold_the_mean_and_follow_a_change_of_units(values):
    terms = np.round(values, 3)
    lower, upper = mean_interval(terms, 0, 0, 0.95)
    assert lower - 1e-6 <= terms.mean() <= upper + 1e-6
    assert mean_interval(7 - 2 * terms, 7, 7, 0.95) == pytest.approx(
        (7 - 2 * upper, 7 - 2 * lower), abs=1e-3
    )


def test_estimates_are_the_textbook_formulas():
    arms, rewards, chances, _ = log = confounded()
    weights = np.where(arms == "b", 0.75, 0.25) / chances
    ips, snips = (bb.evaluate_policy({"a": 0.25, "b": 0.75}, *log, method=m) for m in METHODS[:2])
    assert ips.value == pytest.approx(np.mean(weights * rewards))
    assert snips.value == pytest.approx(np.average(rewards, weights=weights))
    assert ips.effective_size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_all_methods_cover_the_truth_and_a_good_model_narrows_the_interval():
    widths = {}
    for method in METHODS:
        found = [
            bb.evaluate_policy("b", *confounded(seed, 1000), method=method) for seed in range(60)
        ]
        assert np.mean([each.lower < 5 < each.upper for each in found]) >= 0.9
        assert np.mean([each.value for each in found]) == pytest.approx(5, abs=0.08)
        widths[method] = np.mean([each.upper - each.lower for each in found])
    assert widths["dr"] < 0.85 * widths["snips"]


def test_cross_fitting_keeps_an_overfit_model_honest():
    rng = np.random.default_rng(0)
    rewards, noise = rng.normal(size=300), rng.normal(size=(300, 140))
    model = bb.models.Linear(spreads=(100.0,))
    found = bb.evaluate_policy(0, np.arange(300) % 2, rewards, 0.5, noise, model=model)
    assert found.method == "dr" and found.upper - found.lower > 0.5


def test_a_program_as_the_regression():
    from tests.diagnostics.programs import known_noise

    found = bb.evaluate_policy("b", *confounded(count=1000), model=known_noise)
    assert found.lower < 5 < found.upper < found.lower + 1.2


def test_every_way_to_state_a_policy_gives_the_same():
    arms, rewards, chances, features = log = confounded()
    is_b = features[:, 0] > 0
    trained = bb.Bandit(["a", "b"], bb.models.Linear(), seed=0)
    trained.observe(arms, rewards, features)
    ways = [
        np.where(is_b, "b", "a"),
        pd.DataFrame({"b": is_b, "a": ~is_b}),
        lambda x: "b" if x[0] > 0 else "a",
        lambda x: {"b" if x[0] > 0 else "a": 1},
        trained,
    ]
    values = [bb.evaluate_policy(way, *log).value for way in ways]
    assert values == pytest.approx([values[0]] * 5) and values[0] == pytest.approx(6.5, abs=0.1)
    fixed = ["uniform", {"a": 0.5, "b": 0.5}, pd.Series({"b": 0.5, "a": 0.5})]
    assert len({bb.evaluate_policy(way, arms, rewards, chances).value for way in fixed}) == 1


@pytest.mark.parametrize("method", METHODS)
def test_without_overlap_there_is_a_reason_and_no_number(method):
    arms, rewards, chances, features = confounded()
    never_both = np.where(features[:, 0] > 0, "b", "a")
    cases = {
        "'c', which the log never tried": ("c", arms, rewards, chances),
        "overlap too little": ("b", arms[:150], rewards[:150], chances[:150]),
        "had no chance": ("b", never_both, rewards, 1.0),
        "propensities are wrong": ("b", arms, rewards, chances / 2),
        "only 2 rewards differ from 0": ("b", arms, np.arange(3000) < 2, chances),
    }
    for words, case in cases.items():
        found = bb.evaluate_policy(*case, method=method)
        assert not found.ok and words in str(found)
        assert found.value is found.lower is found.upper is None
    assert not bb.evaluate_policy("uniform", arms, rewards, chances, among=list("abc")).ok


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"propensities": [0.5, 0.0]}, "propensity in row 1 is 0"),
        ({"propensities": 50}, "at most 1"),
        ({"rewards": [1, np.nan]}, "reward in row 1"),
        ({"arms": ["a", None]}, "arm is missing in row 1"),
        ({"arms": ["a"]}, "must have 2 rows"),
        ({"policy": {"a": 0.5}}, "add up to 0.5"),
        ({"policy": bb.Thompson()}, "use replay"),
        ({"method": "best"}, "method must be"),
        ({"level": 95}, "level"),
        ({"levle": 0.9}, "unknown argument 'levle'"),
    ],
)
def test_bad_input(change, words):
    usual = {"policy": "a", "arms": ["a", "b"], "rewards": [1, 0], "propensities": 0.5}
    with pytest.raises(ValueError, match=words):
        bb.evaluate_policy(**(usual | change))


def test_replay_undoes_the_logs_bias_and_learns_on_a_copy():
    log = confounded(count=10_000)
    blind = bb.Bandit(["b"], bb.models.Normal())
    found = bb.replay(blind, *log[:3])
    assert found.lower < 5 < found.upper and found.effective_size == pytest.approx(2000, rel=0.1)
    assert not len(blind.rows())
    learner = bb.Bandit(["a", "b"], bb.models.Linear())
    assert bb.replay(learner, *log).value == pytest.approx(6.5, abs=0.15)
    assert "never tried" in bb.replay(bb.Bandit(list("abc"), bb.models.Normal()), *log[:3]).declined


def test_replay_earns_what_the_bandit_would_live():
    rates, rng = np.array([0.2, 0.3, 0.5]), np.random.default_rng(0)
    replayed, live = [], []
    for seed in range(150):
        arms = rng.choice(3, 1000, p=[0.6, 0.25, 0.15])
        log = arms, rng.random(1000) < rates[arms], np.array([0.6, 0.25, 0.15])[arms]
        replayed.append(bb.replay(bandit := bb.Bandit(3, seed=seed), *log, seed=seed).value)
        for _ in range(150):
            decision = bandit.choose()
            bandit.update(decision, rng.random() < rates[decision.arm])
            live.append(rates[decision.arm])
    assert np.mean([value for value in replayed if value]) == pytest.approx(
        np.mean(live), abs=0.015
    )
    by_arm = np.argsort(arms)
    assert not bb.replay(bb.Bandit(3), *(column[by_arm] for column in log)).ok


def test_the_open_bandit_samples(shared_data):
    def uniform(name):
        log = pd.read_csv(shared_data / "logs" / f"obd_{name}.csv.gz", usecols=range(6))
        return bb.evaluate_policy(
            "uniform", log.item_id, log.click, log.propensity_score, method="ips"
        )

    found = uniform("bts_all")
    assert found.value == pytest.approx(0.00236, abs=5e-6)
    assert found.lower < uniform("random_all").value < found.upper < 0.007
    assert "overlap too little" in uniform("bts_women").declined


@pytest.mark.parametrize("size", [1000, 20_000])
def test_intervals_cover_hillstroms_spend(shared_data, size):
    log = pd.read_csv(shared_data / "logs" / "hillstrom.csv.gz")
    arms, spend = pd.factorize(log.segment)[0], log.spend.to_numpy()
    samples = np.random.default_rng(0).integers(len(log), size=(150, size))
    found = [bb.evaluate_policy(0, arms[rows], spend[rows], 1 / 3) for rows in samples]
    covered = [each.lower <= spend[arms == 0].mean() <= each.upper for each in found if each.ok]
    assert np.mean(covered) >= 0.92 and len(covered) >= 135
