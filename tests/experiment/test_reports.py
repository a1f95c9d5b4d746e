import datetime
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.experiment import ConflictingReward, LateReward, UnknownDecision


def beta_means(arms, rewards, n_arms):
    arms = np.asarray(arms, int)
    return (1 + np.bincount(arms, rewards, n_arms)) / (2 + np.bincount(arms, minlength=n_arms))


def test_any_worker_reports_and_all_learn(join):
    one, other = join(bb.Bandit(3, seed=0)), join()
    decisions = [one.choose(), *one.choose_many(29)]
    log = other.log()
    assert log.id.tolist() == [decision.id for decision in decisions]
    assert log.propensity.tolist() == [decision.propensity for decision in decisions]
    assert set(log.reward_status) == {"pending"}
    rewards = np.arange(30) % 3 == 0
    assert other.report(decisions[0].id, rewards[0]) is True
    assert other.report_many(decisions, rewards) == 29
    expected = beta_means([decision.arm for decision in decisions], rewards, 3)
    for worker in (one, other, join()):
        assert worker.summary()["mean"].to_numpy() == pytest.approx(expected)


def test_a_reward_counts_in_the_next_decision_of_another_worker(join):
    one, other = join(bb.Bandit(2, seed=0)), join()
    decisions = [one.choose() for _ in range(30)]
    other.report_many(decisions, [1000 * decision.arm for decision in decisions], trials=1000)
    assert {one.choose().arm for _ in range(30)} == {1}


def test_repeats_are_ignored_and_contradictions_refused(join):
    experiment = join(bb.Bandit(2))
    first, second = experiment.choose_many(2)
    assert experiment.report(first, 1)
    assert experiment.report(first.id, True, trials=1) is False
    with pytest.raises(ConflictingReward, match=r"already has the reward 1\.0"):
        experiment.report(first, 0)
    with pytest.raises(ConflictingReward):
        experiment.report(first, 1, trials=2)
    with pytest.raises(ConflictingReward):
        experiment.report_many([second, second], [0, 1])
    assert experiment.report_many([second, first, second], [0, 1, 0]) == 1
    assert experiment.summary().n.sum() == 2


def test_unknown_ids(join, url, name):
    experiment = join(bb.Bandit(2))
    with bb.Experiment(url, name + "'; --", bb.Bandit(2)) as other:
        foreign = other.choose().id
    for id_ in (foreign, "abc", "' OR 1=1 --", "a\0", 7, None, bb.Decision(0)):
        with pytest.raises(UnknownDecision, match="unknown id"):
            experiment.report(id_, 1)


@pytest.mark.parametrize(
    ("reward", "columns", "message"),
    [
        (2, {}, "2 of [0-9a-f-]+-1 is outside the support"),
        (float("nan"), {}, "finite number"),
        ("1", {}, "finite number"),
        (1, {"trails": 3}, "no column 'trails'"),
    ],
)
def test_a_refused_batch_leaves_no_trace(join, reward, columns, message):
    experiment = join(bb.Bandit(2))
    decisions = experiment.choose_many(3)
    with pytest.raises(ValueError, match=message):
        experiment.report_many(decisions, [1, reward, 0], **columns)
    assert experiment.log().reward.isna().all()
    assert experiment.report_many(decisions, [0, 0, 1]) == 3


def test_threads_that_report_the_same_ids_count_each_once(join):
    shared = join(bb.Bandit(2))
    workers, decisions, new = [shared, shared, join(), join()], shared.choose_many(25), []

    def report(worker):
        new.extend([worker.report(decision, decision.arm) for decision in decisions])

    threads = [threading.Thread(target=report, args=(worker,)) for worker in workers]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert (len(new), sum(new)) == (100, 25)
    assert [worker.summary().n.sum() for worker in workers] == [25] * 4


def test_timeout(join, clock):
    one = join(bb.Bandit(1), timeout=datetime.timedelta(minutes=1))
    bought, silent = one.choose_many(2)
    one.report(bought, 1)
    assert one.summary().n[0] == 0
    assert one.log().reward_status.tolist() == ["held", "pending"]
    clock.now += 60
    for _ in ("before anyone has settled them", "after"):
        assert one.log().reward_status.tolist() == ["counted", "default"]
        assert one.log().reward.tolist() == [1, 0]
        with pytest.raises(LateReward, match="too late"):
            one.report(silent, 1)
        assert one.report_many([bought, silent], [1, 0]) == 0
        assert one.report_many([silent], [1], skip_late=True) == 0
        assert join().summary()[["n", "mean"]].to_numpy().tolist() == [[2, 0.5]]


def test_quick_conversions_do_not_bias_the_posterior(join, clock):
    """Counted when known, the 40 purchases of the last 200 visits would lift 0.2 to 0.27."""
    experiment = join(bb.Bandit(1), timeout=9.5)
    for _ in range(30):
        experiment.report_many(experiment.choose_many(20)[:4], 1)
        clock.now += 1
    summary = experiment.summary()
    assert summary.n[0] == 21 * 20
    assert summary["mean"][0] == pytest.approx((1 + 21 * 4) / (2 + 21 * 20))


def test_decisions_alone_settle_what_is_overdue(join, clock):
    experiment = join(bb.Bandit(2, seed=0), timeout=5, default_columns={"trials": 1000})
    decisions = experiment.choose_many(20)
    experiment.report_many([d for d in decisions if d.arm == 1], 500, trials=1000)
    clock.now += 5
    assert {experiment.choose().arm for _ in range(20)} == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timeout": 0}, "positive"),
        ({"timeout": "1h"}, "timeout"),
        ({"default_reward": 0}, "needs a timeout"),
        ({"timeout": 1, "default_reward": -1}, "default.*outside the support"),
        ({"timeout": 1, "default_columns": {"x": 1}}, "no column 'x'"),
    ],
)
def test_bad_timeouts(sqlite, options, message):
    with pytest.raises(ValueError, match=message):
        bb.Experiment(sqlite, "a", bb.Bandit(2), **options)


def test_rows_fade_from_the_time_of_their_decision(join, clock):
    experiment = join(bb.Bandit(1, half_life=datetime.timedelta(seconds=10)))
    decisions = experiment.choose_many(8)
    clock.now += 10
    experiment.report_many(decisions, 1)
    clock.now += 10
    assert join().summary()["mean"][0] == pytest.approx((1 + 2) / (2 + 2))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5), st.integers(0, 2)), max_size=15))
def test_the_first_report_of_each_decision_is_what_counts(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("property") / "a.db"
    workers = [bb.Experiment(path, "a", bb.Bandit(2)) for _ in range(2)]
    decisions, first = workers[0].choose_many(6), {}
    for worker, index, reward in steps:
        if reward == 2:
            workers[worker].snapshot()
            workers[worker] = bb.Experiment(path, "a")
        elif first.get(index, reward) != reward:
            with pytest.raises(ConflictingReward):
                workers[worker].report(decisions[index], reward)
        else:
            assert workers[worker].report(decisions[index], reward) == (index not in first)
            first[index] = reward
    expected = beta_means([decisions[index].arm for index in first], list(first.values()), 2)
    for worker in workers:
        assert worker.summary()["mean"].to_numpy() == pytest.approx(expected)


def test_a_contradiction_names_the_column(tmp_path):
    with bb.Experiment(tmp_path / "shop.db", "shop", bb.Bandit(2)) as shop:
        shop.report(decision := shop.choose(), 1, trials=3)
        with pytest.raises(ValueError, match=r"trials=3.*trials=4"):
            shop.report(decision, 1, trials=4)
