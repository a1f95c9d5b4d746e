import tracemalloc

import pytest

import bayesbandit as bb
from bayesbandit.studies import simulation

BETA = bb.models.BetaBernoulli()


@pytest.mark.parametrize(
    "call",
    [
        lambda: bb.Bandit(3).choose_many(10**10),
        lambda: bb.calibrate(BETA, rows=10**10),
        lambda: bb.calibrate(BETA, runs=10**10),
    ],
)
def test_a_size_past_its_limit_is_refused(call):
    with pytest.raises(ValueError, match="10,000,000,000, and the limit is"):
        call()


def test_a_study_of_many_arms_holds_few_runs_at_once(monkeypatch):
    monkeypatch.setattr(simulation, "_BLOCK_ARMS", 20_000)
    bb.simulate(2000, steps=1, runs=2)  # imports and compiles
    tracemalloc.start()
    study = bb.simulate(2000, steps=1, runs=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(study.runs) == 500
    assert peak < 500 * 2000 * 8
