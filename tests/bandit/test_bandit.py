import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesbandit as bb
from tests.bandit.helpers import play, saved_state, shares

NOISE = np.random.default_rng(0).normal(size=(300, 3))


def test_summary_against_the_beta_distribution():
    bandit = bb.Bandit(["a", "b"], bb.models.BetaBernoulli(1, 1), seed=0)
    bandit.observe(["a", "b", "b"], [30, 20, 1], trials=[100, 49, 1])
    summary, law = bandit.summary(), stats.beta([31, 22], [71, 30])
    assert list(summary) == ["n", "mean", "sd", "lower", "upper", "p_best", "expected_loss"]
    assert summary["n"].to_dict() == {"a": 100, "b": 50}
    np.testing.assert_allclose(summary[["lower", "upper"]].T, law.interval(0.95))
    np.testing.assert_allclose(summary[["mean", "sd"]].T, [law.mean(), law.std()])
    lead = np.diff(law.rvs((400_000, 2), random_state=0))
    assert summary.loc["b", "p_best"] == pytest.approx((lead > 0).mean(), abs=0.004)
    assert summary.loc["b", "expected_loss"] == pytest.approx((-lead).clip(0).mean(), rel=0.06)
    assert bandit.draws(7)["value"].shape == (7, 2)


@pytest.mark.parametrize("model", [bb.models.Normal(), bb.models.Linear()])
@pytest.mark.parametrize("policy", [bb.Thompson(), bb.EpsilonGreedy()])
def test_cents_and_dollars_give_the_same_choices(model, policy):
    contexts = NOISE[::-1] if isinstance(model, bb.models.Linear) else None

    def run(unit):
        bandit = bb.Bandit(3, model, policy, seed=1)
        return play(bandit, lambda arm, t: unit * (20 + 0.3 * arm + NOISE[t, arm]), 300, contexts)

    assert run(1.0) == run(100.0) == run(0.37)


def test_a_seed_repeats_a_run_whatever_is_read():
    def run(seed, read):
        bandit = bb.Bandit(3, bb.models.Normal(), seed=seed)

        def reward_of(arm, step):
            if read and step % 40 == 0:
                bandit.summary(), bandit.draws(10), bandit.probabilities(), bandit.rows()
            return NOISE[step, arm]

        return play(bandit, reward_of, 100)

    assert run(0, read=False) == run(0, read=True) != run(1, read=False)


def test_rewards_may_come_late_and_in_any_order():
    bandit, other = (bb.Bandit(3, bb.models.Normal(), seed=0) for _ in range(2))
    decisions = bandit.choose_many(50)
    for step in reversed(range(50)):
        bandit.update(decisions[step], NOISE[step, 0])
    other.observe([decision.arm for decision in decisions], NOISE[:50, 0])
    pd.testing.assert_frame_equal(bandit.summary(), other.summary())
    np.testing.assert_array_equal(bandit.rows().columns["reward"], NOISE[49::-1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.update("z", 1), "unknown arm 'z'"),
        (lambda b: b.update(["a"], 1), "unknown arm"),
        (lambda b: b.update("a", float("nan")), "finite number, not NaN"),
        (lambda b: b.update("a", "1"), "finite number, not '1'"),
        (lambda b: b.update("a", None), "finite number"),
        (lambda b: b.update("a", 59), "59 is outside the support"),
        (lambda b: b.update("a", 0.5), "0.5 is outside the support"),
        (lambda b: b.update("a", 5, trials=4), "outside the support"),
        (lambda b: b.update("a", 1, trails=4), "no column 'trails'"),
        (lambda b: b.update("a", 1, weight=-1), "weight"),
        (lambda b: b.update("a", 1, weight=1e308), "weight"),
        (lambda b: b.update("a", 1, trials=1e308), "trials"),
        (lambda b: b.observe(["a"], [1], trials=1e300, weight=1e90), "trials"),
        (lambda b: b.update("a", 1, trials=2.5), "here 2.5"),
        (lambda b: b.observe(["a", "b"], [1, 1], weight=[1, -1]), "-1 in row 1"),
        (lambda b: b.observe(["a", "b"], np.ma.masked_equal([1, 0], 0)), "row 1 must be a finite"),
        (lambda b: b.observe(["a", "z"], [1, 1]), "'z' in row 1"),
        (lambda b: b.observe(["a", "b"], [1, np.inf]), "row 1 must be a finite"),
        (lambda b: b.observe(["a", "b"], pd.array([1, None], "Int64")), "row 1 must be a finite"),
        (lambda b: b.observe(["a", "b"] * 20, [1] * 39 + [59]), "59 in row 39"),
        (lambda b: b.observe(["a", "b"], [1]), "differ in length"),
        (lambda b: b.observe(["a", "b"], [1, 1], trials=[1, 2, 3]), "trials must have 2 rows"),
        (lambda b: b.choose([1.0]), "takes no features"),
        (lambda b: b.choose(among=[]), "cannot choose 1 among 0"),
        (lambda b: b.choose(among="a"), "list of arms"),
        (lambda b: b.choose_top(3), "cannot choose 3 among 2"),
        (lambda b: b.choose_many(-1), "whole number"),
        (lambda b: b.add_arm("a"), "already exists"),
        (lambda b: b.add_arm("c", [1.0]), "no arm_features"),
        (lambda b: b.summary(level=95), "level"),
        (lambda b: b.summary(level="95%"), "level"),
    ],
)
@pytest.mark.parametrize("half_life", [None, 20])
def test_bad_input_is_named_and_changes_nothing(call, message, half_life):
    bandit = bb.Bandit(["a", "b"], seed=0, half_life=half_life)
    bandit.observe(["a", "b"], [1, 0])
    before = saved_state(bandit)
    with pytest.raises(ValueError, match=message):
        call(bandit)
    assert saved_state(bandit) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": 0}, "1 or more"),
        ({"arms": 10**12}, "at most"),
        ({"arms": []}, "at least one"),
        ({"arms": "ab"}, "not the text"),
        ({"arms": ["a", "a"]}, "duplicates of 'a'"),
        ({"arms": ["a", np.nan]}, "NaN cannot name"),
        ({"model": bb.models.Normal}, "call it"),
        ({"policy": "thompson"}, "must be a Policy"),
        ({"seed": "a"}, "seed must be"),
        ({"categories": ["zip"]}, "categories must be a dict"),
        ({"categories": {"os": "ios"}}, "list of levels"),
        ({"model": bb.models.Linear(), "arm_features": [[1], [1e200]]}, "must be below"),
        ({"half_life": 0}, "positive"),
        ({"arm_features": [[1], [2]]}, "does not read arm_features"),
        ({"model": bb.models.Linear(), "arm_features": [[1]]}, "1 rows for 2 arms"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bb.Bandit(**{"arms": 2, **options})


@pytest.mark.parametrize("policy", [bb.Thompson(), bb.UCB1(), bb.EpsilonGreedy(0.5)])
def test_arms_come_and_go(policy):
    bandit = bb.Bandit(["a", "b"], policy=policy, seed=0)
    late = bandit.choose(among=["a"])
    bandit.retire_arm("a")
    bandit.add_arm("c")
    bandit.update(late, 99, trials=100)
    for decisions in bandit.choose_many(200), [bandit.choose() for _ in range(200)]:
        assert shares(decisions, bandit)[0] == 0
        assert shares(decisions, bandit)[2] > 0.3
    assert bandit.active_arms == ["b", "c"]
    assert bandit.summary().loc["a", ["n", "p_best"]].tolist() == [100, 0]
    assert bandit.summary()["expected_loss"].isna().tolist() == [True, False, False]
    assert bandit.probabilities()["a"] == 0
    bandit.add_arm("a")
    assert bandit.summary().loc["a", "p_best"] > 0.9


def test_a_list_of_decisions_will_do_for_arms_and_features():
    one_by_one, at_once = (bb.Bandit(3, bb.models.Linear(), seed=0) for _ in range(2))
    decisions = one_by_one.choose_many(pd.DataFrame({"x": NOISE[:30, 0], "os": [*"iaw"] * 10}))
    for decision, reward in zip(decisions, NOISE[:30, 1], strict=True):
        one_by_one.update(decision, reward)
    at_once.observe(decisions, NOISE[:30, 1])
    context = {"x": 1.0, "os": "a"}
    np.testing.assert_allclose(
        at_once.summary(context)["mean"], one_by_one.summary(context)["mean"]
    )


def test_an_array_of_numbers_is_read_as_names():
    bandit = bb.Bandit([2, 0, 1])
    bandit.observe(np.array([2, 2, 1]), [1, 0, 1])
    assert bandit.tries.tolist() == [2, 0, 1]
    for arms in np.array([0, 3]), np.array([0, -1]), np.ma.masked_equal([0, 1], 1):
        with pytest.raises(ValueError, match=r"unknown arm .* in row 1"):
            bb.Bandit(3).observe(arms, [1, 1])


def test_a_sure_leader_loses_nothing_and_vast_counts_still_work():
    for scale in 1, 10**12:
        bandit = bb.Bandit(2)
        bandit.observe([0, 1], [200 * scale, 500 * scale], trials=1000 * scale)
        summary = bandit.summary()
        assert summary["p_best"].tolist() == pytest.approx([0, 1])
        assert summary["expected_loss"].tolist() == [pytest.approx(0.3, abs=1e-3), 0]


def test_one_arm_for_all_rows_may_be_a_tuple():
    bandit = bb.Bandit([("mail", 1), ("mail", 2)])
    bandit.observe(("mail", 2), [1, 0, 1])
    assert bandit.tries.tolist() == [0, 3]


def test_threads_lose_nothing():
    bandit = bb.Bandit(3, bb.models.Linear(), seed=0)

    def work(_):
        return play(bandit, lambda arm, step: NOISE[step, arm], 300, NOISE[::-1])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            played = np.concatenate(list(pool.map(work, range(4))))
    finally:
        sys.setswitchinterval(interval)
    replay = bb.Bandit(3, bb.models.Linear(), seed=0)
    steps = np.tile(np.arange(300), 4)
    replay.observe(played, NOISE[steps, played], NOISE[::-1][steps])
    pd.testing.assert_frame_equal(bandit.summary(NOISE[0]), replay.summary(NOISE[0]), rtol=1e-3)


def test_closed_forms_import_nothing_heavy():
    script = """
import sys, bayesbandit as bb
for model, x in (bb.models.BetaBernoulli(), None), (bb.models.Linear(), {"a": 1.0, "b": "x"}):
    bandit = bb.Bandit(2, model)
    bandit.update(bandit.choose(x), 1)
print({"torch", "pandas", "scipy.stats", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
