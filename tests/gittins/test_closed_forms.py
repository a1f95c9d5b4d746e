import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesbandit import gittins_index, gittins_table
from bayesbandit.models import BetaBernoulli, GammaPoisson, Linear, Normal
from tests.gittins import oracles


def test_published_bernoulli_indices(shared_data):
    published = pd.read_csv(shared_data / "gittins" / "bernoulli_published.csv")
    for alpha, beta, discount, expected in published.to_numpy():
        found = gittins_index(BetaBernoulli(alpha, beta), discount=discount)
        assert found.value == pytest.approx(expected, abs=1e-4)


def test_edwards_table(shared_data):
    edwards = pd.read_csv(shared_data / "gittins" / "bernoulli_0.9_edwards.csv").astype(float)
    both = gittins_table(BetaBernoulli(), discount=0.9, pulls=98).merge(edwards)
    assert len(both) == len(edwards) == 4950
    np.testing.assert_allclose(both["gittins"], both["gi"], atol=2e-4, rtol=0)


def test_published_normal_table(shared_data):
    for discount, rows in pd.read_csv(shared_data / "gittins" / "normal.csv").groupby("discount"):
        n = rows["n"].to_numpy()
        table = gittins_table(Normal(0, 1, 1), discount=discount, pulls=999)["bonus"][n - 1]
        singles = [gittins_index(Normal(0, k**-0.5, 1), discount=discount).value for k in n]
        for bonus in table.to_numpy(), np.array(singles):
            miss = bonus * n * np.sqrt(1 - discount) / rows["normalised"] - 1
            assert (abs(miss) < np.where(n <= 400, 1e-3, 5e-3)).all()


@given(st.floats(-2, 3), st.floats(-2, 3), st.floats(0.05, 0.93), st.sampled_from([1e-3, 1e-6]))
def test_bernoulli_error_covers_the_miss(log_alpha, log_beta, discount, tolerance):
    alpha, beta = 10**log_alpha, 10**log_beta
    found = gittins_index(BetaBernoulli(alpha, beta), discount=discount, tolerance=tolerance)
    assert abs(found.value - oracles.beta_index(alpha, beta, discount)) <= found.error <= tolerance


def test_bernoulli_at_a_long_horizon():
    found = gittins_index(BetaBernoulli(2.5, 7.25), discount=0.995, tolerance=1e-6)
    assert found.value == pytest.approx(oracles.beta_index(2.5, 7.25, 0.995), abs=1e-6)


@pytest.mark.parametrize(
    ("shape", "rate", "discount", "most"),
    [(1, 1, 0.8, 200), (0.3, 2.5, 0.85, 100), (0.5, 0.1, 0.6, 400), (45.5, 1.5, 0.5, 700)],
)
def test_poisson_error_covers_the_miss(shape, rate, discount, most):
    found = gittins_index(GammaPoisson(shape, rate), discount=discount)
    assert abs(found.value - oracles.gamma_index(shape, rate, discount, most)) <= found.error
    assert found.error < 1e-4 * shape**0.5 / rate


@settings(max_examples=15)
@given(st.floats(0.05, 4), st.floats(0.7, 30), st.floats(0.05, 0.6))
def test_poisson_error_covers_the_miss_anywhere(shape, rate, discount):
    found = gittins_index(GammaPoisson(shape, rate), discount=discount)
    assert abs(found.value - oracles.gamma_index(shape, rate, discount, 120)) <= found.error


def test_large_poisson_counts_are_normal():
    counts = gittins_index(GammaPoisson(2e7, 20), discount=0.95)
    normal = gittins_index(Normal(1e6, 1e3 / 20**0.5, 1e3), discount=0.95)
    assert counts.value - 1e6 == pytest.approx(normal.value - 1e6, rel=1e-3)


@pytest.mark.parametrize(("rewards", "strength", "df"), [([], 0.25, 3), ([1, -1] * 3, 6.25, 9)])
def test_unknown_noise(rewards, strength, df):
    noise = np.sqrt((1 + len(rewards)) / df)
    found = gittins_index(Normal(0, 2, noise_guess=1), rewards, discount=0.8)
    assert found.value == pytest.approx(
        noise * oracles.unknown_noise_bonus(strength, df, 0.8), 1e-3
    )


def test_a_prior_far_wider_than_the_noise_is_learnt_in_one_pull():
    from scipy import optimize, stats

    def gain(index):
        return 9 * (stats.norm.pdf(index) - index * stats.norm.sf(index)) - index

    found = gittins_index(Normal(0, 1, 1e-4), discount=0.9)
    assert abs(found.value - optimize.brentq(gain, 0, 3)) <= found.error


@pytest.mark.parametrize(
    "model", [BetaBernoulli(0.5, 30), GammaPoisson(0.7, 6), Normal(1, 2, 3), Normal(1, 2, None, 3)]
)
def test_errors_hold_at_discount_0_999(model):
    rough = gittins_index(model, discount=0.999, tolerance=5e-3)
    fine = gittins_index(model, discount=0.999, tolerance=5e-4)
    assert abs(rough.value - fine.value) <= rough.error <= 5e-3
    assert fine.value > gittins_index(model, discount=0.99).value > fine.mean


@given(st.floats(-1e3, 1e3), st.floats(-4, 4), st.sampled_from([None, 1.0]))
def test_normal_indices_follow_the_units(shift, log_scale, noise):
    scale, rewards = 10**log_scale, np.array([0.3, 2.0, -1.1])
    plain = gittins_index(Normal(noise_sd=noise), rewards, discount=0.7)
    moved = gittins_index(Normal(noise_sd=noise and scale), shift + scale * rewards, discount=0.7)
    assert (moved.value - shift) / scale == pytest.approx(plain.value, abs=1e-4)


def test_rewards_trials_and_weights_update_the_prior():
    expected = gittins_index(BetaBernoulli(4, 8), discount=0.9)
    assert gittins_index(BetaBernoulli(), [3], trials=10, discount=0.9) == expected
    assert gittins_index(BetaBernoulli(), [True, False], weight=[3, 7], discount=0.9) == expected


@pytest.mark.parametrize("model", [BetaBernoulli(2, 3), GammaPoisson(2, 3), Normal(2, 3, 1)])
def test_without_a_future_the_index_is_the_mean(model):
    found = gittins_index(model, discount=0)
    assert found.value == found.mean


@pytest.mark.parametrize("kind", [BetaBernoulli, GammaPoisson])
def test_count_tables_agree_with_single_indices(kind):
    table = gittins_table(kind(0.5, 1.5), discount=0.9, pulls=20, tolerance=1e-5)
    assert table["error"].max() <= 1e-5
    for _, _, first, second, index, error in table.to_numpy()[::7]:
        single = gittins_index(kind(first, second), discount=0.9, tolerance=1e-6)
        assert abs(index - single.value) <= error + single.error


def test_the_normal_table_gives_the_index_from_the_noise_estimate():
    model, rewards = Normal(0, 2, noise_guess=1), [1, -1] * 3
    row = gittins_table(model, discount=0.9, pulls=6).iloc[-1]
    assert (row["strength"], row["df"]) == (6.25, 9)
    single = gittins_index(model, rewards, discount=0.9)
    assert row["bonus"] * np.sqrt(7 / 9) == pytest.approx(single.value, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1}, "below 1"),
        ({"discount": np.nan}, "below 1"),
        ({"discount": 0.999999}, "limit is 0.9999"),
        ({"tolerance": 0}, "positive"),
        ({"tolerance": 1e-15}, "too fine"),
        ({"rewards": [1, 59]}, "59 in row 1"),
        ({"rewards": [np.nan]}, "finite"),
        ({"rewards": [1], "trails": 3}, "no column 'trails'"),
        ({"state": 1}, "only for a MarkovArm"),
        ({"model": Linear()}, "contextual"),
        ({"model": BetaBernoulli}, "is a class"),
    ],
)
def test_bad_input_to_an_index(options, message):
    with pytest.raises(ValueError, match=message):
        gittins_index(**{"model": BetaBernoulli(), "discount": 0.9, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pulls": 10**6}, "limit"),
        ({"pulls": 2.5}, "whole number"),
        ({"max_total": 3}, "only for GammaPoisson"),
        ({"model": GammaPoisson()}, "fixed prior"),
        ({"model": Normal()}, "fixed prior"),
        ({"model": lambda reward: None}, "call gittins_index"),
    ],
)
def test_bad_input_to_a_table(options, message):
    with pytest.raises(ValueError, match=message):
        gittins_table(**{"model": BetaBernoulli(), "discount": 0.9, **options})


def test_closed_forms_need_no_torch():
    script = """
import sys, bayesbandit as bb
bb.gittins_table(bb.models.BetaBernoulli(), discount=0.9, pulls=2)
bb.Bandit(2, policy=bb.Gittins(0.9)).choose()
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
