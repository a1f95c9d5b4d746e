"""The bandit's own jobs, on models that have no closed form."""

from datetime import timedelta

import numpy as np
import pyro
import pyro.distributions as dist
import pytest

import bayesbandit as bb
from tests.bandit.helpers import play, saved_state

NOISE = np.random.default_rng(0).normal(size=(60, 2))


def delays(reward, time):
    """A column may take the name of one of the bandit's own keywords."""
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    pyro.deterministic("value", loc)
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc + time, 1.0), obs=reward)


def level(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward)


def assert_like(bandit, exact):
    found, expected = bandit.summary(), exact.summary()
    assert ((found["mean"] - expected["mean"]).abs() < 0.15 * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.15)


def test_columns_reach_the_program_and_are_required():
    bandit, exact = bb.Bandit(2, delays, seed=0), bb.Bandit(2, bb.models.Normal(0, 1, 1))
    bandit.observe([0, 1, 1], [11.0, 22.0, 23.0], time=[10, 20, 20])
    bandit.update(0, 5.5, time=5)
    exact.observe([0, 1, 1, 0], [1.0, 2.0, 3.0, 0.5])
    assert_like(bandit, exact)
    before = saved_state(bandit)
    with pytest.raises(ValueError, match="needs the column 'time'"):
        bandit.update(0, 1.0)
    assert saved_state(bandit) == before


def test_drift_and_idle_time_match_the_closed_form():
    pair = [
        bb.Bandit(2, model, half_life=timedelta(seconds=15), seed=0)
        for model in (level, bb.models.Normal(0, 1, 1))
    ]
    for bandit in pair:
        for step in range(60):
            bandit.update(step % 2, NOISE[step, 0] + 3 * (step > 30), time=step)
    assert_like(*pair)
    for bandit in pair:
        bandit.advance(210)
    assert_like(*pair)


def test_reads_and_saves_leave_a_seeded_run_alone(tmp_path):
    def reward_of(arm, step):
        return NOISE[step, arm % 2]

    bandit, watched = (bb.Bandit(2, level, seed=0) for _ in range(2))
    for each in bandit, watched:
        play(each, reward_of, 30)
        each.add_arm()
    watched.summary(), watched.probabilities(), watched.draws(10), watched.save(tmp_path / "bandit")
    loaded = bb.Bandit.load(tmp_path / "bandit", model=level)
    assert (
        play(bandit, reward_of, 60) == play(watched, reward_of, 60) == play(loaded, reward_of, 60)
    )
    for model in None, delays, bb.models.Normal(0, 1, 1):
        with pytest.raises(ValueError, match=r"different model|as model="):
            bb.Bandit.load(tmp_path / "bandit", model=model)


def test_a_new_arm_of_a_hierarchical_model_gets_a_fair_share():
    bandit = bb.Bandit(8, bb.models.HierarchicalClicks(), seed=0)
    bandit.observe(range(8), [14, 25, 18, 22, 30, 16, 20, 27], trials=1000)
    new = bandit.add_arm()
    assert bandit.summary().loc[new, "mean"] == pytest.approx(0.0215, abs=0.003)
    assert 0.05 < bandit.probabilities()[new] < 0.3


def test_a_wait_censored_at_zero_says_nothing():
    waits = np.random.default_rng(0).exponential(4.0, 40)
    plain, begun = (bb.Bandit(1, bb.models.WaitingTime(unit=4.0), seed=0) for _ in range(2))
    plain.observe(0, waits)
    begun.observe(0, [*waits, 0.0, 0.0], censored=[0] * 40 + [1, 1])
    assert begun.posterior.program.untraced_because is None
    found, expected = (bandit.summary()[["mean", "sd"]] for bandit in (begun, plain))
    np.testing.assert_allclose(found, expected, atol=0.1 * expected["sd"][0])
    with pytest.raises(ValueError, match="the reward 0 is refused"):
        begun.update(0, 0.0)
