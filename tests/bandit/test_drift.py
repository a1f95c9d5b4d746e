import copy
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from tests.bandit.helpers import play, saved_state

RNG = np.random.default_rng(0)
ARMS, REWARDS = RNG.integers(2, size=80), RNG.integers(2, size=80)
CONTEXTS = RNG.normal(size=(80, 2))
COMPARED = ["mean", "lower", "upper"]


@pytest.mark.parametrize("half_life", [2, 25, 300])
@pytest.mark.parametrize(
    "model",
    [bb.models.BetaBernoulli(), bb.models.GammaPoisson(), bb.models.Normal(), bb.models.Linear()],
)
def test_drift_in_steps_is_a_weighted_refit(model, half_life):
    contexts = CONTEXTS if isinstance(model, bb.models.Linear) else [None] * 80
    table = CONTEXTS if contexts is CONTEXTS else None
    streamed, bulk = (bb.Bandit(2, model, half_life=half_life) for _ in range(2))
    for arm, reward, context in zip(ARMS, REWARDS, contexts, strict=True):
        streamed.update(arm, reward, features=context)
        streamed.posterior.mean_values(context)
    bulk.observe(ARMS, REWARDS, table)
    refit, weights = bb.Bandit(2, model), 2.0 ** (-np.arange(79, -1, -1) / half_life)
    refit.observe(ARMS, REWARDS, table, weight=weights)
    for bandit in streamed, bulk:
        summary = bandit.summary(contexts[0])
        np.testing.assert_allclose(summary[COMPARED], refit.summary(contexts[0])[COMPARED], 0, 1e-3)
        np.testing.assert_allclose(bandit.rows().weight, weights)
        assert summary["n"].tolist() == np.bincount(ARMS).tolist()


@pytest.mark.parametrize(
    "as_times",
    [
        lambda times: times,
        lambda times: times.to_numpy(),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda times: [time.isoformat() for time in times],
    ],
)
def test_timestamps_may_come_in_any_order_and_form(as_times):
    hours = RNG.permutation(80)
    times = as_times(pd.Series(pd.Timestamp("2024-03-30") + pd.to_timedelta(hours, "h")))
    streamed, bulk = (bb.Bandit(2, half_life=timedelta(days=1)) for _ in range(2))
    for arm, reward, time in zip(ARMS, REWARDS, times, strict=True):
        streamed.update(arm, reward, time=time)
    bulk.observe(ARMS, REWARDS, time=times)
    weights = 2.0 ** ((hours - 79) / 24)
    expected = (1 + np.bincount(ARMS, weights * REWARDS)) / (2 + np.bincount(ARMS, weights))
    for bandit in streamed, bulk:
        bandit.choose()
        np.testing.assert_allclose(bandit.summary()["mean"], expected)


def test_linear_decides_on_the_faded_posterior_and_resumes_between_refactorings():
    bandit = bb.Bandit(2, bb.models.Linear(), half_life=300, seed=0)
    refit, steps = bb.Bandit(2, bb.models.Linear()), np.arange(1003) % 80
    for step in steps:
        bandit.update(ARMS[step], REWARDS[step], features=CONTEXTS[step])
    refit.observe(ARMS[steps], REWARDS[steps], CONTEXTS[steps], weight=bandit.rows().weight)
    found, expected = (
        each.posterior.draw_values(100_000, CONTEXTS[0], np.random.default_rng(0))
        for each in (bandit, refit)
    )
    np.testing.assert_allclose(found.std(axis=0), expected.std(axis=0), rtol=0.015)
    before = saved_state(bandit)
    bandit.summary(CONTEXTS[0])
    assert saved_state(bandit) == before
    pd.testing.assert_frame_equal(copy.copy(bandit).summary([0, 1]), bandit.summary([0, 1]))


def test_idle_half_lives_widen_the_posterior():
    bandit = bb.Bandit(1, half_life=timedelta(days=1))
    bandit.update(0, 1024, trials=4096, time=datetime(2024, 1, 1))
    bandit.advance(datetime(2024, 1, 11))
    np.testing.assert_allclose(bandit.posterior.parameters(), [[2], [4]])


def test_a_live_bandit_ages_by_the_system_clock(monkeypatch):
    bandit = bb.Bandit(1, half_life=timedelta(seconds=10))
    monkeypatch.setattr("time.time", lambda: 1000.0)
    bandit.update(0, 8, trials=8)
    monkeypatch.setattr("time.time", lambda: 1030.0)
    bandit.choose()
    np.testing.assert_allclose(bandit.posterior.parameters(), [[2], [1]])


def test_it_follows_a_change_in_bounded_memory():
    bandit, luck = bb.Bandit(2, half_life=50, seed=0), RNG.random(8000)
    arms = play(bandit, lambda arm, t: luck[t] < (0.7 if arm == (t > 7500) else 0.3), 8000)
    assert np.mean(arms[-300:]) > 0.8
    assert len(bandit.rows()) <= 25 * 50 + 1


@pytest.mark.parametrize(
    ("half_life", "time", "message"),
    [
        (10, datetime(2024, 1, 1), "need a timedelta"),
        (timedelta(1), "01/02/2024", "ISO date"),
        (timedelta(1), pd.NaT, "ISO date"),
    ],
)
def test_bad_times_are_named(half_life, time, message):
    with pytest.raises(ValueError, match=message):
        bb.Bandit(2, half_life=half_life).update(0, 1, time=time)
