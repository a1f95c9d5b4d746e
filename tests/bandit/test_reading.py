import threading

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesbandit as bb
from bayesbandit.offline import Estimate


def test_the_log_gives_back_what_was_observed_and_refits():
    bandit = bb.Bandit(["NA", 7], bb.models.Linear(), half_life=3)
    assert bandit.log().empty
    bandit.observe([7, "NA"], [1.5, 2.0], {"city": ["x", "y"], "time": [4.0, 5.0]}, weight=[1, 2])
    bandit.update(7, 3.0, features={"city": "new", "time": 6.0})
    log = bandit.log()
    assert log.to_dict("list") == {
        "arm": [7, "NA", 7],
        "reward": [1.5, 2.0, 3.0],
        "weight": [1, 2, 1],
        "time": [1, 2, 3],
        "city": ["x", "y", "new"],
        "feature_time": [4, 5, 6],
    }
    again, features = bb.Bandit(bandit.arms, bandit.model, half_life=3), log.iloc[:, 4:]
    again.observe(log["arm"], log["reward"], features, weight=log["weight"], time=log["time"])
    expected = bandit.summary({"city": "y", "time": 5.0})["mean"]
    assert again.summary(features.iloc[1])["mean"].tolist() == pytest.approx(expected.tolist())


def test_the_log_has_dates_and_the_models_columns():
    bandit = bb.Bandit(2)
    bandit.update(1, 3, trials=10, time="2025-03-01")
    assert bandit.log().iloc[0].tolist() == [1, 3, 10, 1, pd.Timestamp("2025-03-01", tz="UTC")]


@pytest.mark.parametrize(
    "read",
    [
        lambda bandit: bb.compare_models({"one": bandit, "same": bandit}),
        lambda bandit: bb.plots.plot_p_best(bandit, Figure().subplots()),
        lambda bandit: bb.plots.plot_allocation(bandit, Figure().subplots()),
    ],
)
def test_no_other_thread_gets_in_during_a_read(read):
    got_in = []

    class Watched(bb.Bandit):
        def rows(self):
            other = threading.Thread(target=try_lock)
            other.start()
            other.join()
            return super().rows()

    def try_lock():
        got_in.append(bandit.lock.acquire(blocking=False))
        if got_in[-1]:
            bandit.lock.release()

    bandit = Watched(2, seed=0)
    bandit.observe([0, 1] * 10, np.arange(20) % 3 == 0)
    read(bandit)
    assert set(got_in) == {False}


def test_a_dict_is_not_read_as_its_keys():
    with pytest.raises(ValueError, match="not as a dict"):
        bb.simulate({0: 0.1, 1: 0.2}, steps=5)
    with pytest.raises(ValueError, match="not as a dict"):
        bb.Bandit(2).observe([0, 1], {0: 1, 1: 0})


def test_large_figures_are_written_out():
    estimate = Estimate("ips", 500, 200, 0.95, 120_012.4, 120_009.1, 120_015.7)
    assert "120012.4 (95% interval 120009.1 to 120015.7;" in str(estimate)
    bandit = bb.Bandit(2, bb.models.Normal(0, 1e5, 10_000), seed=0)
    bandit.observe([0, 1], [40_000, 52_000])
    assert "e+" not in str(bandit.should_stop())


def test_more_draws_than_memory_holds_are_refused():
    for read in bb.Bandit(2).draws, bb.Bandit(2).to_arviz:
        with pytest.raises(ValueError, match="the limit is"):
            read(10**9)
