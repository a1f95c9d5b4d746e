import multiprocessing
import threading

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import bayesbandit as bb
from bayesbandit.experiment import teaching


def gaussian(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)


def counts(reward, exposure):
    rate = pyro.sample("rate", dist.Gamma(2.0, 1.0))
    pyro.deterministic("value", rate)
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Poisson(rate * exposure), obs=reward)


def two_features(features, reward):
    weights = pyro.sample("weights", dist.Normal(torch.zeros(2), 1.0).to_event(1))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(features @ weights, 1.0), obs=reward)


def test_workers_reach_the_exact_posterior(sqlite):
    one = bb.Experiment(sqlite, "a", bb.Bandit(2, gaussian, seed=0))
    with pytest.raises(ValueError, match="pass its model, gaussian"):
        bb.Experiment(sqlite, "a")
    other, rng = bb.Experiment(sqlite, "a", model=gaussian), np.random.default_rng(0)
    for step in range(150):
        other.report(one.choose(among=[step % 2]), rng.normal(0.5 + step / 100))
        if step == 70:
            other.snapshot()
    by_arm = one.log().groupby("arm").reward
    mean, sd = by_arm.sum() / (1 + by_arm.size()), (1 + by_arm.size()) ** -0.5
    for worker in (one, other, bb.Experiment(sqlite, "a", model=gaussian)):
        summary = worker.summary()
        assert (abs(summary["mean"] - mean) < 0.06 * sd).all()
        assert summary.sd.to_numpy() == pytest.approx(sd.to_numpy(), rel=0.05)


def test_columns_and_impossible_rewards(sqlite, clock):
    bandit = bb.Bandit(1, counts, seed=0)
    with pytest.raises(ValueError, match=r"default_columns.*needs the column 'exposure'"):
        bb.Experiment(sqlite, "a", bandit, timeout=5)
    experiment = bb.Experiment(sqlite, "a", bandit, timeout=5, default_columns={"exposure": 3})
    answered, _ = experiment.choose_many(2)
    with pytest.raises(ValueError, match="-1"):
        experiment.report(answered, -1, exposure=2)
    experiment.report(answered, 10, exposure=2)
    clock.now += 5
    assert experiment.log().exposure.tolist() == [2, 3]
    assert experiment.summary()["mean"][0] == pytest.approx((2 + 10) / (1 + 2 + 3), abs=0.04)


def test_a_context_that_the_program_cannot_take_binds_nobody(sqlite):
    experiment = bb.Experiment(sqlite, "a", bb.Bandit(2, two_features, seed=0))
    with pytest.raises((ValueError, RuntimeError)):
        experiment.choose([1.0, 2.0, 3.0])
    experiment.report(experiment.choose([1.0, 2.0]), 0.5)
    log = bb.Experiment(sqlite, "a", model=two_features).log()
    assert log[["feature_0", "feature_1", "reward"]].to_numpy().tolist() == [[1, 2, 0.5]]


def test_slow_learning_does_not_hold_up_decisions(sqlite, monkeypatch):
    one = bb.Experiment(sqlite, "a", bb.Bandit(3, gaussian, seed=0), patience=0.01)
    other, finish, learn = (
        bb.Experiment(sqlite, "a", model=gaussian),
        threading.Event(),
        teaching.learn,
    )
    decisions = other.choose_many(90)
    other.report_many(decisions, [3.0 * (decision.arm == 1) for decision in decisions])
    other.retire_arm(2)
    held_up = []
    monkeypatch.setattr(
        teaching, "learn", lambda *a: held_up.append(not finish.wait(20)) or learn(*a)
    )
    assert {one.choose().arm for _ in range(40)} == {0, 1}
    finish.set()
    assert one.summary().n.sum() == 90
    assert held_up == [False]
    assert {one.choose().arm for _ in range(40)} == {1}


def test_a_fork_during_a_refresh(sqlite):
    parent = bb.Experiment(sqlite, "a", bb.Bandit(2, gaussian, seed=0), patience=0)
    other = bb.Experiment(sqlite, "a", model=gaussian)
    other.report_many(other.choose_many(500), np.linspace(0, 2, 500))
    parent.choose()

    def in_child():
        parent.report(parent.choose(), 1.0)
        assert parent.summary().n.sum() == 501

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_rewards_that_only_together_are_impossible_stop_no_worker(sqlite, clock):
    def narrow(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 2.0))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Uniform(loc - 1, loc + 1), obs=reward)

    experiment = bb.Experiment(sqlite, "a", bb.Bandit(1, narrow, seed=0), timeout=60)
    experiment.report_many(experiment.choose_many(3), [-1.0, 1.5, -0.5])
    clock.now += 60
    with pytest.warns(UserWarning, match="not learnt"):
        assert experiment.summary().n[0] == 2


def test_the_standby_follows_the_posterior(sqlite, monkeypatch):
    experiment = bb.Experiment(sqlite, "a", bb.Bandit(2, gaussian, seed=0))
    decisions = experiment.choose_many(200)
    experiment.report_many(decisions, [3.0 * decision.arm for decision in decisions])
    chosen, summary = [], bb.Bandit.summary

    def slow_summary(bandit, features):
        meanwhile = threading.Thread(target=lambda: chosen.extend(experiment.choose_many(50)))
        meanwhile.start()
        meanwhile.join(20)
        return summary(bandit, features), [decision.arm for decision in chosen]

    monkeypatch.setattr(bb.Bandit, "summary", slow_summary)
    assert experiment.summary()[1] == [1] * 50
