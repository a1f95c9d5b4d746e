import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from bayesbandit.stopping import widths


def counted(successes, trials):
    bandit = bb.Bandit(list("abcdef")[: len(successes)], seed=0)
    bandit.observe(bandit.arms, successes, trials=trials)
    return bandit


def test_a_random_walk_seldom_crosses_the_boundary_but_not_never():
    times = np.unique(np.geomspace(1, 1e7, 600).round())
    steps = np.random.default_rng(0).normal(size=(6000, len(times)))
    scores = (steps * np.sqrt(np.diff(times, prepend=0))).cumsum(axis=1) / np.sqrt(times)
    assert 0.008 < (scores > widths(times, 0.025)).any(axis=1).mean() < 0.025


def test_bounds_are_just_outside_the_exact_posterior_quantiles():
    verdict = counted([1200, 1000], 10_000).should_stop()
    sd = np.hypot(stats.beta.std(1201, 8801), stats.beta.std(1001, 9001))
    width = widths(np.array([5000.0]), 0.025)[0] * sd
    assert 0.97 < (0.02 - verdict.lower) / width < 1.12 > (verdict.upper - 0.02) / width > 0.97


@pytest.mark.parametrize("thompson", [False, True])
def test_looking_often_at_equal_arms_seldom_names_a_winner(thompson):
    stops = np.zeros(2)
    for seed in range(30):
        rng, bandit, looks = np.random.default_rng(seed), bb.Bandit(2, seed=seed), []
        for _ in range(30):
            arms = [d.arm for d in bandit.choose_many(100)] if thompson else [0, 1] * 50
            bandit.observe(arms, rng.random(100) < 0.2)
            best = bandit.posterior.draw_values(1000, None, rng).argmax(axis=1).mean()
            looks.append((bandit.should_stop().stop, abs(best - 0.5) > 0.45))
        stops += np.any(looks, axis=0)
    winners, naive = stops
    assert winners <= 1 and naive >= 8


def test_the_three_answers():
    won = counted([1000, 1300, 1010], 10_000).should_stop(0.01)
    assert won and (won.outcome, won.arm) == ("winner", "b") and "'b' wins" in str(won)
    close = counted([10_050, 10_000, 8000], 100_000)
    tied = close.should_stop(0.01)
    assert tied and (tied.outcome, tied.contenders) == ("no difference", ("a", "b"))
    assert not close.should_stop(0.002) and close.should_stop().outcome == "keep going"
    sd = 2**0.5 * stats.beta.std(10_000, 90_000)
    loss = stats.norm(0.0005, sd).expect(lambda lead: -lead, lb=-10 * sd, ub=0)
    assert tied.expected_loss == pytest.approx(loss, rel=0.06)


def test_a_lead_that_may_be_large_is_not_called_no_difference():
    verdict = counted([125, 100], 1000).should_stop(0.04)
    assert 0 < verdict.worst_loss == -verdict.lower < 0.04 and verdict.outcome == "keep going"


def test_an_arm_with_few_tries_is_not_beaten_on_a_normal_approximation():
    # 0 of 60 is 5.2 sds below 10%, yet comes up once in 550 times.
    assert not counted([10_000, 0], [100_000, 60]).should_stop()
    assert counted([10_000, 0], [100_000, 150]).should_stop()
    untried = counted([900, 0], [1000, 0]).should_stop(0.9)
    assert not untried and "too few tries" in str(untried)


def test_whoever_waits_in_vain_is_told_why():
    starved = counted([100, 2280], [1000, 19_000]).should_stop()
    assert not starved and "only 1,000 tries and another 19,000" in str(starved)
    assert counted([1000, 1200], 10_000).should_stop().outcome == "winner"  # as many, evenly
    equal = counted([1000, 1005], 10_000)
    assert "give a tolerance" in equal.should_stop().advice
    assert not equal.should_stop(0.001).advice and not counted([3, 0], [20, 1]).should_stop().advice


def test_many_arms_do_not_differ_once_the_furthest_pair_is_within_the_tolerance():
    bandit = bb.Bandit(200, bb.models.Normal(0, 100, 1), seed=0)
    bandit.observe(range(200), np.linspace(0, 0.02, 200), weight=10_000)
    furthest = 0.02 + widths(np.array([5000.0]), 0.05 / 200)[0] * 2**0.5 / 100
    assert bandit.should_stop(0.98 * furthest).outcome == "keep going"
    assert bandit.should_stop(1.25 * furthest).outcome == "no difference"


def test_retired_arms_contexts_and_values_other_than_the_mean():
    bandit = counted([100, 300, 300], 1000)
    bandit.retire_arm("b")
    assert bandit.should_stop().contenders == ("c",)
    rng, arms = np.random.default_rng(0), np.arange(400) % 2
    features, bandit = rng.normal(size=(400, 1)), bb.Bandit(2, bb.models.Linear())
    bandit.observe(arms, rng.normal(arms * features[:, 0]), features)
    assert [bandit.should_stop(0, [x]).contenders for x in (-2, 2)] == [(0,), (1,)]
    bandit = bb.Bandit(2, bb.models.WaitingTime(shorter_is_better=True), seed=0)
    bandit.observe(arms, rng.exponential(1 + arms))
    assert bandit.should_stop().contenders == (0,)


@given(st.lists(st.integers(0, 500), min_size=2, max_size=5), st.floats(0, 0.2))
def test_a_stricter_rule_never_stops_sooner(successes, tolerance):
    bandit = counted(successes, 500)
    usual, strict = bandit.should_stop(tolerance), bandit.should_stop(tolerance, error_rate=0.001)
    assert usual.lower <= usual.lead <= usual.upper and usual.expected_loss >= 0
    assert set(usual.contenders) <= set(strict.contenders) and usual.stop >= strict.stop


@pytest.mark.parametrize(
    ("bandit", "options", "words"),
    [
        (bb.Bandit(2), {"tolerance": -1}, "0 or more"),
        (bb.Bandit(2), {"error_rate": 0.95}, "error_rate"),
        (bb.Bandit(1), {}, "two arms"),
        (bb.Bandit(2, half_life=10), {}, "half_life"),
        (bb.Bandit(2, bb.models.Linear()), {}, "contextual"),
    ],
)
def test_refusals(bandit, options, words):
    with pytest.raises(ValueError, match=words):
        bandit.should_stop(**options)


def test_a_category_without_rows_is_refused():
    bandit = bb.Bandit(2, bb.models.Linear())
    bandit.update(0, 1.0, features={"city": "Oslo"})
    with pytest.raises(ValueError, match="category that no row has had"):
        bandit.should_stop(features={"city": "Rome"})


def test_a_closed_form_stops_without_torch():
    code = (
        "import sys, bayesbandit as bb; bb.Bandit(2).should_stop(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
